// What a tiling or inference function is given. All are views of one Node.
#ifndef NPUSIM_OP_CONTEXTS_H
#define NPUSIM_OP_CONTEXTS_H

namespace gert {

struct AnchorInstanceInfo {
    size_t GetInstanceStart() const { return npusim_start; }
    size_t GetInstanceNum() const { return npusim_count; }
    void npusim_get() { npusim::get(npusim_start), npusim::get(npusim_count); }

    size_t npusim_start = 0, npusim_count = 0;
};

}  // namespace gert

namespace npusim::op {

// The inputs or the outputs. A plain index counts each tensor of a list; a declared one counts the OpDef's names.
struct Side {
    gert::Tensor* at(size_t index)
    {
        return index < tensors.size() && tensors[index].GetFormat().GetStorageFormat() != ge::FORMAT_NULL
                   ? &tensors[index]
                   : nullptr;
    }
    const gert::AnchorInstanceInfo* anchor(size_t declared) const
    {
        return declared < anchors.size() ? &anchors[declared] : nullptr;
    }
    gert::Tensor* at(size_t declared, size_t place)
    {
        const auto* found = anchor(declared);
        return found && place < found->GetInstanceNum() ? at(found->GetInstanceStart() + place) : nullptr;
    }
    void npusim_get() { get(tensors), get(anchors); }

    std::vector<gert::Tensor> tensors;
    std::vector<gert::AnchorInstanceInfo> anchors;
};

struct Node {
    std::string type;
    Side inputs, outputs;
    gert::RuntimeAttrs attributes;
    fe::PlatFormInfos platform;
    void* compile_info = nullptr;
    gert::TilingData data;
    uint64_t key = 0;
    uint32_t blocks = 0, schedule_mode = 0, local_memory = 0;
    int32_t condition = 0;
    bool needs_atomic = false;
    size_t workspaces[16] = {}, workspace_count = 0;
};
Node& node();

}  // namespace npusim::op

// The four ways to name an input, for each thing that can be asked of one.
#define NPUSIM_INPUT_GETTERS(What, from)                                                              \
    auto GetInput##What(size_t index) const { return from(npusim::op::node().inputs.at(index)); }     \
    auto GetRequiredInput##What(size_t declared) const { return GetDynamicInput##What(declared, 0); } \
    auto GetOptionalInput##What(size_t declared) const { return GetDynamicInput##What(declared, 0); } \
    decltype(from(nullptr)) GetDynamicInput##What(size_t declared, size_t place) const                \
    {                                                                                                 \
        return from(npusim::op::node().inputs.at(declared, place));                                   \
    }

namespace gert {

class ComputeNodeInfo {
public:
    const char* GetNodeType() const { return npusim::op::node().type.c_str(); }
    const char* GetNodeName() const { return GetNodeType(); }
    const RuntimeAttrs* GetAttrs() const { return &npusim::op::node().attributes; }
    size_t GetInputsNum() const { return npusim::op::node().inputs.tensors.size(); }
    size_t GetOutputsNum() const { return npusim::op::node().outputs.tensors.size(); }
    size_t GetIrInputsNum() const { return npusim::op::node().inputs.anchors.size(); }
    size_t GetIrOutputsNum() const { return npusim::op::node().outputs.anchors.size(); }
    auto GetInputInstanceInfo(size_t declared) const { return npusim::op::node().inputs.anchor(declared); }
    auto GetOutputInstanceInfo(size_t declared) const { return npusim::op::node().outputs.anchor(declared); }
    const CompileTimeTensorDesc* GetInputTdInfo(size_t index) const { return npusim::op::node().inputs.at(index); }
    const CompileTimeTensorDesc* GetOutputTdInfo(size_t index) const { return npusim::op::node().outputs.at(index); }
};

class ExtendedKernelContext : public ComputeNodeInfo {
    static const CompileTimeTensorDesc* DescOf(const Tensor* tensor) { return tensor; }

public:
    NPUSIM_INPUT_GETTERS(Desc, DescOf)
    const CompileTimeTensorDesc* GetOutputDesc(size_t index) const { return GetOutputTdInfo(index); }
    const ComputeNodeInfo* GetComputeNodeInfo() const { return this; }
    size_t GetComputeNodeInputNum() const { return GetInputsNum(); }
    size_t GetComputeNodeOutputNum() const { return GetOutputsNum(); }
    auto GetIrInputInstanceInfo(size_t declared) const { return GetInputInstanceInfo(declared); }
    auto GetIrOutputInstanceInfo(size_t declared) const { return GetOutputInstanceInfo(declared); }

protected:
    static const Tensor* Itself(const Tensor* tensor) { return tensor; }
};

class TilingContext : public ExtendedKernelContext {
    static const StorageShape* ShapeOf(const Tensor* tensor) { return tensor ? &tensor->GetShape() : nullptr; }
    static const Stride* StrideOf(const Tensor* tensor) { return tensor ? &tensor->npusim_stride : nullptr; }
    template <class T, class Value>
    static ge::graphStatus Set(T& field, Value value)
    {
        return field = value, ge::GRAPH_SUCCESS;
    }

public:
    NPUSIM_INPUT_GETTERS(Shape, ShapeOf)
    NPUSIM_INPUT_GETTERS(Tensor, Itself)
    NPUSIM_INPUT_GETTERS(Stride, StrideOf)
    bool InputIsView(size_t) const { return false; }
    bool OptionalInputIsView(size_t) const { return false; }
    const StorageShape* GetOutputShape(size_t index) const { return ShapeOf(npusim::op::node().outputs.at(index)); }
    fe::PlatFormInfos* GetPlatformInfo() const { return &npusim::op::node().platform; }
    template <class T = void>
    const T* GetCompileInfo() const
    {
        return static_cast<const T*>(npusim::op::node().compile_info);
    }
    int32_t GetDeterministic() const { return 0; }
    int32_t GetDeterministicLevel() const { return 0; }

#define NPUSIM_SETTING(Name, Type, field)                                                  \
    ge::graphStatus Set##Name(Type value) { return Set(npusim::op::node().field, value); } \
    Type Get##Name() const { return npusim::op::node().field; }
    NPUSIM_SETTING(TilingKey, uint64_t, key)
    NPUSIM_SETTING(BlockDim, uint32_t, blocks)
    NPUSIM_SETTING(SimdNumBlocks, uint32_t, blocks)
    NPUSIM_SETTING(ScheduleMode, uint32_t, schedule_mode)
    NPUSIM_SETTING(LocalMemorySize, uint32_t, local_memory)
    NPUSIM_SETTING(DynUBufSize, uint32_t, local_memory)
    NPUSIM_SETTING(TilingCond, int32_t, condition)
    NPUSIM_SETTING(NeedAtomic, bool, needs_atomic)
#undef NPUSIM_SETTING
    bool NeedAtomic() const { return GetNeedAtomic(); }

    size_t GetWorkspaceNum() const { return npusim::op::node().workspace_count; }
    size_t* GetWorkspaceSizes(size_t count)
    {
        auto& node = npusim::op::node();
        return count > std::size(node.workspaces) ? nullptr : (node.workspace_count = count, node.workspaces);
    }
    TilingData* GetRawTilingData() const { return &npusim::op::node().data; }
    template <class T>
    T* GetTilingData()
    {
        TilingData* raw = GetRawTilingData();
        raw->SetDataSize(sizeof(T));
        npusim::op::note_struct<T>(raw->GetData());
        return sizeof(T) > raw->GetCapacity() ? nullptr : static_cast<T*>(raw->GetData());
    }
};

class TilingParseContext : public ExtendedKernelContext {
public:
    fe::PlatFormInfos* GetPlatformInfo() const { return &npusim::op::node().platform; }
    const char* GetCompiledJson() const { return "{}"; }
    template <class T>
    T* GetCompiledInfo() const
    {
        return static_cast<T*>(npusim::op::node().compile_info);
    }
};

class InferShapeContext : public ExtendedKernelContext {
    static const Shape* ShapeOf(const Tensor* tensor) { return tensor ? &tensor->GetOriginShape() : nullptr; }

public:
    NPUSIM_INPUT_GETTERS(Shape, ShapeOf)
    NPUSIM_INPUT_GETTERS(Tensor, Itself)
    Shape* GetOutputShape(size_t index) { return const_cast<Shape*>(ShapeOf(npusim::op::node().outputs.at(index))); }
};

class InferDataTypeContext : public ExtendedKernelContext {
    static ge::DataType TypeOf(const Tensor* tensor) { return tensor ? tensor->GetDataType() : ge::DT_UNDEFINED; }

public:
    NPUSIM_INPUT_GETTERS(DataType, TypeOf)
    ge::DataType GetOutputDataType(size_t index) const { return TypeOf(npusim::op::node().outputs.at(index)); }
    ge::graphStatus SetOutputDataType(size_t index, ge::DataType dtype)
    {
        Tensor* tensor = npusim::op::node().outputs.at(index);
        return tensor ? (tensor->npusim_dtype = dtype, ge::GRAPH_SUCCESS) : ge::GRAPH_FAILED;
    }
};

template <class T>
class Range {
public:
    Range() = default;
    Range(T* low, T* high) : low_(low), high_(high) {}
    T* GetMin() const { return low_; }
    T* GetMax() const { return high_; }
    void SetMin(T* low) { low_ = low; }
    void SetMax(T* high) { high_ = high; }

private:
    T *low_ = nullptr, *high_ = nullptr;
};
using TensorRange = Range<Tensor>;

// Only the graph engine infers ranges, so a function that takes this compiles but is never called.
class InferShapeRangeContext : public ExtendedKernelContext {
    static const Range<Shape>* NoShapes(const Tensor*) { return nullptr; }
    static const TensorRange* NoTensors(const Tensor*) { return nullptr; }

public:
    NPUSIM_INPUT_GETTERS(ShapeRange, NoShapes)
    NPUSIM_INPUT_GETTERS(TensorRange, NoTensors)
    Range<Shape>* GetOutputShapeRange(size_t) { return nullptr; }
};

class KernelContext;

}  // namespace gert

#undef NPUSIM_INPUT_GETTERS

#endif
