// Turns calls into records. All that repeats from call to call, with the stack, is sent once, as a form.
#include <execinfo.h>
#include <link.h>

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "runtime.h"

namespace npusim {

thread_local Fiber* running = nullptr;

namespace {

constexpr size_t BATCH_WORDS = 4096;
constexpr size_t BATCH_BLOB_BYTES = 1 << 20;
constexpr int MOST_FRAMES = 96;

std::recursive_mutex host_lock;
int host_depth = 0;
uint64_t handles = 0;
void* const* given_frames = nullptr;
int given_count = 0;

void append_word(std::string& to, uint64_t word) { to.append(reinterpret_cast<const char*>(&word), sizeof word); }

void append_text(std::string& to, const char* text)
{
    to += text ? text : "";
    to += '\0';
}

// The file that holds some code, and the code's address in that file.
struct Module {
    uint64_t address;
    const char* file;
};

Module module_of(const void* code)
{
    Module found = {reinterpret_cast<uint64_t>(code), nullptr};
    dl_iterate_phdr(
        [](dl_phdr_info* info, size_t, void* data) {
            Module& wanted = *static_cast<Module*>(data);
            for (int at = 0; at < info->dlpi_phnum; ++at) {
                const auto& part = info->dlpi_phdr[at];
                if (part.p_type == PT_LOAD && wanted.address - info->dlpi_addr - part.p_vaddr < part.p_memsz) {
                    wanted = {wanted.address - info->dlpi_addr, info->dlpi_name};
                    return 1;
                }
            }
            return 0;
        },
        &found);
    return found;
}

// Device code keeps its frame pointers. Host code may not, and its calls are few.
int walk(const Fiber& fiber, void** frames)
{
    if (given_frames) {
        const int count = std::min(given_count, MOST_FRAMES);
        std::copy_n(std::exchange(given_frames, nullptr), count, frames);
        return count;
    }
    if (fiber.id == HOST) {
        return backtrace(frames, MOST_FRAMES);
    }
    int count = 0;
    auto frame = static_cast<void* const*>(__builtin_frame_address(0));
    const auto inside = [&](const void* at) { return at >= fiber.stack && at < fiber.stack_top; };
    for (; count < MOST_FRAMES && inside(frame); frame = static_cast<void* const*>(frame[0])) {
        frames[count++] = frame[1];
    }
    return count;
}

void define_form(const Fiber& fiber, const Fiber::Mark& mark, bool replies, void* const* frames, int depth)
{
    std::string& text = batch.forms;
    append_text(text, mark.target);
    append_word(text, replies);
    append_word(text, fiber.items.size() - mark.items);
    for (size_t at = mark.items; at < fiber.items.size(); ++at) {
        append_word(text, fiber.items[at].tag);
        append_word(text, fiber.items[at].bits);
        append_text(text, fiber.items[at].name);
    }
    append_word(text, depth);
    for (int at = 0; at < depth; ++at) {
        const Module module = module_of(static_cast<char*>(frames[at]) - 1);  // inside the call, not after it
        append_word(text, module.address);
        append_text(text, module.file ? module.file : "?");
    }
}

struct Form {
    uint64_t number;
    std::pair<const std::string, Form>* next;  // what followed it last time; in a loop, this saves hashing the key
};

uint64_t form_of(const Fiber& fiber, const Fiber::Mark& mark, bool replies)
{
    static auto& known = *new std::unordered_map<std::string, Form>;  // outlives a user's static objects
    static auto& key = *new std::string;
    static Form start, *last = &start;
    void* frames[MOST_FRAMES];
    const int depth = walk(fiber, frames);
    key.clear();
    append_word(key, reinterpret_cast<uint64_t>(mark.target));
    append_word(key, depth);
    key.append(reinterpret_cast<const char*>(frames), depth * sizeof(void*));
    key.append(reinterpret_cast<const char*>(fiber.items.data() + mark.items),
               (fiber.items.size() - mark.items) * sizeof(Item));
    if (!last->next || last->next->first != key) {
        const auto [place, is_new] = known.try_emplace(key, Form{known.size(), nullptr});
        if (is_new) {
            define_form(fiber, mark, replies, frames, depth);
        }
        last->next = &*place;
    }
    last = &last->next->second;
    return last->number;
}

}  // namespace

void use_frames(void* const* frames, int count)
{
    given_frames = frames;
    given_count = count;
}

void begin_call(const char* target)
{
    if (!running || running->id == HOST) {
        host_lock.lock();
        ++host_depth;
        running = &host_fiber();
        connect_once();
    }
    if (batch.words.size() >= BATCH_WORDS || batch.blobs.size() >= BATCH_BLOB_BYTES) {
        exchange(Ending::More);
    }
    settle_write();
    running->marks.push_back({target, running->items.size(), running->words.size()});
    running->quiet_blocks = 0;
}

void put_item(Tag tag, const char* name, uint64_t bits)
{
    watch_value(bits);
    running->items.push_back({static_cast<uint64_t>(tag), name, bits});
}

void put_word(Tag tag, uint64_t word, const char* name)
{
    watch_value(word);
    put_item(tag, name);
    running->words.push_back(word);
}

void put_tensor(uint64_t handle, int64_t offset, const char* dtype, uint64_t kind_if_empty)
{
    put_item(Tag::Tensor, dtype, handle ? 0 : kind_if_empty);
    running->words.push_back(handle);
    running->words.push_back(offset);
}

void put_blob(Tag tag, const void* data, size_t size)
{
    Fiber& fiber = *running;
    fiber.blob_words.push_back(fiber.words.size());
    put_word(tag, fiber.blobs.size());
    fiber.words.push_back(size);
    fiber.blobs.append(static_cast<const char*>(data), size);
}

uint64_t put_keep(bool changes_first)
{
    const uint64_t handle = HANDLE_MARK | (++handles & 0xFFFFFFFFFF);
    put_item(Tag::Keep, nullptr, changes_first);
    running->words.push_back(handle);
    return handle;
}

// Inlined into a hook, it would take the kernel's own frame for the caller's.
__attribute__((noinline)) void end_call(bool await_reply)
{
    Fiber& fiber = *running;
    const Fiber::Mark mark = fiber.marks.back();
    fiber.marks.pop_back();
    size_t kept = fiber.blobs.size();
    for (; !fiber.blob_words.empty() && fiber.blob_words.back() >= mark.words; fiber.blob_words.pop_back()) {
        uint64_t* place = &fiber.words[fiber.blob_words.back()];
        kept = place[0];
        place[0] = batch.blobs.size();
        batch.blobs.append(fiber.blobs, kept, place[1]);
    }
    fiber.blobs.resize(kept);
    batch.words.push_back(form_of(fiber, mark, await_reply));
    batch.words.insert(batch.words.end(), fiber.words.begin() + mark.words, fiber.words.end());
    fiber.items.resize(mark.items);
    fiber.words.resize(mark.words);
    if (await_reply || fiber.id == HOST) {
        fiber.caller = *static_cast<void* const*>(__builtin_frame_address(0));
        exchange(Ending::Ask);
        if (fiber.id != HOST) {
            keep_or_recall_reply(mark.target, fiber.reply);
        }
    }
}

Value next_value()
{
    uint64_t pair[2] = {};
    if (running->read + sizeof pair <= running->reply.size()) {
        std::memcpy(pair, running->reply.data() + running->read, sizeof pair);
        running->read += sizeof pair;
    }
    Value value = {pair[0] != 0, pair[0] == 2, static_cast<int64_t>(pair[1]), 0};
    std::memcpy(&value.number, &pair[1], sizeof value.number);
    return value;
}

std::string next_text()
{
    const size_t size = static_cast<size_t>(next_value().integer);
    running->read += size;
    return running->reply.substr(running->read - size, size);
}

void close_call()
{
    if (running->id == HOST) {
        if (--host_depth == 0) {
            running = nullptr;
        }
        host_lock.unlock();
    }
}

void uses_cube() {}
void uses_vector() {}

}  // namespace npusim
