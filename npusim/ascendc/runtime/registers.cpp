// Records vector functions. Python learns each line and each tape once, and then gets only a number and the scalars.
#include <unordered_map>

#include "npusim/registers/tape.h"
#include "runtime.h"

namespace npusim {
namespace registers {

// isa/regbase/tape.py has the same fields.
struct Instruction {
    int32_t site, mask, a, b, c, address, amount, variable;
};

struct Tape {
    std::vector<Instruction> instructions;
    std::vector<uint64_t> scalars;
    std::unordered_map<uint64_t, Value> constants;
    const Scope* outermost = nullptr;
    uint64_t number = 0;
    size_t previewed = 0, previewed_scalars = 0;
    Squeezed squeezed = {};
};

namespace {

constexpr size_t MOST_INSTRUCTIONS = 1 << 20;
constexpr int64_t FARTHEST = 1 << 30;  // of a pointer from UB; one that is farther is recorded as this

struct {
    const void* address;
    size_t size;
    uint64_t* scalars;
} pending_store;

Tape& open_tape(const char* label)
{
    if (!running || !running->tape || !running->tape->outermost) {
        call<int>("npusim.ascendc.bridge.functions:outside", label);
    }
    return *running->tape;
}

// Other cores may run during a call, so a number counts as known only once Python has answered.
int32_t site_of(const Operation& operation)
{
    static auto& known = *new std::unordered_map<uint64_t, int32_t>;
    uint64_t key = operation.variant;
    const auto mix = [&](const void* word) {
        key = (key ^ reinterpret_cast<uint64_t>(word)) * 0x9E3779B97F4A7C15;
        key ^= key >> 32;
    };
    mix(nullptr), mix(operation.label), mix(operation.name), mix(operation.dtype);
    const Fiber& fiber = *running;
    const auto inside = [&](const void* at) { return at >= fiber.stack && at < fiber.stack_top; };
    for (auto frame = static_cast<void* const*>(__builtin_frame_address(0)); inside(frame);
         frame = static_cast<void* const*>(frame[0])) {
        mix(frame[1]);
    }
    if (const auto found = known.find(key); found != known.end()) {
        return found->second;
    }
    const int32_t site = call<int32_t>("npusim.ascendc.bridge.functions:add_site", operation.label, operation.name,
                                       operation.dtype, operation.variant, operation.source);
    return known[key] = site;
}

int32_t index_of(const Tape& tape, Value value) { return value >> 32 == tape.number ? int32_t(value) : 0; }

Value append(const Operation& operation, int64_t address, int64_t amount, const void* variable, Value mask, Value a,
             Value b, Value c)
{
    settle_store();
    Tape& tape = open_tape(operation.label);
    if (tape.instructions.size() >= MOST_INSTRUCTIONS) {
        call<int>("npusim.ascendc.bridge.functions:too_long", MOST_INSTRUCTIONS);
    }
    const int32_t site = site_of(operation);
    const int64_t place = variable ? static_cast<const char*>(variable) - running->stack_top : 0;
    tape.instructions.push_back({site, index_of(tape, mask), index_of(tape, a), index_of(tape, b), index_of(tape, c),
                                 int32_t(address), int32_t(amount), int32_t(place)});
    running->quiet_blocks = 0;
    return tape.number << 32 | (tape.instructions.size() - 1);
}

Value new_constant(uint64_t bits)
{
    const Value value = emit_at({nullptr, "constant"}, {nullptr, nullptr, int64_t(open_tape(nullptr).scalars.size())});
    running->tape->scalars.push_back(bits);
    return value;
}

template <class T>
Bytes bytes_from(const std::vector<T>& items, size_t start)
{
    return {items.data() + start, (items.size() - start) * sizeof(T)};
}

// The bytes of an instruction's result, wanted before the function has ended.
std::string preview(Value value)
{
    settle_store();
    Tape& tape = open_tape(nullptr);
    const size_t start = std::exchange(tape.previewed, tape.instructions.size());
    const size_t scalars = std::exchange(tape.previewed_scalars, tape.scalars.size());
    return call<std::string>("npusim.ascendc.bridge.functions:preview", start, bytes_from(tape.instructions, start),
                             bytes_from(tape.scalars, scalars), index_of(tape, value));
}

}  // namespace

Value emit(const Operation& operation, Value mask, Value a, Value b, Value c)
{
    return append(operation, 0, 0, nullptr, mask, a, b, c);
}

Value emit_at(const Operation& operation, const Place& place, Value mask, Value a, Value b, Value c)
{
    const int64_t pointer = reinterpret_cast<int64_t>(place.address);
    const int64_t address = pointer >> 32 ? pointer - window_base() : pointer;
    return append(operation, std::abs(address) < FARTHEST ? address : FARTHEST, place.amount, place.variable, mask, a,
                  b, c);
}

Value constant(uint64_t bits)
{
    Value& value = open_tape(nullptr).constants[bits];
    return value ? value : value = new_constant(bits);
}

bool is_written(Value value) { return index_of(open_tape(nullptr), value) != 0; }

void show(Value value, const char* dtype, uint32_t mark, uint32_t count)
{
    const std::string bytes = preview(value);
    call("npusim.ascendc.bridge.functions:show", Bytes{bytes.data(), bytes.size()}, dtype, mark, count);
}

Squeezed& squeezed(bool clear)
{
    Squeezed& state = open_tape("Squeeze").squeezed;
    if (clear || !state.total) {
        state.total = new_constant(clear ? 0 : call<uint64_t>("npusim.api.regbase:get_spr"));
    }
    return state;
}

void Scope::open()
{
    if (!running || running->id == HOST) {
        open_tape("a vector function");
    }
    static uint64_t functions = 0;
    if (!running->tape) {
        running->tape = std::make_shared<Tape>();
    }
    if (Tape& tape = *running->tape; !tape.outermost) {
        tape.outermost = this;
        tape.number = ++functions & 0xFFFFFFFF;
        emit({"vector function", "unwritten"});
    }
}

Scope::~Scope()
{
    static auto& known = *new std::unordered_map<std::string, int32_t>;
    Tape& tape = *running->tape;
    if (tape.outermost != this) {
        return;
    }
    settle_store();
    const Bytes whole = bytes_from(tape.instructions, 0);
    std::string text(static_cast<const char*>(whole.data), whole.size);
    auto found = known.find(text);
    if (found == known.end()) {
        const int32_t number = call<int32_t>("npusim.ascendc.bridge.functions:add_tape", whole);
        found = known.emplace(std::move(text), number).first;
    }
    call("npusim.ascendc.bridge.functions:run", found->second, bytes_from(tape.scalars, 0),
         index_of(tape, tape.squeezed.total));
    tape.instructions.clear(), tape.scalars.clear(), tape.constants.clear();
    tape.outermost = nullptr, tape.previewed = tape.previewed_scalars = 0, tape.squeezed = {};
}

void settle_store()
{
    if (pending_store.size) {
        std::memcpy(pending_store.scalars, pending_store.address, std::exchange(pending_store.size, 0));
    }
}

bool takes_access(const void* address)
{
    return running && running->tape && running->tape->outermost &&
           (reinterpret_cast<uint64_t>(address) - window_base()) >> 32 == 0;
}

void scalar_load(const void* address, size_t size)
{
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        char* const piece = static_cast<char*>(const_cast<void*>(address)) + at;
        const int64_t count = std::min(size - at, sizeof(uint64_t));
        const Value value = emit_at({"a scalar read", "scalar_load"}, {piece, nullptr, count});
        std::memcpy(piece, preview(value).data(), count);
    }
}

// The value is there only after the hook has returned.
void scalar_store(const void* address, size_t size)
{
    settle_store();
    const size_t first = running->tape->scalars.size();
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        const int64_t count = std::min(size - at, sizeof(uint64_t));
        emit_at({"a scalar write", "scalar_store"}, {static_cast<const char*>(address) + at, nullptr, count}, 0,
                new_constant(0));
    }
    pending_store = {address, size, &running->tape->scalars[first]};
}

}  // namespace registers
}  // namespace npusim
