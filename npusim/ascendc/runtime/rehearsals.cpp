// A copy of this process shows Python what a core would do with another value. bridge/rehearsals.py says why.
// The hooks on comparisons serve that, and tell when a loop goes round in vain.
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <unordered_map>
#include <utility>

#include "runtime.h"

namespace npusim {
namespace {

constexpr int REPORTED_COMPARISONS = 2;
constexpr int RECENT_BITS = 14;
constexpr uint64_t MIXER = 0x9E3779B97F4A7C15;

bool is_rehearsal = false;
int comparisons_left = 0;
Fiber* comparer = nullptr;  // null until the first core starts
uint64_t recent[1 << RECENT_BITS];

uint64_t plain(uint64_t word) { return word >> 40 == HANDLE_MARK >> 40 ? 0 : word; }

void on_comparison(uint64_t first, uint64_t second)
{
    // A loop that compares nothing new cannot end, whatever it counts.
    if (comparer) {
        const uint64_t hash = ((comparer->id * MIXER + plain(first)) * MIXER + plain(second)) * MIXER;
        comparer->new_comparisons += std::exchange(recent[hash >> (64 - RECENT_BITS)], hash) != hash;
    }
    // What the kernel compares a value with may be what it waits to see go.
    if (comparisons_left) {
        --comparisons_left;
        call("npusim.ascendc.bridge.rehearsals:compared", first, second);
    }
}

}  // namespace

void watch_comparisons(Fiber& fiber) { comparer = &fiber; }

bool fork_rehearsal()
{
    const pid_t copy = fork();
    if (copy == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        close(STDOUT_FILENO);
        close(STDERR_FILENO);
        comparisons_left = REPORTED_COMPARISONS;
        return is_rehearsal = true;
    }
    while (copy > 0 && waitpid(copy, nullptr, 0) < 0 && errno == EINTR) {
    }
    return false;
}

void keep_or_recall_reply(const char* target, std::string& reply)
{
    static auto& latest = *new std::unordered_map<const char*, std::string>;
    if (is_rehearsal && reply.empty()) {
        reply = latest[target];
    } else {
        latest[target] = reply;
    }
}

}  // namespace npusim

#define NPUSIM_COMPARISON(name, Operand)                                        \
    extern "C" void __sanitizer_cov_trace_##name(Operand first, Operand second) \
    {                                                                           \
        npusim::on_comparison(first, second);                                   \
    }
#define NPUSIM_COMPARISONS(size, Operand) \
    NPUSIM_COMPARISON(cmp##size, Operand) NPUSIM_COMPARISON(const_cmp##size, Operand)

NPUSIM_COMPARISONS(1, uint8_t)
NPUSIM_COMPARISONS(2, uint16_t)
NPUSIM_COMPARISONS(4, uint32_t)
NPUSIM_COMPARISONS(8, uint64_t)

extern "C" void __sanitizer_cov_trace_switch(uint64_t, const uint64_t*) {}
