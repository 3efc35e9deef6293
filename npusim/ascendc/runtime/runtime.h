// What the parts of the runtime share. It is linked into every program, and the device images call into it.
#ifndef NPUSIM_RUNTIME_H
#define NPUSIM_RUNTIME_H

#include <ucontext.h>

#include <memory>
#include <string>
#include <vector>

#include "npusim/launch.h"

namespace npusim {

// bridge/child.py has the same numbers.
enum class Ending : uint64_t { More, Ask, Done, Hello, Rehearsed };
enum class Order : uint64_t { Resume, Start, Invoke, Load, Describe, Hash, Rehearse, Quit };
constexpr uint64_t HOST = 0;

// The upper bits of every handle, by which `stack_hash` tells handles from data.
constexpr uint64_t HANDLE_MARK = 0x4E505500ULL << 32;

struct Item {
    uint64_t tag;
    const char* name;
    uint64_t bits;
};

struct Image {
    const Entry* first;
    const Entry* last;
    char* locals;  // its __BLOCK_LOCAL__ variables
    std::string fresh_locals;
    const char* bounds;  // one of its static variables
};

namespace registers {
struct Tape;
// Inside a vector function, the scalar unit's accesses to UB go on its tape.
bool takes_access(const void* address);
void scalar_load(const void* address, size_t size);
void scalar_store(const void* address, size_t size);
void settle_store();
}  // namespace registers

// One core of the running launch, or the host.
struct Fiber {
    uint64_t id = HOST;
    ucontext_t context;
    char* stack = nullptr;
    const char* stack_top = nullptr;
    const void* caller = nullptr;  // the frame that waits for a reply
    CoreFacts facts = {};
    const Image* image = nullptr;
    std::string locals;
    // Reading an argument may itself make a call, so calls under construction form a stack.
    struct Mark {
        const char* target;
        size_t items, words;
    };
    std::vector<Mark> marks;
    std::vector<Item> items;
    std::vector<uint64_t> words;
    std::string blobs;
    std::vector<size_t> blob_words;  // where `words` holds an offset into `blobs`
    std::string reply;
    size_t read = 0;
    uint64_t quiet_blocks = 0;
    void* latest_block = nullptr;  // where it was, should its stack be overwritten
    uint64_t new_comparisons = 0;
    std::shared_ptr<registers::Tape> tape;
};

struct Message {
    uint64_t fiber;
    Order order;
    std::string payload;
};

// All that has not been sent yet.
struct Batch {
    std::string forms;
    std::vector<uint64_t> words;
    std::string blobs;
};

extern Batch batch;
extern thread_local Fiber* running;  // null on a host thread that is not in a call

Fiber& host_fiber();
void connect_once();
void send(Ending ending);
Message receive();
void exchange(Ending ending);
void watch_comparisons(Fiber& fiber);
// Whether this is the copy, which goes on. The original returns once that has ended.
bool fork_rehearsal();
// In the copy, a reply that Python leaves empty is the last one to such a call.
void keep_or_recall_reply(const char* target, std::string& reply);
void use_frames(void* const* frames, int count);

void reserve_window();
void open_window();
void close_window();
void settle_write();
uint64_t window_base();
constexpr uint64_t WINDOW_BYTES = 1ULL << 44;

void catch_faults();
[[noreturn]] void report_fault(int signal, const void* address);
bool skip_division(void* context);
void watch_value(uint64_t value);
int built_architecture();

}  // namespace npusim

#endif
