#include "../op_kernel/sum_list_tiling.h"
#include "log/log.h"
#include "register/op_def_registry.h"
#include "rounding.h"
#include "util/platform_util.h"

struct Chip {
    uint32_t system;
};

static ge::graphStatus Parse(gert::TilingParseContext* context)
{
    context->GetCompiledInfo<Chip>()->system = Ops::Base::GetWorkspaceSize(context);
    return ge::GRAPH_SUCCESS;
}

static ge::graphStatus Tile(gert::TilingContext* context)
{
    const gert::RuntimeAttrs* attributes = context->GetAttrs();
    const std::string mode = attributes->GetStr(0);
    const gert::Tensor* first = context->GetDynamicInputTensor(0, 0);
    const uint32_t count = context->GetIrInputInstanceInfo(0)->GetInstanceNum();
    SumListTiling own;
    std::memset(&own, 0, sizeof own);
    auto* data = mode == "copied" ? &own : context->GetTilingData<SumListTiling>();
    data->length = WholeBlocks(first->GetShapeSize());
    data->blocks = count;
    data->mode = mode[0];
    data->echo.flag = *attributes->GetBool(1);
    std::copy_n(attributes->GetListFloat(2)->GetData(), 2, data->echo.weights);
    data->echo.grid[0][0] = *attributes->GetAttrPointer<double>(4) + *attributes->GetFloat(4);
    const auto* row = attributes->GetAttrPointer<gert::ContinuousVector>(3);
    std::copy_n(static_cast<const int64_t*>(row->GetData()), row->GetSize(), data->echo.grid[1]);
    if (mode == "peek") {
        data->others[1].length = *first->GetData<uint32_t>();  // reads the device
    }
    if (count > 4) {
        OP_LOGE_FOR_INVALID_LISTSIZE(context, "terms", std::to_string(count), "at most 4");
        return ge::GRAPH_FAILED;
    }
    OP_LOGW(context, "%s of %s", Ops::Base::ToString(first->GetStorageShape()),
            Ops::Base::ToString(first->GetDataType()).c_str());
    if (mode == "copied") {
        memcpy(context->GetRawTilingData()->GetData(), reinterpret_cast<void*>(&own), sizeof own);
        context->GetRawTilingData()->SetDataSize(sizeof own);
    }
    OP_LOGD(context, "not shown");

    // The optional input is absent, so this one follows the list.
    const int64_t times = *context->GetInputTensor(count + 1)->GetData<int64_t>();
    ASCENDC_TPL_SEL_PARAM(context, first->GetDataType(), times, mode == "staged");  // the key
    context->SetSimdNumBlocks(count);
    context->GetWorkspaceSizes(1)[0] = context->GetCompileInfo<Chip>()->system + count * data->length * 4;
    return ge::GRAPH_SUCCESS;
}

IMPL_OP_OPTILING(SumList).Tiling(Tile).TilingParse<Chip>(Parse);

namespace ops {
struct SumList : OpDef {
    explicit SumList(const char* name) : OpDef(name)
    {
        Input("terms").ParamType(DYNAMIC).DataType({ge::DT_FLOAT, ge::DT_INT32});
        Input("unused").ParamType(OPTIONAL).DataTypeList({ge::DT_BF16}).Version(1);
        Input("times").DataTypeList({ge::DT_INT64}).ValueDepend(REQUIRED);
        Output("total")
            .DataType({ge::DT_FLOAT, ge::DT_INT32})
            .InitValue({{ScalarType::FLOAT32, 0.5}, {ScalarType::INT32, 100}});
        Attr("mode").AttrType(OPTIONAL).String("direct");
        Attr("flag").AttrType(OPTIONAL).Bool(true);
        Attr("weights").AttrType(OPTIONAL).ListFloat({0.25f, -2.0f});
        Attr("seed").AttrType(REQUIRED).ListInt();
        Attr("half").AttrType(OPTIONAL).Float(0).Version(2);
        OpAICoreConfig newer;
        newer.Input("terms").DataType({ge::DT_INT32, ge::DT_INT32});
        newer.Output("total").DataType({ge::DT_INT32, ge::DT_INT32});
        AICore().AddConfig("ascend910b").AddConfig("ascend950", newer);
    }
};
OP_ADD(SumList);
}  // namespace ops
