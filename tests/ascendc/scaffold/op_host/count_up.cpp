// CountUp, in the shape that CANN's project generator gives: y[i] = first + i * step.
#include "register/op_def_registry.h"
#include "register/tilingdata_base.h"
#include "tiling/tiling_api.h"

namespace optiling {

BEGIN_TILING_DATA_DEF(Steps)
TILING_DATA_FIELD_DEF(int32_t, step);
END_TILING_DATA_DEF;
REGISTER_TILING_DATA_CLASS(StepsOp, Steps)

// Each struct follows an odd number of words.
BEGIN_TILING_DATA_DEF(TilingData)
TILING_DATA_FIELD_DEF(int32_t, first);
TILING_DATA_FIELD_DEF_STRUCT(Steps, steps);
TILING_DATA_FIELD_DEF(uint32_t, length);
TILING_DATA_FIELD_DEF_STRUCT(TCubeTiling, cube);
END_TILING_DATA_DEF;
REGISTER_TILING_DATA_CLASS(CountUp, TilingData)

static ge::graphStatus Tile(gert::TilingContext* context)
{
    assert(context->GetInputShape(0) == nullptr);
    TilingData tiling;
    tiling.set_first(5);
    tiling.steps.set_step(3);
    tiling.set_length(context->GetInputShape(1)->GetStorageShape().GetShapeSize());
    tiling.cube.set_M(100);
    tiling.SaveToBuffer(context->GetRawTilingData()->GetData(), context->GetRawTilingData()->GetCapacity());
    context->GetRawTilingData()->SetDataSize(tiling.GetDataSize());
    return context->SetBlockDim(1);
}

}  // namespace optiling

namespace ops {

struct CountUp : OpDef {
    explicit CountUp(const char* name) : OpDef(name)
    {
        Input("absent").ParamType(OPTIONAL).DataType({ge::DT_INT32});
        Input("like").DataType({ge::DT_INT32});
        Output("y").Follow("like");
        AICore().SetTiling(optiling::Tile).AddConfig("ascend910b");
    }
};
OP_ADD(CountUp);

}  // namespace ops
