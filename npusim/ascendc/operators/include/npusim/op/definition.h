// OpDef: an operator's inputs, outputs and attributes. operators/definition.py reads what these builders note.
#ifndef NPUSIM_OP_DEFINITION_H
#define NPUSIM_OP_DEFINITION_H

namespace ge {
class Operator;
}

namespace optiling {
using OP_CHECK_FUNC = ge::graphStatus (*)(const ge::Operator&, ge::AscendString&);
}

namespace ops {

enum Option { IGNORE, OPTIONAL, REQUIRED, DYNAMIC, VIRTUAL };
enum class FollowType : uint32_t { ALL, DTYPE, FORMAT, SHAPE };
enum class DependScope : uint32_t { ALL, TILING };
enum class FormatCheckOption : uint32_t { DEFAULT, STRICT };
enum class CommentSection : uint32_t { CATEGORY, BRIEF, CONSTRAINTS, RESTRICTIONS, SEE, THIRDPARTYFWKCOMPAT };
enum class ScalarType : uint32_t { UINT64, INT64, UINT32, INT32, UINT16, INT16, UINT8, INT8, FLOAT32, FLOAT16 };

struct ScalarVar {
    template <class Number>
    ScalarVar(ScalarType type, Number value) : npusim_json(std::vector<npusim::op::Json>{type, value})
    {
    }
    npusim::op::Json npusim_json;
};

struct OpParamDef : npusim::op::Builder<OpParamDef> {
    explicit OpParamDef(const char* name) { npusim_note("name", name); }
    auto& ParamType(Option option) { return npusim_note("option", option); }
    auto& DataType(std::vector<ge::DataType> dtypes) { return npusim_note("dtypes", dtypes); }
    auto& DataTypeList(std::vector<ge::DataType> dtypes) { return DataType(dtypes).npusim_note("any_dtype", true); }
    auto& Format(std::vector<ge::Format> formats) { return npusim_note("formats", formats); }
    auto& FormatList(std::vector<ge::Format> formats) { return Format(formats).npusim_note("any_format", true); }
    auto& Follow(const char* name, FollowType what = FollowType::ALL)
    {
        const char* keys[] = {"dtype_of", "format_of", "shape_of"};
        for (uint32_t at = 0; at < 3; ++at) {
            if (what == FollowType::ALL || what == FollowType(at + 1)) {
                npusim_note(keys[at], name);
            }
        }
        return *this;
    }
    auto& ValueDepend(Option, DependScope = DependScope::ALL) { return npusim_note("is_read_by_host", true); }
    auto& Scalar() { return npusim_note("scalar", "aclScalar"); }
    auto& ScalarList() { return npusim_note("scalar", "aclScalarList"); }
    auto& To(ge::DataType dtype) { return npusim_note("converted_to", dtype); }
    auto& To(const char* name) { return npusim_note("converted_to", name); }
    auto& Version(uint32_t version) { return npusim_note("version", version); }
    auto& OutputShapeDependOnCompute() { return npusim_note("has_computed_shape", true); }
    auto& InitValue(uint64_t) { return InitValue(ScalarVar(ScalarType::UINT8, 0)); }
    OpParamDef& InitValue(const ScalarVar& value) { return InitValue(std::vector<ScalarVar>{value}); }
    OpParamDef& InitValue(const std::vector<ScalarVar>& values)
    {
        std::vector<npusim::op::Json> all;
        for (const ScalarVar& value : values) {
            all.push_back(value.npusim_json);
        }
        return npusim_note("initial", all);
    }
    auto& UnknownShapeFormat(std::vector<ge::Format>) { return *this; }
    auto& DataTypeForBinQuery(std::vector<ge::DataType>) { return *this; }
    auto& FormatForBinQuery(std::vector<ge::Format>) { return *this; }
    NPUSIM_IGNORED(AutoContiguous)
    NPUSIM_IGNORED(IgnoreContiguous)
    NPUSIM_IGNORED(Comment)
};

struct OpAttrDef : npusim::op::Builder<OpAttrDef> {
    explicit OpAttrDef(const char* name) { npusim_note("name", name); }
    auto& AttrType(Option option) { return npusim_note("option", option); }
    auto& Version(uint32_t version) { return npusim_note("version", version); }
    NPUSIM_IGNORED(Comment)
#define NPUSIM_KIND(Kind, Type)                         \
    auto& Kind() { return npusim_note("kind", #Kind); } \
    auto& Kind(Type value) { return Kind().npusim_note("default", value); }
    NPUSIM_KIND(Bool, bool)
    NPUSIM_KIND(Float, float)
    NPUSIM_KIND(Int, int64_t)
    NPUSIM_KIND(String, const char*)
    NPUSIM_KIND(ListBool, std::vector<bool>)
    NPUSIM_KIND(ListFloat, std::vector<float>)
    NPUSIM_KIND(ListInt, std::vector<int64_t>)
    NPUSIM_KIND(ListListInt, std::vector<std::vector<int64_t>>)
#undef NPUSIM_KIND
};

struct OpAICoreConfig {
    OpAICoreConfig(const char* = nullptr) {}
    OpParamDef& Input(const char* name) { return npusim_inputs[name]; }
    OpParamDef& Output(const char* name) { return npusim_outputs[name]; }
    auto& ExtendCfgInfo(const char* key, const char* value) { return npusim_settings[key] = value, *this; }
    NPUSIM_IGNORED(DynamicCompileStaticFlag)
    NPUSIM_IGNORED(DynamicFormatFlag)
    NPUSIM_IGNORED(DynamicRankSupportFlag)
    NPUSIM_IGNORED(DynamicShapeSupportFlag)
    NPUSIM_IGNORED(NeedCheckSupportFlag)
    NPUSIM_IGNORED(PrecisionReduceFlag)

    npusim::op::Named<OpParamDef> npusim_inputs, npusim_outputs;
    npusim::op::Facts npusim_settings;
};

struct OpAICoreDef {
    auto& SetTiling(gert::OpImplRegisterV2::TilingKernelFunc function) { return npusim_tiling = function, *this; }
    auto& AddConfig(const char* soc, const OpAICoreConfig& config = {}) { return npusim_configs[soc] = config, *this; }
    auto& LaunchWithZeroEleOutputTensors(bool launches) { return npusim_launches_empty = launches, *this; }
    NPUSIM_IGNORED(SetTilingParse)
    NPUSIM_IGNORED(SetCheckSupport)
    NPUSIM_IGNORED(SetOpSelectFormat)
    NPUSIM_IGNORED(SetOpSupportInfo)
    NPUSIM_IGNORED(SetOpSpecInfo)
    NPUSIM_IGNORED(SetParamGeneralize)

    gert::OpImplRegisterV2::TilingKernelFunc npusim_tiling = nullptr;
    std::map<std::string, OpAICoreConfig> npusim_configs;
    bool npusim_launches_empty = false;
};

// How the operator would run on the AI CPU or the host, which npusim never chooses.
struct OpAICPUDef {
    NPUSIM_IGNORED(ComputeCost)
    NPUSIM_IGNORED(Engine)
    NPUSIM_IGNORED(ExtendCfgInfo)
    NPUSIM_IGNORED(FlagAsync)
    NPUSIM_IGNORED(FlagPartial)
    NPUSIM_IGNORED(FunctionName)
    NPUSIM_IGNORED(KernelSo)
    NPUSIM_IGNORED(OpkernelLib)
    NPUSIM_IGNORED(UserDefined)
};
using OpHostCPUDef = OpAICPUDef;

enum class HcclServerType : uint32_t { AICPU, AICORE, CCU, MAX };
struct OpMC2Def {
    auto& HcclGroup(std::vector<const char*>) { return *this; }
    NPUSIM_IGNORED(HcclGroup)
    NPUSIM_IGNORED(HcclServerType)
};

class OpDef : public OpAICoreConfig {
public:
    explicit OpDef(const char* type) : registered_(type) {}
    OpAttrDef& Attr(const char* name) { return npusim_attributes[name]; }
    OpAICoreDef& AICore() { return npusim_core; }
    OpAICPUDef& AICPU() { return cpu_; }
    OpHostCPUDef& HostCPU() { return cpu_; }
    OpMC2Def& MC2() { return npusim_communicates = true, communication_; }
    auto& SetInferShape(gert::OpImplRegisterV2::InferShapeKernelFunc function)
    {
        return registered_.InferShape(function), *this;
    }
    auto& SetInferDataType(gert::OpImplRegisterV2::InferDataTypeKernelFunc function)
    {
        return registered_.InferDataType(function), *this;
    }
    NPUSIM_IGNORED(SetInferShapeRange)
    NPUSIM_IGNORED(Comment)
    NPUSIM_IGNORED(EnableFallBack)
    NPUSIM_IGNORED(FormatMatchMode)

    npusim::op::Named<OpAttrDef> npusim_attributes;
    OpAICoreDef npusim_core;
    bool npusim_communicates = false;

private:
    gert::OpImplRegisterV2 registered_;
    OpAICPUDef cpu_;
    OpMC2Def communication_;
};

}  // namespace ops

namespace npusim::op {
bool add_operator(const char* type, ops::OpDef (*define)());
bool add_config(const char* type, const char* soc, ops::OpAICoreConfig (*configure)());
}  // namespace npusim::op

#define OP_ADD(Type, ...)                 \
    static const bool NPUSIM_FRESH_NAME = \
        ::npusim::op::add_operator(#Type, []() -> ::ops::OpDef { return Type(#Type); })
#define REGISTER_OP_AICORE_CONFIG(type, soc, ...) \
    static const bool NPUSIM_FRESH_NAME = ::npusim::op::add_config(#type, #soc, __VA_ARGS__)

#endif
