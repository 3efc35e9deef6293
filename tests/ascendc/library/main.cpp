// Calls SumList through its aclnn entry, with a strided term, and then with a dtype that it does not take.
#include <cstdio>

#include "acl/acl.h"
#include "acl/acl_op_compiler.h"
#include "aclnnop/aclnn_sum_list.h"

int main()
{
    int32_t values[32], total[8];
    for (int at = 0; at < 32; ++at) {
        values[at] = at;
    }
    void *input, *output, *workspace;
    aclrtMalloc(&input, sizeof values, ACL_MEM_MALLOC_HUGE_FIRST);
    aclrtMalloc(&output, sizeof total, ACL_MEM_MALLOC_HUGE_FIRST);
    aclrtMemcpy(input, sizeof values, values, sizeof values, ACL_MEMCPY_HOST_TO_DEVICE);
    const int64_t eight = 8, two = 2;
    const auto tensor = [&](aclDataType dtype, const int64_t* stride, int64_t offset, void* data) {
        return aclCreateTensor(&eight, 1, dtype, stride, offset, ACL_FORMAT_ND, &eight, 1, data);
    };
    const aclTensor* terms[] = {tensor(ACL_INT32, nullptr, 0, input), tensor(ACL_INT32, &two, 16, input)};
    const aclTensorList* list = aclCreateTensorList(terms, 2);
    const aclIntArray* times = aclCreateIntArray(&two, 1);
    uint64_t size = 0;
    aclOpExecutor* executor = nullptr;
    aclnnSumListV1GetWorkspaceSize(list, nullptr, times, "staged", true, nullptr, times,
                                   tensor(ACL_INT32, nullptr, 0, output), &size, &executor);
    aclrtMalloc(&workspace, size, ACL_MEM_MALLOC_HUGE_FIRST);
    aclnnSumListV1(workspace, size, executor, nullptr);
    aclrtMemcpy(total, sizeof total, output, sizeof total, ACL_MEMCPY_DEVICE_TO_HOST);
    printf("total: %d %d %d\n", total[0], total[1], total[7]);
    const int64_t dims[] = {3, 5};
    const aclTensorDesc* described = aclCreateTensorDesc(ACL_INT16, 2, dims, ACL_FORMAT_ND);
    const aclDataBuffer* buffer = aclCreateDataBuffer(output, aclGetTensorDescSize(described));
    printf("described: %ld columns in %zu B\n", aclGetTensorDescDim(described, 1), aclGetDataBufferSizeV2(buffer));
    printf("status: %d\n", aclnnSumListGetWorkspaceSize(list, times, nullptr, true, nullptr, times,
                                                        tensor(ACL_INT8, nullptr, 0, output), &size, &executor));
}
