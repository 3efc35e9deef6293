#include <iostream>

#include "aclrtlaunch_note.h"

void LaunchAsDeclared(void* out, void* workspace, int64_t added);

int main()
{
    int64_t *out, noted[2], added = 1;
    void* workspace;
    aclrtMalloc((void**)&out, sizeof noted, ACL_MEM_MALLOC_HUGE_FIRST);
    aclrtMalloc(&workspace, 17 << 20, ACL_MEM_MALLOC_HUGE_FIRST);
    ACLRT_LAUNCH_KERNEL(note)(1, nullptr, out, workspace, &added);
    LaunchAsDeclared(out + 1, workspace, 2);
    aclrtMemcpy(noted, sizeof noted, out, sizeof noted, ACL_MEMCPY_DEVICE_TO_HOST);
    uint32_t cores;
    int64_t cache;
    aclrtGetDeviceResLimit(0, ACL_RT_DEV_RES_VECTOR_CORE, &cores);
    aclGetDeviceCapability(0, ACL_DEVICE_INFO_L2_SIZE, &cache);
    std::cout << "noted " << noted[0] << " " << noted[1] << " with " << cores << " vector cores and " << cache
              << " B of L2" << std::endl;
}
