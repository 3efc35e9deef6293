// A chip does not trap on a division by zero, and libraries such as CATLASS make some whose result they never read.
// So the result is a marked number. It is a fault unless that goes straight into a variable that nothing loads.
// Rounding up 0 / 0, as default constructors do for an empty shape, gives 0 and a note instead.
#include <execinfo.h>
#include <signal.h>

#include "runtime.h"

namespace npusim {
namespace {

constexpr uint32_t FIRST_MARK = 0x5D1BD100, MOST_MARKS = 256;

struct Division {
    void* frames[64];
    int count;
} divisions[MOST_MARKS];
uint32_t marks = 0;
bool is_of_nothing = false;  // the division that is about to trap

// The result that is on its way to a variable, and that variable once it is known.
uint32_t under_way = 0;
const void* destination = nullptr;

uint32_t word_at(const void* address)
{
    uint32_t word;
    std::memcpy(&word, address, sizeof word);
    return word;
}

[[noreturn]] void report_use(uint32_t mark)
{
    under_way = 0, destination = nullptr;
    const Division& division = divisions[mark - FIRST_MARK];
    use_frames(division.frames + 1, division.count - 1);
    report_fault(SIGFPE, nullptr);
}

void check_arrival()
{
    if (destination && word_at(destination) != under_way) {
        report_use(under_way);
    } else if (destination) {
        under_way = 0, destination = nullptr;
    }
}

void before_load(const void* address, size_t size)
{
    check_arrival();
    if ((size == 4 || size == 8) && word_at(address) - FIRST_MARK < marks) {
        report_use(word_at(address));
    }
}

void before_store(const void* address, size_t size)
{
    check_arrival();
    if (under_way && (size < 4 || address < running->stack || address >= running->stack_top)) {
        report_use(under_way);
    }
    destination = under_way ? address : nullptr;
}

}  // namespace

// Stands in for the load of a value that goes into a call.
void watch_value(uint64_t value)
{
    if (marks && running->id != HOST) {
        before_load(&value, sizeof value);
    }
}

bool skip_division([[maybe_unused]] void* context)
{
#ifdef __x86_64__
    greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
    const uint8_t* code = reinterpret_cast<const uint8_t*>(registers[REG_RIP]);
    code += (*code & 0xF0) == 0x40;  // a REX prefix
    if ((under_way || is_of_nothing) && *code == 0xF7) {
        is_of_nothing = false;
        const int mode = code[1] >> 6, base = (code[1] & 7) == 4 ? code[2] & 7 : code[1] & 7;
        const bool has_index = mode != 3 && (code[1] & 7) == 4;
        const int displacement = mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0;
        registers[REG_RIP] = reinterpret_cast<greg_t>(code + 2 + has_index + displacement);
        registers[REG_RAX] = registers[REG_RDX] = under_way;
        return true;
    }
#endif
    return false;
}

}  // namespace npusim

// Where the division that follows does not trap, no mark arrives, and so it is reported.
extern "C" void __ubsan_handle_divrem_overflow(const void*, uint64_t dividend)
{
    using namespace npusim;
    check_arrival();
    if (under_way) {
        report_use(under_way);
    }
    if (dividend == UINT32_MAX || dividend == UINT64_MAX) {
        call("npusim.ascendc.bridge.faults:note_empty_division");
        is_of_nothing = true;
        return;
    }
    uint32_t number = 0;
    while (number < marks && number + 1 < MOST_MARKS && divisions[number].frames[1] != __builtin_return_address(0)) {
        ++number;
    }
    marks += number == marks;
    divisions[number].count = backtrace(divisions[number].frames, std::size(divisions[number].frames));
    under_way = FIRST_MARK + number;
}

#define NPUSIM_WATCH(access, size)                                      \
    extern "C" void __sanitizer_cov_##access##size(const void* address) \
    {                                                                   \
        if (npusim::marks) {                                            \
            npusim::before_##access(address, size);                     \
        }                                                               \
    }
#define NPUSIM_WATCHES(size) NPUSIM_WATCH(load, size) NPUSIM_WATCH(store, size)

NPUSIM_WATCHES(1)
NPUSIM_WATCHES(2)
NPUSIM_WATCHES(4)
NPUSIM_WATCHES(8)
NPUSIM_WATCHES(16)
