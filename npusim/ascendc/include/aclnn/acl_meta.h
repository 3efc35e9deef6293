// The arguments of an operator's aclnn entry. They are plain descriptions, which operators/aclnn.py reads.
#pragma once

#include "acl/acl.h"
#include "npusim/wire.h"

using aclnnStatus = int32_t;
constexpr aclnnStatus OK = 0;
#define ACLNN_SUCCESS 0
#define ACLNN_ERR_PARAM_NULLPTR 161001
#define ACLNN_ERR_PARAM_INVALID 161002

namespace npusim {

template <class... Values>
void put_all(const Values&... values)
{
    put_item(Tag::List);
    (put(values), ...);
    put_item(Tag::End);
}

// An argument that may be null.
template <class T>
struct Pointee {
    const T* pointer;
    void npusim_put() const { pointer ? put(*pointer) : put(nullptr); }
};
template <class T>
Pointee<T> pointee(const T* pointer)
{
    return {pointer};
}

template <class T>
struct AclArray {
    std::vector<T> values;
    void npusim_put() const { put(values); }
};

// A list owns its members.
template <class T>
struct AclList {
    std::vector<Pointee<T>> values;
    void npusim_put() const { put(values); }
};
template <class List, class T>
List* make_list(const T* const* members, uint64_t count)
{
    auto* list = new List;
    for (uint64_t at = 0; at < count; ++at) {
        list->values.push_back({members[at]});
    }
    return list;
}
template <class List>
aclnnStatus destroy_list(const List* list)
{
    for (size_t at = 0; list && at < list->values.size(); ++at) {
        delete list->values[at].pointer;
    }
    return delete list, OK;
}

}  // namespace npusim

struct aclTensor {
    std::vector<int64_t> shape, strides, storage;
    int64_t offset;
    aclDataType dtype;
    aclFormat format;
    void* data;
    void npusim_put() const
    {
        npusim::put_all(shape, strides, storage, offset, int(dtype), int(format), uint64_t(data));
    }
};
struct aclScalar {
    uint64_t bits;
    aclDataType dtype;
    void npusim_put() const { npusim::put_all(bits, int(dtype)); }
};
struct aclIntArray : npusim::AclArray<int64_t> {};
struct aclFloatArray : npusim::AclArray<float> {};
struct aclBoolArray : npusim::AclArray<uint8_t> {};
struct aclTensorList : npusim::AclList<aclTensor> {};
struct aclScalarList : npusim::AclList<aclScalar> {};
struct aclOpExecutor;

inline aclnnStatus aclnnInit(const char*) { return OK; }
inline aclnnStatus aclnnFinalize() { return OK; }

inline aclTensor* aclCreateTensor(const int64_t* shape, uint64_t rank, aclDataType dtype, const int64_t* strides,
                                  int64_t offset, aclFormat format, const int64_t* storage, uint64_t storageRank,
                                  void* data)
{
    const auto list = [](const int64_t* values, uint64_t count) {
        return std::vector<int64_t>(values, values ? values + count : values);
    };
    return new aclTensor{
        list(shape, rank), list(strides, rank), list(storage, storageRank), offset, dtype, format, data};
}
inline aclScalar* aclCreateScalar(void* value, aclDataType dtype)
{
    auto* scalar = new aclScalar{0, dtype};
    const size_t size = aclDataTypeSize(dtype);
    std::memcpy(&scalar->bits, value, size < sizeof scalar->bits ? size : sizeof scalar->bits);
    return scalar;
}
inline aclTensorList* aclCreateTensorList(const aclTensor* const* tensors, uint64_t count)
{
    return npusim::make_list<aclTensorList>(tensors, count);
}
inline aclScalarList* aclCreateScalarList(const aclScalar* const* scalars, uint64_t count)
{
    return npusim::make_list<aclScalarList>(scalars, count);
}
inline aclnnStatus aclDestroyTensor(const aclTensor* tensor) { return delete tensor, OK; }
inline aclnnStatus aclDestroyScalar(const aclScalar* scalar) { return delete scalar, OK; }
inline aclnnStatus aclDestroyTensorList(const aclTensorList* list) { return npusim::destroy_list(list); }
inline aclnnStatus aclDestroyScalarList(const aclScalarList* list) { return npusim::destroy_list(list); }
inline aclnnStatus aclGetTensorListSize(const aclTensorList* list, uint64_t* size)
{
    return *size = list->values.size(), OK;
}

#define NPUSIM_ACL_ARRAY(Kind, Element)                                           \
    inline acl##Kind* aclCreate##Kind(const Element* values, uint64_t count)      \
    {                                                                             \
        auto* array = new acl##Kind;                                              \
        return array->values.assign(values, values + count), array;               \
    }                                                                             \
    inline aclnnStatus aclGet##Kind##Size(const acl##Kind* array, uint64_t* size) \
    {                                                                             \
        return *size = array->values.size(), OK;                                  \
    }                                                                             \
    inline aclnnStatus aclDestroy##Kind(const acl##Kind* array) { return delete array, OK; }
NPUSIM_ACL_ARRAY(IntArray, int64_t)
NPUSIM_ACL_ARRAY(FloatArray, float)
NPUSIM_ACL_ARRAY(BoolArray, bool)
#undef NPUSIM_ACL_ARRAY

inline aclnnStatus aclGetDataType(const aclTensor* tensor, aclDataType* dtype) { return *dtype = tensor->dtype, OK; }
inline aclnnStatus aclGetFormat(const aclTensor* tensor, aclFormat* format) { return *format = tensor->format, OK; }

inline aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor* executor)
{
    return npusim::call<aclnnStatus>("npusim.ascendc.operators.aclnn:keep", uint64_t(executor));
}
inline aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor* executor)
{
    return npusim::call<aclnnStatus>("npusim.ascendc.operators.aclnn:forget", uint64_t(executor));
}
