// The socket to Python. The two sides take strict turns.
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>

#include "runtime.h"

namespace npusim {

// Initialised before a user's static objects, which may already make calls.
Batch batch __attribute__((init_priority(102)));

namespace {

int channel = -1;

void write_all(const void* data, size_t size)
{
    for (const char* next = static_cast<const char*>(data); size;) {
        const ssize_t done = ::send(channel, next, size, MSG_NOSIGNAL);
        if (done < 0 && errno != EINTR) {
            _exit(1);  // Python has gone, and has said why
        }
        next += done > 0 ? done : 0;
        size -= done > 0 ? done : 0;
    }
}

void read_all(void* data, size_t size)
{
    for (char* next = static_cast<char*>(data); size;) {
        const ssize_t done = read(channel, next, size);
        if (done == 0 || (done < 0 && errno != EINTR)) {
            _exit(1);
        }
        next += done > 0 ? done : 0;
        size -= done > 0 ? done : 0;
    }
}

}  // namespace

void connect_once()
{
    if (channel >= 0) {
        return;
    }
    const char* number = getenv("NPUSIM_CHANNEL");
    if (!number) {
        fputs("npusim: this program was built against npusim; start it with `npusim run PROGRAM`\n", stderr);
        _exit(1);
    }
    channel = atoi(number);
    unsetenv("NPUSIM_CHANNEL");
    fcntl(channel, F_SETFD, FD_CLOEXEC);
    reserve_window();
    batch.words = {window_base(), static_cast<uint64_t>(built_architecture())};
    batch.blobs = NPUSIM_PROTOCOL;
    send(Ending::Hello);
    receive();
}

void send(Ending ending)
{
    settle_write();
    const size_t word_bytes = batch.words.size() * sizeof(uint64_t);
    const uint64_t head[] = {static_cast<uint64_t>(ending), batch.forms.size(), word_bytes, batch.blobs.size()};
    std::string whole(reinterpret_cast<const char*>(head), sizeof head);
    whole += batch.forms;
    whole.append(reinterpret_cast<const char*>(batch.words.data()), word_bytes);
    whole += batch.blobs;
    write_all(whole.data(), whole.size());
    batch.forms.clear();
    batch.words.clear();
    batch.blobs.clear();
}

Message receive()
{
    uint64_t head[3];
    read_all(head, sizeof head);
    Message message = {head[0], static_cast<Order>(head[1]), std::string(head[2], '\0')};
    read_all(message.payload.data(), message.payload.size());
    return message;
}

}  // namespace npusim
