// A crash becomes a last call, so that Python can name its line.
#include <execinfo.h>
#include <signal.h>
#include <unistd.h>

#include <cstdio>

#include "runtime.h"

namespace npusim {
namespace {

constexpr size_t HANDLER_STACK_BYTES = 1 << 20;

void on_signal(int signal, siginfo_t* info, void* context)
{
    if (signal == SIGFPE && skip_division(context)) {
        return;
    }
#ifdef __x86_64__
    // After a call through a null pointer there is no code to unwind from, so go back to that call.
    if (greg_t* saved = static_cast<ucontext_t*>(context)->uc_mcontext.gregs; !saved[REG_RIP]) {
        saved[REG_RIP] = *reinterpret_cast<greg_t*>(saved[REG_RSP]) - 1;
        saved[REG_RSP] += sizeof(greg_t);
    }
#endif
    // The first two are this function and the kernel's trampoline. The third is the fault itself, not a return address.
    void* frames[64];
    const int count = backtrace(frames, std::size(frames));
    if (running && running->id != HOST) {
        use_frames(&running->latest_block, 1);
        call("npusim.ascendc.bridge.faults:note_latest_line");
    }
    frames[2] = static_cast<char*>(frames[2]) + 1;
    use_frames(frames + 2, count - 2);
    // The processor gives no address for a pointer that is too large to be one.
    report_fault(signal, info->si_code == SI_KERNEL ? reinterpret_cast<void*>(UINT64_MAX) : info->si_addr);
}

}  // namespace

void report_fault(int signal, const void* address)
{
    const bool on_core = running && running->id != HOST;
    if (!on_core) {
        fflush(nullptr);
    }
    const char* at = static_cast<const char*>(address);
    const bool overflow = on_core && at < running->stack && running->stack - at < (1 << 20);
    call("npusim.ascendc.bridge.faults:crash", signal, uint64_t(address), overflow);
    if (on_core) {
        leave_core();  // C++ runs ahead, so Python may run other cores before it gets to this call
    }
    _exit(1);
}

void catch_faults()
{
    static thread_local bool done = false;
    if (std::exchange(done, true)) {
        return;
    }
    const stack_t stack = {new char[HANDLER_STACK_BYTES], 0, HANDLER_STACK_BYTES};
    sigaltstack(&stack, nullptr);
    void* warm[1];
    backtrace(warm, 1);  // its first use loads a library
    struct sigaction action = {};
    action.sa_sigaction = on_signal;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
    for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT}) {
        sigaction(signal, &action, nullptr);
    }
}

}  // namespace npusim

extern "C" {

// Device images are linked with these in place of the C library's.
void __wrap_exit(int) { npusim::report_fault(0, nullptr); }
}
