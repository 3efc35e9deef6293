// A list of tensors in GM. Its table has uint64 words: the byte offset of the addresses, then a rank and a shape
// for each tensor, then the addresses. The high half of the first rank's word is the number of tensors.
#ifndef NPUSIM_LIST_TENSOR_H
#define NPUSIM_LIST_TENSOR_H

#include "kernel_operator.h"

namespace AscendC {

template <class T>
class TensorDesc {
public:
    void SetShapeAddr(uint64_t* shape) { shape_ = shape; }
    uint64_t GetDim() const { return rank_; }
    uint64_t GetIndex() const { return index_; }
    uint64_t GetShape(uint32_t axis) const { return shape_[axis]; }
    T* GetDataPtr() const { return data_; }
    GlobalTensor<T> GetDataObj() const
    {
        GlobalTensor<T> tensor;
        uint64_t size = sizeof(T);  // the vendor's library gives the bytes as the number of elements
        for (uint32_t axis = 0; axis < rank_; ++axis) {
            size *= shape_[axis];
        }
        tensor.SetGlobalBuffer(data_, size);
        return tensor;
    }

private:
    friend class ListTensorDesc;
    uint64_t* shape_ = nullptr;
    T* data_ = nullptr;
    uint32_t rank_ = 0, index_ = 0;
};

class ListTensorDesc {
public:
    ListTensorDesc() = default;
    ListTensorDesc(void* data, uint32_t = ~0U, uint32_t = ~0U) { Init(data); }

    void Init(void* data, uint32_t = ~0U, uint32_t = ~0U)
    {
        table_.SetGlobalBuffer(static_cast<uint64_t*>(data));
        addresses_ = table_.GetValue(0) / sizeof(uint64_t);
        const uint64_t head = table_.GetValue(1);
        rank_ = static_cast<uint32_t>(head);
        // Where the number is missing, the last tensor's place tells it.
        count_ = head >> 32 ? head >> 32 : (table_.GetValue(addresses_ - (rank_ ? rank_ + 1 : 2)) >> 32) + 1;
    }
    uint32_t GetSize() const { return count_; }
    template <class T>
    T* GetDataPtr(uint32_t index) const
    {
        return reinterpret_cast<T*>(table_.GetValue(addresses_ + index));
    }
    template <class T>
    void GetDesc(TensorDesc<T>& desc, uint32_t index) const
    {
        desc.data_ = GetDataPtr<T>(index), desc.rank_ = rank_, desc.index_ = index;
        for (uint32_t axis = 0; axis < rank_; ++axis) {
            desc.shape_[axis] = table_.GetValue(2 + index * (rank_ + 1) + axis);
        }
    }

private:
    GlobalTensor<uint64_t> table_;
    uint64_t addresses_ = 0;
    uint32_t rank_ = 0, count_ = 0;
};

}  // namespace AscendC
#endif
