// Calls the operator through its aclnn entry: npusim run examples/operator/examples/test_aclnn_row_scale.cpp
#include <cstdio>
#include <numeric>
#include <vector>

#include "acl/acl.h"
#include "aclnn_row_scale.h"

#define CHECK(call)                             \
    if (const int status = (call)) {            \
        printf("%s gives %d\n", #call, status); \
        return 1;                               \
    }

int main()
{
    const int64_t shape[] = {8, 64};
    std::vector<float> x(8 * 64), y(x.size());
    std::iota(x.begin(), x.end(), 0.0f);
    const size_t bytes = x.size() * sizeof(float);

    aclrtStream stream = nullptr;
    void *xDevice = nullptr, *yDevice = nullptr;
    CHECK(aclInit(nullptr));
    CHECK(aclrtSetDevice(0));
    CHECK(aclrtCreateStream(&stream));
    CHECK(aclrtMalloc(&xDevice, bytes, ACL_MEM_MALLOC_HUGE_FIRST));
    CHECK(aclrtMalloc(&yDevice, bytes, ACL_MEM_MALLOC_HUGE_FIRST));
    CHECK(aclrtMemcpy(xDevice, bytes, x.data(), bytes, ACL_MEMCPY_HOST_TO_DEVICE));
    aclTensor* xTensor = aclCreateTensor(shape, 2, ACL_FLOAT, nullptr, 0, ACL_FORMAT_ND, shape, 2, xDevice);
    aclTensor* yTensor = aclCreateTensor(shape, 2, ACL_FLOAT, nullptr, 0, ACL_FORMAT_ND, shape, 2, yDevice);

    uint64_t workspaceSize = 0;  // this operator needs none
    aclOpExecutor* executor = nullptr;
    CHECK(aclnnRowScaleGetWorkspaceSize(xTensor, nullptr, 0.5, yTensor, &workspaceSize, &executor));
    CHECK(aclnnRowScale(nullptr, workspaceSize, executor, stream));
    CHECK(aclrtSynchronizeStream(stream));
    CHECK(aclrtMemcpy(y.data(), bytes, yDevice, bytes, ACL_MEMCPY_DEVICE_TO_HOST));

    size_t wrong = 0;
    for (size_t at = 0; at < x.size(); ++at) {
        wrong += y[at] != x[at] * 0.5f;
    }
    printf("%zu of %zu results are wrong\n", wrong, x.size());
    aclDestroyTensor(xTensor);
    aclDestroyTensor(yTensor);
    CHECK(aclrtFree(xDevice));
    CHECK(aclrtFree(yDevice));
    CHECK(aclrtDestroyStream(stream));
    CHECK(aclFinalize());
    return wrong != 0;
}
