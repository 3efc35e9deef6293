// The program that is built around a project's host code. Each run answers one request of operators/host.py.
#include "npusim/op/system_log.h"
#include "npusim/op/template_keys.h"
#include "tiling/platform/platform_ascendc.h"

#define PYTHON "npusim.ascendc.operators.host:"

namespace npusim {
void catch_faults();
}

namespace npusim::op {
namespace {

struct Registry {
    std::map<std::string, ops::OpDef (*)()> operators;
    std::multimap<std::string, std::pair<std::string, ops::OpAICoreConfig (*)()>> configs;
    std::map<std::string, Functions> functions;
    std::map<std::string, Json (*)()> classes;
    std::map<const void*, Json (*)()> structs;
    std::map<size_t, Json (*)()> sources;  // by their size
};
Registry& registry()
{
    static Registry only;
    return only;
}

Facts facts_of(const ops::OpAICoreConfig& config)
{
    return {{"inputs", config.npusim_inputs.json()},
            {"outputs", config.npusim_outputs.json()},
            {"settings", config.npusim_settings}};
}

Facts described(const std::string& type, const ops::OpDef& definition)
{
    Facts facts = facts_of(definition), configs, classes;
    for (const auto& [soc, config] : definition.npusim_core.npusim_configs) {
        configs[soc] = facts_of(config);
    }
    for (auto [at, end] = registry().configs.equal_range(type); at != end; ++at) {
        configs[at->second.first] = facts_of(at->second.second());
    }
    for (const auto& [owner, fields] : registry().classes) {
        classes[owner] = fields();
    }
    facts.insert({{"name", type},
                  {"attributes", definition.npusim_attributes.json()},
                  {"configs", configs},
                  {"classes", classes},
                  {"read_inputs", functions_of(type).read_inputs},
                  {"launches_empty", definition.npusim_core.npusim_launches_empty},
                  {"communicates", definition.npusim_communicates}});
    return facts;
}

template <class Context>
bool succeeds(uint32_t (*function)(Context*))
{
    Context context;
    return !function || function(&context) == ge::GRAPH_SUCCESS;
}

Facts tiled(const Functions& functions)
{
    Node& asked = node();
    asked.compile_info = functions.compile_info ? functions.compile_info() : nullptr;
    if (!functions.tiling) {
        return {{"failure", "has no tiling function; register one with SetTiling or IMPL_OP_OPTILING"}};
    }
    if (!succeeds(functions.parse) || !succeeds(functions.tiling)) {
        return {{"failure", "refuses these arguments in its tiling function"}};
    }
    const auto* start = static_cast<const uint8_t*>(asked.data.GetData());
    const size_t size = std::min(asked.data.GetDataSize(), asked.data.GetCapacity());
    std::vector<Json> structs;
    for (const auto& [address, fields] : registry().structs) {
        if (const size_t offset = uint64_t(address) - uint64_t(start); offset < std::max<size_t>(size, 1)) {
            structs.emplace_back(std::vector<Json>{offset, fields()});
        }
    }
    if (structs.empty() && registry().sources.count(size)) {
        structs.emplace_back(std::vector<Json>{0, registry().sources[size]()});
    }
    return {{"blocks", asked.blocks},
            {"key", asked.key},
            {"workspaces", std::vector<size_t>(asked.workspaces, asked.workspaces + asked.workspace_count)},
            {"data", std::vector<uint8_t>(start, start + size)},
            {"structs", structs}};
}

Facts inferred(const Functions& functions)
{
    if (!succeeds(functions.dtypes) || !succeeds(functions.shapes)) {
        return {{"failure", "refuses these arguments in its shape inference"}};
    }
    std::vector<Json> shapes, dtypes;
    for (const gert::Tensor& output : node().outputs.tensors) {
        shapes.push_back(functions.shapes ? Json(output.GetOriginShape().npusim_dims()) : Json());
        dtypes.emplace_back(output.GetDataType());
    }
    return {{"shapes", shapes}, {"dtypes", dtypes}};
}

struct Request {
    std::string action;
    void npusim_get()
    {
        get(action), get(node().type), get(node().inputs), get(node().outputs), get(node().attributes);
    }
};

Facts answer(const std::string& action)
{
    const auto found = registry().operators.find(node().type);
    if (found == registry().operators.end()) {
        return {{"failure", "is not registered by OP_ADD in the files that were compiled"}};
    }
    const ops::OpDef definition = found->second();
    Functions functions = functions_of(node().type);
    functions.tiling = functions.tiling ? functions.tiling : definition.npusim_core.npusim_tiling;
    return action == "tile"    ? tiled(functions)
           : action == "infer" ? inferred(functions)
                               : described(node().type, definition);
}

Json json_of(const std::vector<Choices>& all)
{
    std::vector<Json> rows;
    for (const Choices& choices : all) {
        rows.emplace_back(std::vector<Json>{choices.kind, choices.name, choices.bits, choices.values});
    }
    return rows;
}

}  // namespace

Node& node()
{
    static Node only;
    return only;
}
Functions& functions_of(const std::string& type) { return registry().functions[type]; }
bool add_operator(const char* type, ops::OpDef (*define)()) { return registry().operators[type] = define; }
bool add_tiling_class(const char* owner, Json (*fields)()) { return registry().classes[owner] = fields; }
void note_struct(const void* address, Json (*fields)()) { registry().structs[address] = fields; }
void note_source(size_t size, Json (*fields)()) { registry().sources[size] = fields; }
bool add_config(const char* type, const char* soc, ops::OpAICoreConfig (*configure)())
{
    return registry().configs.insert({type, {soc, configure}}), true;
}

uint64_t tiling_key(const std::vector<Choices>& declared, const std::vector<std::vector<Choices>>& selected,
                    const std::vector<uint64_t>& arguments)
{
    std::vector<Json> groups;
    std::transform(selected.begin(), selected.end(), std::back_inserter(groups), json_of);
    return call<uint64_t>(PYTHON "tiling_key", Json(std::vector<Json>{json_of(declared), groups, arguments}).text);
}

bool logs(int level)
{
    const char* wanted = getenv("ASCEND_GLOBAL_LOG_LEVEL");
    return level == DLOG_ERROR || level >= (wanted ? atoi(wanted) : DLOG_WARN);
}

void log_text(int level, const char* format, ...)
{
    char text[4 * MSG_LENGTH];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    call<bool>(PYTHON "log", level, static_cast<const char*>(text));
}

Json::Json(const char* given) : text("\"")
{
    for (const char* next = given ? given : ""; *next; ++next) {
        char escaped[8];
        snprintf(escaped, sizeof escaped, uint8_t(*next) < ' ' || std::strchr("\"\\", *next) ? "\\u%04x" : "%c", *next);
        text += escaped;
    }
    text += '"';
}

Json::Json(double given)
{
    char digits[32];
    snprintf(digits, sizeof digits, "%.17e", given);
    text = std::isnan(given) ? "NaN" : !std::isinf(given) ? digits : given < 0 ? "-Infinity" : "Infinity";
}

Json::Json(const Facts& facts) : text("{")
{
    for (const auto& [key, value] : facts) {
        text += (text.size() > 1 ? "," : "") + Json(key).text + ":" + value.text;
    }
    text += "}";
}

// The name of the whole struct, or the end of an inner one.
void FieldFinder::operator()(const char* format, const char* text)
{
    if (std::strchr(format, '}')) {
        path_.pop_back();
    } else if (name_.empty()) {
        name_ = text;
    }
}

void FieldFinder::operator()(const char*, const char*, const char* base)
{
    if (std::strstr(base, "TilingFields<")) {
        entries_.emplace_back(Facts{{"path", path_.back()}, {"kind", "declared"}});
    }
    path_.push_back(std::string(path_.back()));
}

void FieldFinder::open(const char* type, const std::string& name)
{
    entries_.emplace_back(Facts{{"path", path_.back() + name}, {"kind", "struct"}, {"type", type}});
    path_.push_back(path_.back() + name + ".");
}

void FieldFinder::leaf(const std::string& name, const char* dtype, const void* address, int64_t count)
{
    if (const size_t offset = uint64_t(address) - uint64_t(start_); offset < size_) {
        entries_.emplace_back(Facts{{"path", (path_.empty() ? "" : path_.back()) + name},
                                    {"kind", "number"},
                                    {"type", dtype},
                                    {"offset", offset},
                                    {"count", count < 0 ? Json() : count}});
    }
}

}  // namespace npusim::op

void gert::Tensor::npusim_get()
{
    ge::Format origin_format, format;
    std::vector<int64_t> origin, storage;
    npusim::get(npusim_dtype), npusim::get(origin_format), npusim::get(format), npusim::get(origin);
    npusim::get(storage), npusim::get(npusim_data), npusim::get(npusim_device);
    npusim_format = {origin_format, format, {}};
    npusim_shape.MutableOriginShape().npusim_assign(origin);
    npusim_shape.MutableStorageShape().npusim_assign(storage);
    std::exclusive_scan(origin.rbegin(), origin.rend(), origin.rbegin(), int64_t{1}, std::multiplies<>());
    npusim_stride.npusim_assign(origin);
}

const void* gert::RuntimeAttrs::Value::address(bool as_double) const
{
    return depth == 2 ? &lists : depth == 1 ? lists.Get(0) : lists.Get(as_double && lists.GetSize() > 1)->GetData();
}

void gert::RuntimeAttrs::Value::npusim_get()
{
    std::vector<std::string> rows;
    std::vector<size_t> sizes;
    npusim::get(depth), npusim::get(sizes), npusim::get(rows);
    for (size_t at = 0; at < rows.size(); ++at) {
        lists.npusim_rows.push_back({sizes[at], rows[at]});
    }
}

namespace fe {

uint32_t PlatFormInfos::GetCoreNum() const { return GetCoreNumByType("AiCore"); }

uint32_t PlatFormInfos::GetCoreNumByType(const std::string& type) const
{
    const platform_ascendc::PlatformAscendC chip(nullptr);
    return type == "VectorCore" ? chip.GetCoreNumAiv() : chip.GetCoreNumAic();
}

void PlatFormInfos::GetLocalMemSize(const LocalMemType& kind, uint64_t& size) const
{
    platform_ascendc::PlatformAscendC(nullptr).GetCoreMemSize(platform_ascendc::CoreMemType(kind), size);
}

bool PlatFormInfos::GetPlatformRes(const std::string& label, const std::string& key, std::string& value) const
{
    value = npusim::call<std::string>(PYTHON "platform_entry", label, key);
    return !value.empty();
}

PlatformInfoManager& PlatformInfoManager::Instance()
{
    static PlatformInfoManager only;
    return only;
}

uint32_t PlatformInfoManager::GetPlatformInfoWithOutSocVersion(PlatformInfo& platform, OptionalInfo& optional)
{
    const PlatFormInfos chip;
    chip.GetPlatformRes("version", "Short_SoC_version", platform.str_info.short_soc_version);
    chip.GetPlatformRes("version", "SoC_version", optional.soc_version);
    platform.soc_info = {chip.GetCoreNum(), chip.GetCoreNumByType("VectorCore")};
    return 0;
}

}  // namespace fe

int main()
{
    npusim::catch_faults();
    const auto request = npusim::call<npusim::op::Request>(PYTHON "request");
    const npusim::op::Json answer = npusim::op::answer(request.action);
    fflush(nullptr);
    npusim::call<bool>(PYTHON "answer", answer.text);
}
