// The bounds-checked functions that host code uses.
#ifndef NPUSIM_SECUREC_H
#define NPUSIM_SECUREC_H

#include <algorithm>
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <string>

using errno_t = int;
#define EOK 0

inline errno_t memcpy_s(void* to, size_t room, const void* from, size_t count)
{
    return !to || !from ? EINVAL : count > room ? ERANGE : (std::memmove(to, from, count), EOK);
}
inline errno_t memmove_s(void* to, size_t room, const void* from, size_t count)
{
    return memcpy_s(to, room, from, count);
}
inline errno_t memset_s(void* to, size_t room, int value, size_t count)
{
    return !to ? EINVAL : (std::memset(to, value, std::min(room, count)), count > room ? ERANGE : EOK);
}
inline errno_t strncpy_s(char* to, size_t room, const char* from, size_t count)
{
    const std::string text(from, strnlen(from, count));
    return memcpy_s(to, room, text.c_str(), text.size() + 1);
}
inline errno_t strcpy_s(char* to, size_t room, const char* from) { return strncpy_s(to, room, from, room); }
inline int vsnprintf_s(char* to, size_t room, size_t count, const char* format, va_list values)
{
    const size_t limit = count < room ? count + 1 : room;
    const int length = vsnprintf(to, limit, format, values);
    return size_t(length) < limit ? length : -1;
}
inline int snprintf_s(char* to, size_t room, size_t count, const char* format, ...)
{
    va_list values;
    va_start(values, format);
    const int length = vsnprintf_s(to, room, count, format, values);
    va_end(values);
    return length;
}
#define sprintf_s(to, room, ...) snprintf_s(to, room, room, __VA_ARGS__)

#endif
