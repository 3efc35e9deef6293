// The program behind a kernel that Python has loaded. It only waits to be told which cores to run.
#include "runtime.h"

int main()
{
    npusim::catch_faults();
    for (;;) {
        npusim::call("npusim.ascendc.bridge.server:ready");
    }
}
