// Device memory for the examples.
#pragma once

#include <vector>

#include "acl/acl.h"

template <typename T>
class DeviceArray {
public:
    explicit DeviceArray(size_t count) : count_(count)
    {
        aclrtMalloc(reinterpret_cast<void**>(&data_), bytes(), ACL_MEM_MALLOC_HUGE_FIRST);
    }
    explicit DeviceArray(const std::vector<T>& values) : DeviceArray(values.size())
    {
        aclrtMemcpy(data_, bytes(), values.data(), bytes(), ACL_MEMCPY_HOST_TO_DEVICE);
    }
    DeviceArray(const DeviceArray&) = delete;
    ~DeviceArray() { aclrtFree(data_); }

    T* data() const { return data_; }
    std::vector<T> values() const
    {
        std::vector<T> values(count_);
        aclrtSynchronizeDevice();
        aclrtMemcpy(values.data(), bytes(), data_, bytes(), ACL_MEMCPY_DEVICE_TO_HOST);
        return values;
    }

private:
    size_t bytes() const { return count_ * sizeof(T); }
    size_t count_;
    T* data_ = nullptr;
};
