// RowScale: y = x * scale + bias, where bias is one row and may be left out.
#include "log/log.h"
#include "register/op_def_registry.h"
#include "row_scale_tiling.h"
#include "tiling/platform/platform_ascendc.h"

namespace optiling {

static ge::graphStatus Tile(gert::TilingContext* context)
{
    const gert::Shape& shape = context->GetInputShape(0)->GetStorageShape();
    OP_CHECK_IF(shape.GetDimNum() != 2, OP_LOGE(context, "x has %zu dimensions, not 2", shape.GetDimNum()),
                return ge::GRAPH_FAILED);
    const uint32_t rows = shape.GetDim(0), columns = shape.GetDim(1);
    OP_CHECK_IF(columns % 16 != 0, OP_LOGE(context, "%u columns are no multiple of 16", columns),
                return ge::GRAPH_FAILED);

    RowScaleTilingData tiling;
    tiling.set_rows(rows);
    tiling.set_columns(columns);
    tiling.set_tileRows(1);
    tiling.set_scale(*context->GetAttrs()->GetFloat(0));
    tiling.SaveToBuffer(context->GetRawTilingData()->GetData(), context->GetRawTilingData()->GetCapacity());
    context->GetRawTilingData()->SetDataSize(tiling.GetDataSize());

    const platform_ascendc::PlatformAscendC platform(context->GetPlatformInfo());
    context->SetBlockDim(std::min(rows, platform.GetCoreNumAiv()));
    context->SetTilingKey(context->GetOptionalInputShape(1) != nullptr);
    context->GetWorkspaceSizes(1)[0] = 0;
    return ge::GRAPH_SUCCESS;
}

}  // namespace optiling

namespace ops {

class RowScale : public OpDef {
public:
    explicit RowScale(const char* name) : OpDef(name)
    {
        Input("x").ParamType(REQUIRED).DataType({ge::DT_FLOAT16, ge::DT_FLOAT}).FormatList({ge::FORMAT_ND});
        Input("bias").ParamType(OPTIONAL).Follow("x", FollowType::DTYPE).FormatList({ge::FORMAT_ND});
        Output("y").ParamType(REQUIRED).Follow("x");
        Attr("scale").AttrType(OPTIONAL).Float(1.0f);
        AICore().SetTiling(optiling::Tile).AddConfig("ascend910b").AddConfig("ascend950");
    }
};

OP_ADD(RowScale);

}  // namespace ops
