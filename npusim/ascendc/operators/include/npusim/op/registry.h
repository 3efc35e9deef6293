// IMPL_OP_OPTILING and its kin, which give an operator its host functions.
#ifndef NPUSIM_OP_REGISTRY_H
#define NPUSIM_OP_REGISTRY_H

namespace npusim::op {

struct Functions {
    uint32_t (*tiling)(gert::TilingContext*) = nullptr;
    uint32_t (*parse)(gert::TilingParseContext*) = nullptr;
    uint32_t (*shapes)(gert::InferShapeContext*) = nullptr;
    uint32_t (*dtypes)(gert::InferDataTypeContext*) = nullptr;
    void* (*compile_info)() = nullptr;
    std::vector<int32_t> read_inputs;  // those whose values the host may read
};
Functions& functions_of(const std::string& type);

}  // namespace npusim::op

namespace gert {

enum TilingPlacement { TILING_ON_HOST, TILING_ON_AICPU };

class OpImplRegisterV2 {
public:
    using TilingKernelFunc = uint32_t (*)(TilingContext*);
    using TilingParseFunc = uint32_t (*)(TilingParseContext*);
    using InferShapeKernelFunc = uint32_t (*)(InferShapeContext*);
    using InferShapeRangeKernelFunc = uint32_t (*)(InferShapeRangeContext*);
    using InferDataTypeKernelFunc = uint32_t (*)(InferDataTypeContext*);

    explicit OpImplRegisterV2(const char* type) : functions_(&npusim::op::functions_of(type)) {}
    auto& Tiling(TilingKernelFunc function, size_t = 0) { return functions_->tiling = function, *this; }
    auto& InferShape(InferShapeKernelFunc function) { return functions_->shapes = function, *this; }
    auto& InferDataType(InferDataTypeKernelFunc function) { return functions_->dtypes = function, *this; }
    template <class Info>
    auto& TilingParse(TilingParseFunc function)
    {
        functions_->compile_info = []() -> void* { return new Info(); };
        return functions_->parse = function, *this;
    }
    auto& InputsDataDependency(std::initializer_list<int32_t> inputs)
    {
        return functions_->read_inputs.insert(functions_->read_inputs.end(), inputs), *this;
    }
    auto& TilingInputsDataDependency(std::initializer_list<int32_t> inputs, std::initializer_list<TilingPlacement> = {})
    {
        return InputsDataDependency(inputs);
    }
    auto& HostInputs(std::initializer_list<int32_t> inputs) { return InputsDataDependency(inputs); }
    auto& OutputShapeDependOnCompute(std::initializer_list<int32_t>) { return *this; }
    NPUSIM_IGNORED(InferShapeRange)
    NPUSIM_IGNORED(InferOutDataTypeSameWithFirstInput)
    NPUSIM_IGNORED(InferFormat)
    NPUSIM_IGNORED(GenSimplifiedKey)
    NPUSIM_IGNORED(PrivateAttr)
    NPUSIM_IGNORED(ExceptionDumpParseFunc)

private:
    npusim::op::Functions* functions_;
};
using OpImplKernelRegistry = OpImplRegisterV2;

}  // namespace gert

#define IMPL_OP(type) static gert::OpImplRegisterV2 NPUSIM_FRESH_NAME = gert::OpImplRegisterV2(#type)
#define IMPL_OP_OPTILING IMPL_OP
#define IMPL_OP_INFERSHAPE IMPL_OP
#define DEVICE_IMPL_OP_OPTILING IMPL_OP

#endif
