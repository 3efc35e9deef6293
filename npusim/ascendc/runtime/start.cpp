// Linked into executables only. Started alone, the program starts npusim, which starts it again as its child.
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "runtime.h"

extern "C" const char npusim_python[];

__attribute__((constructor(101))) static void start(int count, char** arguments)
{
    if (getenv("NPUSIM_CHANNEL")) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        npusim::catch_faults();
        return;
    }
    char self[4096] = {};
    const char* program = readlink("/proc/self/exe", self, sizeof self - 1) > 0 ? self : arguments[0];
    std::vector<const char*> command = {npusim_python, "-P", "-m", "npusim", "run", program, "--"};
    command.insert(command.end(), arguments + 1, arguments + count);
    command.push_back(nullptr);
    execv(npusim_python, const_cast<char**>(command.data()));
    fprintf(stderr, "npusim: cannot start %s, which this program was built with; use `npusim run PROGRAM`\n",
            npusim_python);
    _exit(1);
}
