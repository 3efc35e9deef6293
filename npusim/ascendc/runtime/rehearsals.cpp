// A copy of this process shows Python what a core would do with another value. bridge/rehearsals.py says why.
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <unordered_map>

#include "runtime.h"

namespace npusim {
namespace {

constexpr int REPORTED_COMPARISONS = 2;

bool is_rehearsal = false;
int comparisons_left = 0;

// What the kernel compares a value with may be what it waits to see go.
void on_comparison(uint64_t first, uint64_t second)
{
    if (comparisons_left) {
        --comparisons_left;
        call("npusim.ascendc.bridge.rehearsals:compared", first, second);
    }
}

}  // namespace

bool fork_rehearsal()
{
    const pid_t copy = fork();
    if (copy == 0) {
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
