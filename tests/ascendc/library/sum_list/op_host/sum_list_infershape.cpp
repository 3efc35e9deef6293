#include "register/op_impl_registry.h"

static ge::graphStatus Infer(gert::InferShapeContext* context)
{
    *context->GetOutputShape(0) = {context->GetDynamicInputShape(0, 0)->GetShapeSize()};
    return ge::GRAPH_SUCCESS;
}

IMPL_OP_INFERSHAPE(SumList).InferShape(Infer);
