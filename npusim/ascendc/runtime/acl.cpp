// ACL's runtime calls. Python holds the device's memory; see host/acl.py.
#include "acl/acl.h"

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <set>

#include "runtime.h"

#define NPUSIM_ACL(name) "npusim.ascendc.host.acl:" name

namespace npusim {
namespace {

constexpr size_t COPY_PIECE_BYTES = 8 << 20;
thread_local const char* recent_error = nullptr;
char some_handle;  // stands for every stream and context

// Whether the pointer was one of aclrtMallocHost's. Programs free others, which only gives an error code.
bool mark_host_memory(void* pointer, bool is_live)
{
    static std::mutex lock;
    static auto& live = *new std::set<void*>;
    const std::lock_guard held(lock);
    return is_live ? !live.insert(pointer).second : live.erase(pointer);
}

aclError refuse(const char* why, aclError code = ACL_ERROR_INVALID_PARAM)
{
    recent_error = why;
    return code;
}

bool on_device(const void* pointer)
{
    return window_base() && reinterpret_cast<uint64_t>(pointer) - window_base() < WINDOW_BYTES;
}

template <class T>
aclError give(T* place, T value)
{
    if (!place) {
        return refuse("a null pointer is given for a result");
    }
    *place = value;
    return ACL_SUCCESS;
}

aclError give_handle(void** place) { return give<void*>(place, &some_handle); }

}  // namespace
}  // namespace npusim

using npusim::call;
using npusim::give;
using npusim::give_handle;
using npusim::on_device;
using npusim::refuse;

aclError aclInit(const char*) { return ACL_SUCCESS; }
aclError aclFinalize() { return ACL_SUCCESS; }
const char* aclGetRecentErrMsg() { return std::exchange(npusim::recent_error, nullptr); }
aclError aclrtGetLastError(aclrtLastErrLevel) { return ACL_SUCCESS; }
aclError aclrtPeekAtLastError(aclrtLastErrLevel) { return ACL_SUCCESS; }
float aclFloat16ToFloat(aclFloat16 value) { return static_cast<float>(__builtin_bit_cast(_Float16, value)); }
aclFloat16 aclFloatToFloat16(float value) { return __builtin_bit_cast(aclFloat16, static_cast<_Float16>(value)); }
size_t aclDataTypeSize(aclDataType type) { return call<size_t>(NPUSIM_ACL("element_size"), static_cast<int>(type)); }

// Every device number is the one simulated chip.
aclError aclrtSetDevice(int32_t device)
{
    return device < 0 ? refuse("a device's number is not negative", ACL_ERROR_RT_INVALID_DEVICEID) : ACL_SUCCESS;
}
aclError aclrtResetDevice(int32_t) { return ACL_SUCCESS; }
aclError aclrtResetDeviceForce(int32_t) { return ACL_SUCCESS; }
aclError aclrtGetDevice(int32_t* device) { return give(device, 0); }
aclError aclrtGetDeviceCount(uint32_t* count) { return give(count, 1U); }
aclError aclrtGetRunMode(aclrtRunMode* mode) { return give(mode, ACL_HOST); }
aclError aclrtSynchronizeDevice() { return ACL_SUCCESS; }
aclError aclrtSynchronizeDeviceWithTimeout(int32_t) { return ACL_SUCCESS; }
aclError aclrtGetHardwareSyncAddr(void** address) { return give_handle(address); }

aclError aclrtGetDeviceInfo(uint32_t, aclrtDevAttr attribute, int64_t* value)
{
    return give(value, call<int64_t>(NPUSIM_ACL("device_attribute"), static_cast<int>(attribute)));
}

aclError aclGetDeviceCapability(uint32_t device, aclDeviceInfo what, int64_t* value)
{
    const aclrtDevAttr cores = what ? ACL_DEV_ATTR_VECTOR_CORE_NUM : ACL_DEV_ATTR_AICORE_CORE_NUM;
    return aclrtGetDeviceInfo(device, what == ACL_DEVICE_INFO_L2_SIZE ? ACL_DEV_ATTR_L2_CACHE_SIZE : cores, value);
}

aclError aclrtGetResInCurrentThread(aclrtDevResLimitType what, uint32_t* value)
{
    int64_t cores = 0;
    aclrtGetDeviceInfo(0, what ? ACL_DEV_ATTR_VECTOR_CORE_NUM : ACL_DEV_ATTR_CUBE_CORE_NUM, &cores);
    return give(value, static_cast<uint32_t>(cores));
}

aclError aclrtGetDeviceResLimit(int32_t, aclrtDevResLimitType what, uint32_t* value)
{
    return aclrtGetResInCurrentThread(what, value);
}

const char* aclrtGetSocName()
{
    static const std::string name = call<std::string>(NPUSIM_ACL("soc_name"));
    return name.c_str();
}

int32_t rtGetC2cCtrlAddr(uint64_t* address, uint32_t* length)
{
    return give(address, reinterpret_cast<uint64_t>(&npusim::some_handle)) | give(length, 1U);
}

aclError aclrtCreateContext(aclrtContext* context, int32_t) { return give_handle(context); }
aclError aclrtDestroyContext(aclrtContext) { return ACL_SUCCESS; }
aclError aclrtSetCurrentContext(aclrtContext) { return ACL_SUCCESS; }
aclError aclrtGetCurrentContext(aclrtContext* context) { return give_handle(context); }
aclError aclrtCreateStream(aclrtStream* stream) { return give_handle(stream); }
aclError aclrtCreateStreamWithConfig(aclrtStream* stream, uint32_t, uint32_t) { return give_handle(stream); }
aclError aclrtDestroyStream(aclrtStream) { return ACL_SUCCESS; }
aclError aclrtDestroyStreamForce(aclrtStream) { return ACL_SUCCESS; }
aclError aclrtSynchronizeStream(aclrtStream) { return ACL_SUCCESS; }
aclError aclrtSynchronizeStreamWithTimeout(aclrtStream, int32_t) { return ACL_SUCCESS; }

aclError aclrtCreateEvent(aclrtEvent* event) { return give<void*>(event, new double(0)); }
aclError aclrtCreateEventWithFlag(aclrtEvent* event, uint32_t) { return aclrtCreateEvent(event); }
aclError aclrtCreateEventExWithFlag(aclrtEvent* event, uint32_t) { return aclrtCreateEvent(event); }
aclError aclrtResetEvent(aclrtEvent, aclrtStream) { return ACL_SUCCESS; }
aclError aclrtSynchronizeEvent(aclrtEvent) { return ACL_SUCCESS; }
aclError aclrtStreamWaitEvent(aclrtStream, aclrtEvent) { return ACL_SUCCESS; }

aclError aclrtDestroyEvent(aclrtEvent event)
{
    delete static_cast<double*>(event);
    return ACL_SUCCESS;
}

aclError aclrtRecordEvent(aclrtEvent event, aclrtStream)
{
    return give(static_cast<double*>(event), call<double>(NPUSIM_ACL("clock")));
}

aclError aclrtEventElapsedTime(float* milliseconds, aclrtEvent start, aclrtEvent end)
{
    return give(milliseconds, static_cast<float>((*static_cast<double*>(end) - *static_cast<double*>(start)) / 1000));
}

aclError aclrtMalloc(void** pointer, size_t size, aclrtMemMallocPolicy)
{
    if (!pointer || !size) {
        return refuse("aclrtMalloc needs a place for its result and a size above 0");
    }
    *pointer = call<void*>(NPUSIM_ACL("allocate"), size);
    return *pointer ? ACL_SUCCESS : refuse("the chip has too little GM left", ACL_ERROR_RT_MEMORY_ALLOCATION);
}

aclError aclrtMallocAlign32(void** pointer, size_t size, aclrtMemMallocPolicy policy)
{
    return aclrtMalloc(pointer, size, policy);
}

aclError aclrtFree(void* pointer)
{
    if (!on_device(pointer)) {
        return refuse("aclrtFree is given a pointer that is not from aclrtMalloc");
    }
    return call<bool>(NPUSIM_ACL("free"), uint64_t(pointer))
               ? ACL_SUCCESS
               : refuse("aclrtFree is given memory that was freed before, or not its start");
}

aclError aclrtMallocHost(void** pointer, size_t size)
{
    if (!pointer || !size) {
        return refuse("aclrtMallocHost needs a place for its result and a size above 0");
    }
    if (posix_memalign(pointer, 64, size)) {
        return refuse("the host has too little memory left", ACL_ERROR_RT_MEMORY_ALLOCATION);
    }
    std::memset(*pointer, 0, size);
    npusim::mark_host_memory(*pointer, true);
    return ACL_SUCCESS;
}

aclError aclrtFreeHost(void* pointer)
{
    if (!npusim::mark_host_memory(pointer, false)) {
        return refuse("aclrtFreeHost is given a pointer that is not from aclrtMallocHost");
    }
    free(pointer);
    return ACL_SUCCESS;
}

aclError aclrtGetMemInfo(aclrtMemAttr, size_t* free, size_t* total)
{
    call(NPUSIM_ACL("free_bytes"), npusim::out(*free), npusim::out(*total));
    return ACL_SUCCESS;
}

// The pointers tell the direction, as they do on a card.
aclError aclrtMemcpy(void* to, size_t room, const void* from, size_t count, aclrtMemcpyKind)
{
    if (!count) {
        return ACL_SUCCESS;
    }
    if (!to || !from || count > room) {
        return refuse("aclrtMemcpy is given a null pointer, or a count above destMax");
    }
    if (on_device(to) && on_device(from)) {
        call(NPUSIM_ACL("copy"), uint64_t(to), uint64_t(from), count);
    } else if (on_device(to) || on_device(from)) {
        call(NPUSIM_ACL("check"), uint64_t(on_device(to) ? to : from), count);
        for (size_t done = 0; done < count; done += npusim::COPY_PIECE_BYTES) {
            const size_t piece = std::min(count - done, npusim::COPY_PIECE_BYTES);
            if (on_device(to)) {
                const std::string bytes(static_cast<const char*>(from) + done, piece);
                call(NPUSIM_ACL("store"), uint64_t(to) + done, npusim::Bytes{bytes.data(), piece});
            } else {
                call<std::string>(NPUSIM_ACL("load"), uint64_t(from) + done, piece)
                    .copy(static_cast<char*>(to) + done, piece);
            }
        }
    } else {
        std::memmove(to, from, count);
    }
    return ACL_SUCCESS;
}

aclError aclrtMemcpyAsync(void* to, size_t room, const void* from, size_t count, aclrtMemcpyKind kind, aclrtStream)
{
    return aclrtMemcpy(to, room, from, count, kind);
}

aclError aclrtMemcpy2dAsync(void* to, size_t toPitch, const void* from, size_t fromPitch, size_t width, size_t height,
                            aclrtMemcpyKind kind, aclrtStream)
{
    return aclrtMemcpy2d(to, toPitch, from, fromPitch, width, height, kind);
}

aclError aclrtMemcpy2d(void* to, size_t toPitch, const void* from, size_t fromPitch, size_t width, size_t height,
                       aclrtMemcpyKind kind)
{
    aclError status = ACL_SUCCESS;
    for (size_t row = 0; row < height && !status; ++row) {
        status = aclrtMemcpy(static_cast<char*>(to) + row * toPitch, toPitch,
                             static_cast<const char*>(from) + row * fromPitch, width, kind);
    }
    return status;
}

aclError aclrtMemset(void* to, size_t room, int32_t value, size_t count)
{
    if (!to || count > room) {
        return refuse("aclrtMemset is given a null pointer, or a count above maxCount");
    }
    if (on_device(to)) {
        call(NPUSIM_ACL("fill"), uint64_t(to), value, count);
    } else {
        std::memset(to, value, count);
    }
    return ACL_SUCCESS;
}

aclError aclrtMemsetAsync(void* to, size_t room, int32_t value, size_t count, aclrtStream)
{
    return aclrtMemset(to, room, value, count);
}
