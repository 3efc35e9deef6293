// Device pointers lie in a window that holds no data. Device code is compiled with ThreadSanitizer's hooks, and
// these ask Python for the bytes just before a load, and send them just after a store.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>

#include "runtime.h"

namespace npusim {
namespace {

constexpr int WINDOW_FLAGS = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
constexpr uint64_t WISHED_BASE = 1ULL << 45;
constexpr uint64_t BASE_ALIGNMENT = 1ULL << 32;  // so that the low half of an on-chip pointer is its address

uint64_t base = 0;
uint64_t extent = 0;

struct {
    const void* address;
    size_t size;
    size_t blob;
} pending_write;

bool inside(const void* address) { return reinterpret_cast<uint64_t>(address) - base < extent; }

void before_read(const void* address, size_t size)
{
    if (registers::takes_access(address)) {
        return registers::scalar_load(address, size);
    }
    const std::string bytes = call<std::string>("npusim.ascendc.bridge.pointers:read", uint64_t(address), size);
    std::memcpy(const_cast<void*>(address), bytes.data(), size);
}

void before_write(const void* address, size_t size)
{
    if (registers::takes_access(address)) {
        return registers::scalar_store(address, size);
    }
    call("npusim.ascendc.bridge.pointers:write", uint64_t(address), Bytes{address, size});
    pending_write = {address, size, batch.blobs.size() - size};
}

void* copy(void* to, const void* from, size_t size)
{
    if (size && inside(from)) {
        before_read(from, size);
    }
    if (size && inside(to)) {
        before_write(to, size);
    }
    return std::memmove(to, from, size);
}

}  // namespace

void reserve_window()
{
    void* start =
        mmap(reinterpret_cast<void*>(WISHED_BASE), WINDOW_BYTES + BASE_ALIGNMENT, PROT_NONE, WINDOW_FLAGS, -1, 0);
    if (start == MAP_FAILED) {
        perror("npusim: cannot reserve 16 TiB of addresses for device pointers (is `ulimit -v` set?)");
        _exit(1);
    }
    base = (reinterpret_cast<uint64_t>(start) + BASE_ALIGNMENT - 1) & ~(BASE_ALIGNMENT - 1);
    extent = WINDOW_BYTES;
}

uint64_t window_base() { return base; }
uint64_t on_chip_base() { return base; }

void open_window() { mprotect(reinterpret_cast<void*>(base), extent, PROT_READ | PROT_WRITE); }

void close_window() { mmap(reinterpret_cast<void*>(base), extent, PROT_NONE, WINDOW_FLAGS | MAP_FIXED, -1, 0); }

void settle_write()
{
    registers::settle_store();
    if (pending_write.size) {
        std::memcpy(&batch.blobs[pending_write.blob], pending_write.address, pending_write.size);
        pending_write.size = 0;
    }
}

}  // namespace npusim

#define NPUSIM_HOOK(name, action, size)       \
    extern "C" void name(const void* address) \
    {                                         \
        if (npusim::inside(address)) {        \
            npusim::action(address, size);    \
        }                                     \
    }
#define NPUSIM_HOOKS(size)                                      \
    NPUSIM_HOOK(__tsan_read##size, before_read, size)           \
    NPUSIM_HOOK(__tsan_unaligned_read##size, before_read, size) \
    NPUSIM_HOOK(__tsan_write##size, before_write, size)         \
    NPUSIM_HOOK(__tsan_unaligned_write##size, before_write, size)

NPUSIM_HOOKS(1)
NPUSIM_HOOKS(2)
NPUSIM_HOOKS(4)
NPUSIM_HOOKS(8)
NPUSIM_HOOKS(16)

extern "C" {

void* __tsan_memcpy(void* to, const void* from, size_t size) { return npusim::copy(to, from, size); }
void* __tsan_memmove(void* to, const void* from, size_t size) { return npusim::copy(to, from, size); }

void* __tsan_memset(void* to, int value, size_t size)
{
    if (size && npusim::inside(to)) {
        npusim::before_write(to, size);
    }
    return std::memset(to, value, size);
}

void __tsan_init() {}
void __tsan_vptr_update(void**, void*) {}
void __tsan_vptr_read(void**) {}
}
