// Shapes, tensors, attributes and tiling data, as a host function sees them.
#ifndef NPUSIM_OP_TENSORS_H
#define NPUSIM_OP_TENSORS_H

namespace gert {

class Shape {
public:
    static constexpr size_t kMaxDimNum = 25;
    static constexpr int64_t kInvalidDimValue = INT64_MIN;

    Shape() = default;
    Shape(const std::initializer_list<int64_t>& dims) { npusim_assign(dims); }
    size_t GetDimNum() const { return rank_; }
    void SetDimNum(size_t rank) { rank_ = rank; }
    int64_t GetDim(size_t index) const { return index < kMaxDimNum ? dims_[index] : kInvalidDimValue; }
    void SetDim(size_t index, int64_t value)
    {
        if (index < kMaxDimNum) {
            dims_[index] = value;
            rank_ = std::max(rank_, index + 1);
        }
    }
    Shape& AppendDim(int64_t value) { return SetDim(rank_, value), *this; }
    const int64_t& operator[](size_t index) const { return dims_[index]; }
    int64_t& operator[](size_t index) { return dims_[index]; }
    int64_t GetShapeSize() const { return std::accumulate(dims_, dims_ + rank_, int64_t{1}, std::multiplies<>()); }
    bool IsScalar() const { return rank_ == 0; }
    void SetScalar() { rank_ = 0; }
    bool operator==(const Shape& other) const { return npusim_dims() == other.npusim_dims(); }
    bool operator!=(const Shape& other) const { return !(*this == other); }

    std::vector<int64_t> npusim_dims() const { return {dims_, dims_ + std::min(rank_, kMaxDimNum)}; }
    void npusim_assign(const std::vector<int64_t>& dims)
    {
        rank_ = std::min(dims.size(), kMaxDimNum);
        std::copy_n(dims.begin(), rank_, dims_);
    }

private:
    size_t rank_ = 0;
    int64_t dims_[kMaxDimNum] = {};
};

class StorageShape {
public:
    StorageShape() = default;
    StorageShape(const std::initializer_list<int64_t>& origin, const std::initializer_list<int64_t>& storage)
        : origin_(origin), storage_(storage)
    {
    }
    const Shape& GetOriginShape() const { return origin_; }
    const Shape& GetShape() const { return origin_; }
    const Shape& GetStorageShape() const { return storage_; }
    Shape& MutableOriginShape() { return origin_; }
    Shape& MutableShape() { return origin_; }
    Shape& MutableStorageShape() { return storage_; }
    bool operator==(const StorageShape& other) const { return origin_ == other.origin_ && storage_ == other.storage_; }
    bool operator!=(const StorageShape& other) const { return !(*this == other); }

private:
    Shape origin_, storage_;
};

class Stride : public Shape {
public:
    using Shape::Shape;
    int64_t GetStride(size_t index) const { return GetDim(index); }
};

struct ExpandDimsType {};

class StorageFormat {
public:
    StorageFormat() = default;
    StorageFormat(ge::Format origin, ge::Format storage, const ExpandDimsType&) : origin_(origin), storage_(storage) {}
    ge::Format GetOriginFormat() const { return origin_; }
    ge::Format GetStorageFormat() const { return storage_; }

private:
    ge::Format origin_ = ge::FORMAT_ND, storage_ = ge::FORMAT_ND;
};

struct CompileTimeTensorDesc {
    ge::DataType GetDataType() const { return npusim_dtype; }
    const StorageFormat& GetFormat() const { return npusim_format; }
    ge::Format GetOriginFormat() const { return npusim_format.GetOriginFormat(); }
    ge::Format GetStorageFormat() const { return npusim_format.GetStorageFormat(); }

    ge::DataType npusim_dtype = ge::DT_UNDEFINED;
    StorageFormat npusim_format;
};

enum TensorPlacement { kOnDeviceHbm, kOnHost, kFollowing, kOnDeviceP2p, kTensorPlacementEnd };
struct TensorPlacementUtils {
    static bool IsOnHost(TensorPlacement placement) { return placement == kOnHost || placement == kFollowing; }
    static bool IsOnDevice(TensorPlacement placement) { return !IsOnHost(placement); }
};

struct Tensor : CompileTimeTensorDesc {
    const StorageShape& GetShape() const { return npusim_shape; }
    const Shape& GetOriginShape() const { return npusim_shape.GetOriginShape(); }
    const Shape& GetStorageShape() const { return npusim_shape.GetStorageShape(); }
    int64_t GetShapeSize() const { return GetStorageShape().GetShapeSize(); }
    size_t GetSize() const { return ge::GetSizeInBytes(GetShapeSize(), GetDataType()); }
    TensorPlacement GetPlacement() const { return npusim_device ? kOnDeviceHbm : kOnHost; }
    const void* GetAddr() const { return npusim_device ? npusim_device : npusim_data.data(); }
    template <class T>
    const T* GetData() const
    {
        return static_cast<const T*>(GetAddr());
    }
    void npusim_get();

    StorageShape npusim_shape;
    Stride npusim_stride;
    std::string npusim_data;  // of an input that the host depends on
    const void* npusim_device = nullptr;
};

struct ContinuousVector {
    size_t GetSize() const { return npusim_size; }
    size_t GetCapacity() const { return npusim_size; }
    const void* GetData() const { return npusim_bytes.data(); }
    void* MutableData() { return npusim_bytes.data(); }

    size_t npusim_size = 0;
    std::string npusim_bytes;
};

template <class T>
struct TypedContinuousVector : ContinuousVector {
    const T* GetData() const { return static_cast<const T*>(ContinuousVector::GetData()); }
    T* MutableData() { return static_cast<T*>(ContinuousVector::MutableData()); }
};

struct ContinuousVectorVector {
    size_t GetSize() const { return npusim_rows.size(); }
    const ContinuousVector* Get(size_t index) const { return index < GetSize() ? &npusim_rows[index] : nullptr; }

    std::vector<ContinuousVector> npusim_rows;
};

class RuntimeAttrs {
public:
    size_t GetAttrNum() const { return values_.size(); }
    template <class T>
    const T* GetAttrPointer(size_t index) const
    {
        return static_cast<const T*>(
            index < values_.size() ? values_[index].address(std::is_same_v<std::remove_cv_t<T>, double>) : nullptr);
    }
    const int64_t* GetInt(size_t index) const { return GetAttrPointer<int64_t>(index); }
    const float* GetFloat(size_t index) const { return GetAttrPointer<float>(index); }
    const bool* GetBool(size_t index) const { return GetAttrPointer<bool>(index); }
    const char* GetStr(size_t index) const { return GetAttrPointer<char>(index); }
    auto GetListInt(size_t index) const { return GetAttrPointer<TypedContinuousVector<int64_t>>(index); }
    auto GetListFloat(size_t index) const { return GetAttrPointer<TypedContinuousVector<float>>(index); }
    auto GetListBool(size_t index) const { return GetAttrPointer<TypedContinuousVector<bool>>(index); }
    auto GetListListInt(size_t index) const { return GetAttrPointer<ContinuousVectorVector>(index); }
    void npusim_get() { npusim::get(values_); }

private:
    // A single value and a list are each one row. A float is also a double in a second row, as hand-written
    // aclnn entries pass it.
    struct Value {
        int depth;
        ContinuousVectorVector lists;
        const void* address(bool as_double) const;
        void npusim_get();
    };
    std::vector<Value> values_;
};

class TilingData {
public:
    size_t GetCapacity() const { return CAPACITY; }
    size_t GetDataSize() const { return size_; }
    void SetDataSize(size_t size) { size_ = size; }
    void* GetData() { return bytes_; }
    const void* GetData() const { return bytes_; }
    void* Expand(size_t size)
    {
        return size_ + size > CAPACITY ? nullptr : bytes_ + std::exchange(size_, size_ + size);
    }
    template <class T>
    ge::graphStatus Append(const T& value)
    {
        return Append(&value, 1);
    }
    template <class T>
    ge::graphStatus Append(const T* values, size_t count)
    {
        return memcpy_s(Expand(sizeof(T) * count), CAPACITY, values, sizeof(T) * count) ? ge::GRAPH_FAILED : 0;
    }

private:
    static constexpr size_t CAPACITY = 1 << 20;
    size_t size_ = 0;
    alignas(64) char bytes_[CAPACITY] = {};
};

}  // namespace gert

#endif
