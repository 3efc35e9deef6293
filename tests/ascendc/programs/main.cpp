// Its first argument says what it does.
#include <cstdio>
#include <string>

#include "acl/acl.h"
#include "aclrtlaunch_scale.h"

int main(int, char** arguments)
{
    const std::string mode = arguments[1];
    float values[8] = {1, 2, 3, 4, 5, 6, 7, 8};
    void *x, *y;
    aclrtStream stream;
    aclInit(nullptr);
    aclrtSetDevice(0);
    aclrtCreateStream(&stream);
    aclrtMalloc(&x, sizeof values, ACL_MEM_MALLOC_HUGE_FIRST);
    aclrtMalloc(&y, sizeof values, ACL_MEM_MALLOC_HUGE_FIRST);
    if (mode != "unwritten") {
        aclrtMemcpy(x, sizeof values, values, sizeof values, ACL_MEMCPY_HOST_TO_DEVICE);
    }
    if (mode == "freed") {
        aclrtFree(y);
    }
    ACLRT_LAUNCH_KERNEL(scale)(1, stream, x, y, 2.5f, mode == "padding" ? 16 : mode == "beyond" ? 24 : 8);
    aclrtSynchronizeStream(stream);
    if (mode == "peek") {
        return *static_cast<float*>(y);  // @peek
    }
    if (mode != "freed") {
        aclrtMemcpy(values, sizeof values, y, sizeof values, ACL_MEMCPY_DEVICE_TO_HOST);
    }
    std::printf("%s gives %g\n", arguments[1], values[7]);
    return mode == "fail" || aclrtFreeHost(values) == ACL_SUCCESS ? 7 : 0;
}
