// The C library's header defines `assert` anew each time it is included. A kernel's takes a format too.
#include_next <assert.h>

#ifdef NPUSIM_ARCH
#undef assert
#if defined(NDEBUG)
#define assert(...) ((void)0)
#elif defined(NPUSIM_HOST_PASS)
#define assert(condition, ...) ((condition) ? (void)0 : __assert_fail(#condition, __FILE__, __LINE__, __func__))
#else
#define assert(condition, ...) ((condition) ? (void)0 : npusim::fail(#condition, ##__VA_ARGS__))
#endif
#endif
