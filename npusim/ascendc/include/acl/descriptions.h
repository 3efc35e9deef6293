// Descriptions of tensors and of buffers. Programs that call an aclnn entry keep their shapes and pointers in them.
#ifndef NPUSIM_ACL_DESCRIPTIONS_H
#define NPUSIM_ACL_DESCRIPTIONS_H

#include "acl/acl.h"

struct aclDataBuffer {
    void* data;
    size_t size;
};

inline aclDataBuffer* aclCreateDataBuffer(void* data, size_t size) { return new aclDataBuffer{data, size}; }
inline aclError aclDestroyDataBuffer(const aclDataBuffer* buffer) { return delete buffer, ACL_SUCCESS; }
inline void* aclGetDataBufferAddr(const aclDataBuffer* buffer) { return buffer ? buffer->data : nullptr; }
inline size_t aclGetDataBufferSizeV2(const aclDataBuffer* buffer) { return buffer ? buffer->size : 0; }
inline uint32_t aclGetDataBufferSize(const aclDataBuffer* buffer) { return aclGetDataBufferSizeV2(buffer); }

struct aclTensorDesc {
    aclDataType dtype;
    aclFormat format;
    size_t rank;
    int64_t dims[32];
};

inline aclTensorDesc* aclCreateTensorDesc(aclDataType dtype, int rank, const int64_t* dims, aclFormat format)
{
    if (size_t(rank) > sizeof(aclTensorDesc::dims) / sizeof *dims || (rank && !dims)) {
        return nullptr;
    }
    auto* described = new aclTensorDesc{dtype, format, size_t(rank), {}};
    for (int axis = 0; axis < rank; ++axis) {
        described->dims[axis] = dims[axis];
    }
    return described;
}
inline void aclDestroyTensorDesc(const aclTensorDesc* tensor) { delete tensor; }
inline aclDataType aclGetTensorDescType(const aclTensorDesc* tensor) { return tensor->dtype; }
inline aclFormat aclGetTensorDescFormat(const aclTensorDesc* tensor) { return tensor->format; }
inline size_t aclGetTensorDescNumDims(const aclTensorDesc* tensor) { return tensor->rank; }
inline int64_t aclGetTensorDescDim(const aclTensorDesc* tensor, size_t axis)
{
    return axis < tensor->rank ? tensor->dims[axis] : -1;
}
inline aclError aclGetTensorDescDimV2(const aclTensorDesc* tensor, size_t axis, int64_t* dim)
{
    return axis < tensor->rank ? (*dim = tensor->dims[axis], ACL_SUCCESS) : ACL_ERROR_INVALID_PARAM;
}
inline size_t aclGetTensorDescElementCount(const aclTensorDesc* tensor)
{
    size_t count = 1;
    for (size_t axis = 0; axis < tensor->rank; ++axis) {
        count *= tensor->dims[axis] < 0 ? 0 : tensor->dims[axis];
    }
    return count;
}
inline size_t aclGetTensorDescSize(const aclTensorDesc* tensor)
{
    return aclGetTensorDescElementCount(tensor) * aclDataTypeSize(tensor->dtype);
}

#endif
