// Tensors. Python holds each; C++ has its handle and a number of bytes from its start, so a view needs no call.
#ifndef NPUSIM_TENSORS_H
#define NPUSIM_TENSORS_H

#include "npusim/arguments.h"
#include "npusim/launch.h"
#include "npusim/numbers.h"

namespace npusim {

// Reading an element as an unsigned integer keeps all its bits.
template <class T>
using Unsigned = std::conditional_t<
    BITS<T> == 64, uint64_t,
    std::conditional_t<BITS<T> == 32, uint32_t, std::conditional_t<BITS<T> == 16, uint16_t, uint8_t>>>;

struct View {
    uint64_t handle = 0;
    int64_t offset = 0;
    const char* dtype;
    uint64_t kind_if_empty;  // as in bridge/forms.py

    NPUSIM_UNWATCHED void npusim_put() const { put_tensor(handle, offset, dtype, kind_if_empty); }
};

template <class T, uint64_t kind_if_empty>
class Tensor {
public:
    using PrimType = Prim<T>;

    NPUSIM_UNWATCHED void npusim_put() const { put_tensor(handle_, offset_, Dtype<PrimType>::name, kind_if_empty); }
    NPUSIM_UNWATCHED void npusim_keep(uint64_t handle) { handle_ = handle, offset_ = 0; }
    bool npusim_is_empty() const { return !handle_; }

    void SetShapeInfo(const AscendC::ShapeInfo& shape) { change("npusim.api.tensor:BaseTensor.set_shape_info", shape); }
    AscendC::ShapeInfo GetShapeInfo() const
    {
        return call<AscendC::ShapeInfo>("npusim.ascendc.bridge.tensors:shape_of", *this);
    }

protected:
    template <class U>
    View as() const
    {
        return {handle_, offset_, Dtype<U>::name, kind_if_empty};
    }
    template <class... Arguments>
    void change(const char* method, const Arguments&... arguments)
    {
        npusim_keep(call<Changed>(method, *this, arguments...).handle);
    }
    PrimType get(int64_t index) const
    {
        constexpr const char* target = "npusim.ascendc.bridge.pointers:get_value";
        if constexpr (BITS<PrimType> < 8) {
            return call<PrimType>(target, *this, index);
        } else {
            using Bits = Unsigned<PrimType>;
            return __builtin_bit_cast(PrimType, call<Bits>(target, as<Bits>(), index));
        }
    }
    void set(int64_t index, PrimType value) const
    {
        constexpr const char* target = "npusim.ascendc.bridge.pointers:set_value";
        if constexpr (BITS<PrimType> < 8) {
            call(target, *this, index, value);
        } else {
            call(target, as<Unsigned<PrimType>>(), index, __builtin_bit_cast(Unsigned<PrimType>, value));
        }
    }
    static constexpr int64_t bytes(int64_t elements) { return elements * BITS<PrimType> >> 3; }

    uint64_t handle_ = 0;
    int64_t offset_ = 0;
};

}  // namespace npusim

namespace AscendC {

using TTagType = int32_t;

struct TBuffAddr {
    uint32_t dataLen = 0;
    uint32_t bufferAddr = 0;
    TBufHandle bufferHandle = nullptr;
    uint8_t logicPos = 0;
};

template <class T>
class LocalTensor : public npusim::Tensor<T, 1> {
public:
    using PrimType = PrimT<T>;

    LocalTensor() = default;
    LocalTensor(TPosition position, uint32_t address, uint32_t size)
        : LocalTensor(
              npusim::call<LocalTensor>("npusim.api.tensor:LocalTensor", npusim::Dtype<T>(), position, address, size))
    {
    }
    template <class Trait = T, class LayoutType = typename Trait::LiteLayoutType,
              class = std::enable_if_t<is_layout_v<LayoutType>>>
    LocalTensor(uint32_t address, const LayoutType& layout = {}) : LocalTensor(Trait::tPos, address, layout.GetSize())
    {
    }
    void SetAddr(const TBuffAddr& place)
    {
        if (TPosition(place.logicPos) == TPosition::GM) {
            this->handle_ = 0, this->offset_ = place.bufferAddr;
            return;
        }
        *this = npusim::call<LocalTensor>("npusim.ascendc.bridge.tensors:local_tensor_at", npusim::Dtype<T>(),
                                          TPosition(place.logicPos), place.bufferAddr, place.dataLen);
    }

    // Kernels reach into the vendor's `address_`. A tensor with no position yet keeps only its address.
    template <auto field>
    struct AddressField {
        using Value = std::decay_t<decltype(TBuffAddr().*field)>;
        LocalTensor& tensor;
        operator Value() const { return tensor.npusim_place().*field; }
        void operator=(const AddressField& other) const { *this = Value(other); }
        void operator=(Value value) const
        {
            TBuffAddr place = tensor.npusim_place();
            place.*field = value;
            tensor.SetAddr(place);
        }
    };
    struct Address {
        AddressField<&TBuffAddr::dataLen> dataLen;
        AddressField<&TBuffAddr::bufferAddr> bufferAddr;
        AddressField<&TBuffAddr::logicPos> logicPos;
        operator TBuffAddr() const { return dataLen.tensor.npusim_place(); }
    };
    Address npusim_address() const
    {
        LocalTensor& self = const_cast<LocalTensor&>(*this);
        return {{self}, {self}, {self}};
    }
    TBuffAddr npusim_place() const
    {
        if (this->npusim_is_empty()) {
            return {0, static_cast<uint32_t>(this->offset_)};
        }
        return {GetLength(), static_cast<uint32_t>(GetPhyAddr()), nullptr, static_cast<uint8_t>(GetPosition())};
    }
    __declspec(property(get = npusim_address, put = SetAddr)) Address address_;
    void InitBuffer(uint32_t address, uint32_t size)
    {
        SetAddr({static_cast<uint32_t>(this->bytes(size)), address, nullptr, npusim_place().logicPos});
    }

    // An offset wraps as the chip's 32-bit addresses do.
    LocalTensor operator[](uint32_t offset) const
    {
        LocalTensor view = *this;
        view.offset_ = static_cast<int32_t>(view.offset_ + this->bytes(static_cast<int32_t>(offset)));
        return view;
    }
    template <class U>
    LocalTensor<U> ReinterpretCast() const
    {
        LocalTensor<U> view;
        view.handle_ = this->handle_, view.offset_ = this->offset_;
        return view;
    }
    template <class U>
    void SetAddrWithOffset(const LocalTensor<U>& source, uint32_t offset)
    {
        *this = source[offset].template ReinterpretCast<T>();
    }

    PrimType GetValue(uint32_t index) const { return this->get(static_cast<int32_t>(index)); }
    template <class S>
    void SetValue(uint32_t index, const S value) const
    {
        this->set(static_cast<int32_t>(index), static_cast<PrimType>(value));
    }
    PrimType& operator()(uint32_t index) const
    {
        return *npusim::call<PrimType*>("npusim.ascendc.bridge.pointers:element", (*this)[index]);
    }

    // In UB this is also a pointer, so only its low 32 bits are the address.
    uint64_t GetPhyAddr(uint32_t offset = 0) const
    {
        return npusim::call<uint64_t>("npusim.ascendc.bridge.tensors:local_address", (*this)[offset]);
    }
    int32_t GetPosition() const { return npusim::call<int32_t>("npusim.api.tensor:LocalTensor.get_position", *this); }
    uint32_t GetSize() const { return npusim::call<uint32_t>("npusim.api.tensor:LocalTensor.get_size", *this); }
    uint32_t GetLength() const { return npusim::call<uint32_t>("npusim.api.tensor:LocalTensor.get_length", *this); }
    void SetSize(uint32_t size) { this->change("npusim.api.tensor:LocalTensor.set_size", size); }
    void SetBufferLen(uint32_t bytes) { this->change("npusim.api.tensor:LocalTensor.set_buffer_len", bytes); }
    void SetUserTag(TTagType tag) { npusim::call("npusim.api.tensor:LocalTensor.set_user_tag", *this, tag); }
    TTagType GetUserTag() const { return npusim::call<TTagType>("npusim.api.tensor:LocalTensor.get_user_tag", *this); }
    void Print(uint32_t count) const { npusim::call("npusim.api.tensor:LocalTensor.print", *this, count); }
    void Print() const { npusim::call("npusim.api.tensor:LocalTensor.print", *this); }
    int32_t ToFile(const std::string& name) const
    {
        return npusim::call<int32_t>("npusim.ascendc.bridge.tensors:to_file", *this, name.c_str());
    }

    // `dst = a + b` computes all of dst.
    struct Operation {
        const char* target;
        LocalTensor first, second;
    };
    void operator=(const Operation& both) { npusim::call(both.target, *this, both.first, both.second, GetSize()); }
#define NPUSIM_OPERATOR(symbol, name)                                \
    Operation operator symbol(const LocalTensor& other) const        \
    {                                                                \
        return {"npusim.api.vector.arithmetic:" name, *this, other}; \
    }
    NPUSIM_OPERATOR(+, "add")
    NPUSIM_OPERATOR(-, "sub")
    NPUSIM_OPERATOR(*, "mul")
    NPUSIM_OPERATOR(/, "div")
    NPUSIM_OPERATOR(&, "bitwise_and")
    NPUSIM_OPERATOR(|, "bitwise_or")
#undef NPUSIM_OPERATOR

private:
    template <class>
    friend class LocalTensor;
};

template <class T>
class GlobalTensor : public npusim::Tensor<T, 2> {
public:
    using PrimType = PrimT<T>;

    void SetGlobalBuffer(PrimType* buffer) { point(buffer); }
    void SetGlobalBuffer(PrimType* buffer, uint64_t size) { point(buffer, size); }
    template <CacheRwMode directions = CacheRwMode::RW>
    void SetL2CacheHint(CacheMode mode)
    {
        if (this->handle_) {
            this->change("npusim.api.tensor:GlobalTensor.set_l2_cache_hint", mode, directions);
        }
    }

    GlobalTensor operator[](uint64_t offset) const
    {
        GlobalTensor view = *this;
        view.offset_ += this->bytes(static_cast<int64_t>(offset));
        view.pointer_ = GetPhyAddr(offset);
        return view;
    }
    template <class U>
    GlobalTensor<U> ReinterpretCast() const
    {
        GlobalTensor<U> view;
        view.handle_ = this->handle_, view.offset_ = this->offset_, view.pointer_ = (PrimT<U>*)pointer_;
        return view;
    }

    const PrimType* GetPhyAddr() const { return pointer_; }
    PrimType* GetPhyAddr(uint64_t offset) const
    {
        return (PrimType*)((uint64_t)pointer_ + this->bytes(static_cast<int64_t>(offset)));
    }
    PrimType GetValue(uint64_t index) const { return this->get(static_cast<int64_t>(index)); }
    void SetValue(uint64_t index, PrimType value) const { this->set(static_cast<int64_t>(index), value); }
    PrimType& operator()(uint64_t index) const
    {
        npusim::call("npusim.ascendc.bridge.pointers:element", (*this)[index]);
        return *GetPhyAddr(index);
    }
    uint64_t GetSize() const { return npusim::call<uint64_t>("npusim.api.tensor:GlobalTensor.get_size", *this); }

    PrimType* npusim_address() const { return pointer_; }
    __declspec(property(get = npusim_address, put = SetGlobalBuffer)) PrimType* address_;

private:
    PrimType* pointer_ = nullptr;

    template <class>
    friend class GlobalTensor;

    template <class... Size>
    void point(PrimType* buffer, Size... size)
    {
        // A `char*` would travel as text.
        using Element = std::conditional_t<std::is_same_v<std::remove_cv_t<PrimType>, char>, int8_t, PrimType>;
        this->npusim_keep(
            npusim::call<npusim::Object>("npusim.ascendc.bridge.tensors:global_tensor", (Element*)buffer, size...)
                .handle);
        pointer_ = buffer;
    }
};

inline uint64_t GetShapeSize(const ShapeInfo& shape)
{
    uint64_t size = 1;
    for (int axis = 0; axis < shape.shapeDim; ++axis) {
        size *= shape.shape[axis];
    }
    return size;
}

}  // namespace AscendC

#endif
