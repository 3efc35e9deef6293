#include <cstdint>

extern "C" uint32_t aclrtlaunch_note(uint32_t blocks, void* stream, void* out, void* workspace, int64_t* tiling);

void LaunchAsDeclared(void* out, void* workspace, int64_t added)
{
    aclrtlaunch_note(1, nullptr, out, workspace, &added);
}
