// A struct that is copied into the tiling data tells its fields.
#ifndef NPUSIM_OP_SECURE_H
#define NPUSIM_OP_SECURE_H

#include <securec.h>

template <class T, std::enable_if_t<std::is_class_v<T>, int> = 0>
errno_t memcpy_s(void* to, size_t room, const T* from, size_t count)
{
    npusim::op::note_struct<T>(to);
    return memcpy_s(to, room, static_cast<const void*>(from), count);
}

#endif
