// Each core is a fiber. Python says which one goes on, so that they take turns as its greenlets do.
#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <deque>
#include <map>
#include <memory>

#include "runtime.h"

namespace npusim {

namespace {

uint64_t quiet_limit = UINT64_MAX;  // how many basic blocks a core may run without a call

constexpr uint64_t REHEARSED_BLOCKS = 1 << 20;  // the same in a rehearsal, whose values may make a loop endless
constexpr size_t STACK_BYTES = 8 << 20;
constexpr size_t GUARD_BYTES = 1 << 20;

struct State {
    Fiber host;
    std::map<uint64_t, std::unique_ptr<Fiber>> cores;
    std::vector<char*> spare_stacks;
    std::deque<Image> images;
    std::vector<uint64_t> ended;  // their stacks are in use until the next fiber runs
};

State& state()
{
    static State& only = *new State;
    return only;
}

// The start of the payload of Start and Invoke; the arguments follow.
struct Opening {
    uint64_t image_or_parent;
    uint64_t entry_or_function;
    CoreFacts facts;
    uint64_t quiet_limit;
};

void drop(uint64_t id)
{
    const auto found = state().cores.find(id);
    state().spare_stacks.push_back(found->second->stack);
    state().cores.erase(found);
}

char* new_stack()
{
    if (!state().spare_stacks.empty()) {
        char* stack = state().spare_stacks.back();
        state().spare_stacks.pop_back();
        return stack;
    }
    constexpr int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK;
    char* guard = static_cast<char*>(mmap(nullptr, GUARD_BYTES + STACK_BYTES, PROT_NONE, flags, -1, 0));
    mprotect(guard + GUARD_BYTES, STACK_BYTES, PROT_READ | PROT_WRITE);
    return guard + GUARD_BYTES;
}

Opening opening_of(const std::string& payload)
{
    Opening opening;
    std::memcpy(&opening, payload.data(), sizeof opening);
    return opening;
}

void run_kernel()
{
    const Opening opening = opening_of(running->reply);
    const size_t size = running->reply.size() - sizeof opening;
    char* arguments = static_cast<char*>(__builtin_alloca_with_align(size + 1, 8 * ARGUMENT_ALIGNMENT));
    std::memcpy(arguments, running->reply.data() + sizeof opening, size);
    running->stack_top = static_cast<char*>(__builtin_frame_address(0));
    running->image->first[opening.entry_or_function].run(arguments);
    leave_core();
}

void run_callback()
{
    running->read = sizeof(Opening);
    running->stack_top = static_cast<char*>(__builtin_frame_address(0));
    reinterpret_cast<void (*)()>(opening_of(running->reply).entry_or_function)();
    leave_core();
}

Fiber& start(const Message& message)
{
    if (state().cores.empty()) {
        open_window();
        catch_faults();
    }
    const Opening opening = opening_of(message.payload);
    auto fiber = std::make_unique<Fiber>();
    fiber->id = message.fiber;
    fiber->facts = opening.facts;
    quiet_limit = opening.quiet_limit;
    if (message.order == Order::Start) {
        fiber->image = &state().images[opening.image_or_parent];
        fiber->locals = fiber->image->fresh_locals;
    } else if (const auto parent = state().cores.find(opening.image_or_parent); parent != state().cores.end()) {
        fiber->image = parent->second->image;
        fiber->locals = parent->second->locals;
    }
    fiber->stack = new_stack();
    getcontext(&fiber->context);
    fiber->context.uc_stack.ss_sp = fiber->stack;
    fiber->context.uc_stack.ss_size = STACK_BYTES;
    fiber->context.uc_link = nullptr;
    makecontext(&fiber->context, message.order == Order::Start ? run_kernel : run_callback, 0);
    return *(state().cores[message.fiber] = std::move(fiber));
}

// Tells Python the identities of the kernels in an image, or why it cannot be loaded.
void load(const std::string& path)
{
    std::vector<std::string> identities;
    const char* problem = nullptr;
    if (void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
        const auto bounds = static_cast<char* const*>(dlsym(library, "npusim_bounds"));
        const Image image = {reinterpret_cast<Entry*>(bounds[0]), reinterpret_cast<Entry*>(bounds[1]), bounds[2],
                             std::string(bounds[2], bounds[3]), reinterpret_cast<const char*>(bounds)};
        for (const Entry* entry = image.first; entry < image.last; ++entry) {
            identities.push_back(entry->identity->name());
        }
        state().images.push_back(image);
    } else {
        problem = dlerror();
    }
    call("npusim.ascendc.bridge.images:loaded", identities, problem);
}

void keep_locals(Fiber& fiber)
{
    if (fiber.image) {
        std::memcpy(fiber.locals.data(), fiber.image->locals, fiber.locals.size());
    }
}

// Stands for the variables of a core that waits for a reply.
uint64_t stack_hash(const Fiber& fiber)
{
    uint64_t hash = std::hash<std::string>()(fiber.locals);
    const auto bottom = static_cast<const uint64_t*>(fiber.caller);
    for (auto word = bottom; word < reinterpret_cast<const uint64_t*>(fiber.stack_top); ++word) {
        hash = (hash ^ (*word >> 40 == HANDLE_MARK >> 40 ? 0 : *word)) * 0x100000001B3 + (hash >> 29);
    }
    return hash;
}

// Stands for what the images keep from launch to launch.
uint64_t statics_hash()
{
    uint64_t hash = 0;
    const auto add_module = [](dl_phdr_info* info, size_t, void* sum) {
        for (const auto* part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum; ++part) {
            const char* start = reinterpret_cast<const char*>(info->dlpi_addr + part->p_vaddr);
            const char* end = start + part->p_memsz;
            for (const Image& image : state().images) {
                if (part->p_type == PT_LOAD && start <= image.bounds && image.bounds < end) {
                    std::copy(image.fresh_locals.begin(), image.fresh_locals.end(), image.locals);
                    *static_cast<uint64_t*>(sum) += std::hash<std::string_view>()({start, part->p_memsz});
                }
            }
        }
        return 0;
    };
    dl_iterate_phdr(add_module, &hash);
    return hash;
}

// Carries out an order that lets no fiber go on, and tells whether it was one.
bool serve(Message& message)
{
    switch (message.order) {
        case Order::Load:
            load(message.payload);
            break;
        case Order::Describe: {
            const Opening wanted = opening_of(message.payload);
            state().images[wanted.image_or_parent].first[wanted.entry_or_function].describe();
            break;
        }
        case Order::Hash:
            if (message.fiber == HOST) {
                batch.words = {statics_hash()};
            } else {
                const Fiber& fiber = *state().cores.at(message.fiber);
                batch.words = {stack_hash(fiber), fiber.new_comparisons};
            }
            break;
        case Order::Rehearse:
            if (fork_rehearsal()) {
                message.order = Order::Resume;
                quiet_limit = REHEARSED_BLOCKS;
                return false;
            }
            break;
        case Order::Quit:
            _exit(0);
        default:
            return false;
    }
    send(message.order == Order::Rehearse ? Ending::Rehearsed : Ending::Done);
    return true;
}

void switch_to(Fiber& next)
{
    Fiber& previous = *running;
    running = &next;
    watch_comparisons(next);
    if (next.image) {
        std::memcpy(next.image->locals, next.locals.data(), next.locals.size());
    }
    swapcontext(&previous.context, &next.context);
}

}  // namespace

Fiber& host_fiber() { return state().host; }

const CoreFacts& this_core()
{
    static const CoreFacts on_host = {0, 1, 0, 1};
    return running && running->id != HOST ? running->facts : on_host;
}

void exchange(Ending ending)
{
    Fiber& self = *running;
    for (const uint64_t id : std::exchange(state().ended, {})) {
        drop(id);
    }
    if (ending == Ending::Done) {
        state().ended.push_back(self.id);
    }
    send(ending);
    Message message = receive();
    keep_locals(self);
    while (serve(message)) {
        message = receive();
    }
    Fiber& next = message.order != Order::Resume ? start(message)
                  : message.fiber == HOST        ? state().host
                                                 : *state().cores.at(message.fiber);
    next.reply = std::move(message.payload);
    next.read = 0;
    if (&next != &self) {
        switch_to(next);
    }
    if (self.id == HOST && !state().cores.empty()) {
        // After a deadlock some cores never end. They are dropped without unwinding.
        while (!state().cores.empty()) {
            drop(state().cores.begin()->first);
        }
        state().ended.clear();
        close_window();
    }
}

void leave_core()
{
    exchange(Ending::Done);
    __builtin_unreachable();
}

}  // namespace npusim

// Called in every basic block of device code, so that a loop with no call in it cannot run for ever.
extern "C" void __sanitizer_cov_trace_pc()
{
    npusim::Fiber* fiber = npusim::running;
    fiber->latest_block = __builtin_return_address(0);
    if (++fiber->quiet_blocks > npusim::quiet_limit) {
        npusim::call("npusim.ascendc.bridge.faults:runaway");
        npusim::leave_core();
    }
}
