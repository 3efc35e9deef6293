// Queues, and what gives them space. Each is a Python object, made when it is first used.
#ifndef NPUSIM_QUEUES_H
#define NPUSIM_QUEUES_H

#include "npusim/tensors.h"

namespace npusim {

// `Made::npusim_make()` makes the object.
template <class Made>
class Lazy {
public:
    NPUSIM_UNWATCHED Object npusim_self() const
    {
        if (!self_.handle) {
            self_ = static_cast<const Made*>(this)->npusim_make();
        }
        return self_;
    }
    void npusim_put() const { put(npusim_self()); }

private:
    mutable Object self_;
};

template <class Queue>
class QueueMethods : public Lazy<Queue> {
public:
    using Lazy<Queue>::npusim_self;
    NPUSIM_METHODS_TQueBind

    template <class T>
    void AllocTensor(AscendC::LocalTensor<T>& tensor)
    {
        tensor = AllocTensor<T>();
    }
    template <class Pool>
    void InitBufHandle(Pool* pool, uint32_t index, AscendC::TBufHandle, uint32_t address, uint32_t bytes)
    {
        call("npusim.api.queues:TQueBind.init_buf_handle", *this, *pool, index, address, bytes);
    }
    template <class T>
    void DeQue(AscendC::LocalTensor<T>& tensor)
    {
        tensor = call<AscendC::LocalTensor<T>>("npusim.ascendc.bridge.tensors:deque_in_place", *this, tensor);
    }
    void DeQue() { DeQue<uint8_t>(); }
};

// A queue's last template argument is a number, or points at a TQueConfig.
template <class Mask>
constexpr int queue_mask(Mask mask)
{
    if constexpr (std::is_pointer_v<Mask>) {
        return mask->nd2nz | mask->nz2nd << 1 | mask->scmBlockGroup << 2;
    } else {
        return static_cast<int>(mask);
    }
}

inline __BLOCK_LOCAL__ void* the_pipe = nullptr;

}  // namespace npusim

namespace AscendC {

struct TQueConfig {
    bool nd2nz = false;
    bool nz2nd = false;
    bool scmBlockGroup = false;
    uint32_t bufferLen = 0;
    uint32_t bufferNumber = 0;
    uint32_t consumerSize = 0;
    TPosition consumer[8] = {};
    bool enableStaticEvtId = false;
    bool enableLoopQueue = false;
};

template <TPosition source, TPosition destination, int32_t depth, auto mask = 0>
class TQueBind : public npusim::QueueMethods<TQueBind<source, destination, depth, mask>> {
public:
    npusim::Object npusim_make() const
    {
        return npusim::call<npusim::Object>("npusim.api.queues:TQueBind", source, destination, depth,
                                            npusim::queue_mask(mask));
    }
};

template <TPosition source, int32_t depth = 1, auto mask = 0>
using TSCM = TQueBind<source, TPosition::TSCM, depth, mask>;

template <TPosition position, int32_t depth, auto mask = 0>
class TQue : public TQueBind<GetBufferLogicPos(position, true), GetBufferLogicPos(position, false), depth, mask> {};

template <TPosition position = TPosition::VECCALC>
class TBuf : public npusim::QueueMethods<TBuf<position>> {
public:
    using npusim::Lazy<TBuf>::npusim_self;
    NPUSIM_METHODS_TBuf

    // These hide the queue's: a TBuf hands out its one buffer, and sets no flags.
    template <class T>
    LocalTensor<T> AllocTensor()
    {
        return this->template Get<T>();
    }
    template <class T>
    LocalTensor<T> DeQue()
    {
        return this->template Get<T>();
    }
    template <class T>
    void EnQue(const LocalTensor<T>&)
    {
    }
    template <class T>
    void FreeTensor(const LocalTensor<T>&)
    {
    }

    npusim::Object npusim_make() const { return npusim::call<npusim::Object>("npusim.api.queues:TBuf", position); }
};

template <TPosition position, uint32_t bufferIds = 4>
class TBufPool : public npusim::Lazy<TBufPool<position, bufferIds>> {
public:
    static constexpr TPosition poolPos = position;
    using npusim::Lazy<TBufPool>::npusim_self;
    NPUSIM_METHODS__Allocator

    npusim::Object npusim_make() const
    {
        return npusim::call<npusim::Object>("npusim.api.queues:TBufPool", position, bufferIds);
    }
};

// The members of a pool whose class the user writes. Its addresses count from the start of its space.
#define EXTERN_IMPL_BUFPOOL(Pool, position, bufferIds)                                                            \
public:                                                                                                           \
    static constexpr AscendC::TPosition poolPos = position;                                                       \
    void Init() { npusimUsed_ = npusimBuffers_ = 0; }                                                             \
    void Reset() { npusimPool_.Reset(), Init(); }                                                                 \
    AscendC::TBufHandle GetBufHandle(uint8_t index) { return npusimHandles_ + index; }                            \
    uint32_t GetCurAddr() { return npusimStart() + npusimUsed_; }                                                 \
    void SetCurAddr(uint32_t address) { npusimUsed_ = address - npusimStart(); }                                  \
    uint8_t GetCurBufSize() { return npusimBuffers_; }                                                            \
    void SetCurBufSize(uint8_t count) { npusimBuffers_ = count; }                                                 \
    void npusim_put() const { npusimPool_.npusim_put(); }                                                         \
                                                                                                                  \
private:                                                                                                          \
    uint32_t npusimStart() { return npusim::call<uint32_t>("npusim.api.queues:TBufPool.get_start_addr", *this); } \
    AscendC::TBufPool<position, bufferIds> npusimPool_;                                                           \
    uint32_t npusimUsed_ = 0;                                                                                     \
    uint8_t npusimBuffers_ = 0, npusimHandles_[bufferIds];

class TPipe {
public:
    TPipe() : self_(npusim::call<npusim::Object>("npusim.api.queues:TPipe")) { npusim::the_pipe = this; }
    ~TPipe() { Destroy(); }
    npusim::Object npusim_self() const { return self_; }
    void npusim_put() const { npusim::put(self_); }

    NPUSIM_METHODS__Allocator
    NPUSIM_METHODS_TPipe

    // Each buffer is an address and a length.
    template <class Queue, class... Address, class... Length>
    bool InitBuffer(const Queue& queue, const Std::tuple<Address, Length>&... buffers)
    {
        const uint32_t places[][2] = {{uint32_t(std::get<0>(buffers)), uint32_t(std::get<1>(buffers))}...};
        npusim::call("npusim.api.queues:TPipe.init_buffer_at", self_, queue, places);
        return true;
    }

    // What GetPhyAddr gives for a tensor at the start of that position's buffer.
    uint8_t* GetBaseAddr(int8_t position) const
    {
        return GetPhyType(TPosition(position)) != Hardware::UB
                   ? nullptr
                   : npusim::call<uint8_t*>("npusim.ascendc.bridge.intrinsics:tensor_at", npusim::Dtype<uint8_t>(),
                                            TPosition(position), 0);
    }

    void Init()
    {
        npusim::call("npusim.api.queues:TPipe.init", self_);
        npusim::the_pipe = this, open_ = true;
    }
    void Destroy()
    {
        if (std::exchange(open_, false)) {
            npusim::call("npusim.api.queues:TPipe.destroy", self_);
        }
    }
    void DestroyWithoutPipeAll()
    {
        open_ = false;
        npusim::call("npusim.api.queues:TPipe.destroy|,drains", self_, false);
    }

    template <class T>
    void InitSpmBuffer(const GlobalTensor<T>& workspace, int32_t)
    {
        spill_ = workspace.template ReinterpretCast<uint8_t>();
    }
    template <class T, class Extent>
    void WriteSpmBuffer(const LocalTensor<T>& tensor, const Extent& extent, int32_t offset = 0)
    {
        npusim::call("npusim.api.spills:spill", spill_[offset].template ReinterpretCast<T>(), tensor, extent);
    }
    template <class T, class Extent>
    void ReadSpmBuffer(const LocalTensor<T>& tensor, const Extent& extent, int32_t offset = 0)
    {
        npusim::call("npusim.api.spills:restore", tensor, spill_[offset].template ReinterpretCast<T>(), extent);
    }

private:
    GlobalTensor<uint8_t> spill_;
    npusim::Object self_;
    bool open_ = true;
};

template <Hardware hardware = Hardware::UB>
class LocalMemAllocator : public npusim::Lazy<LocalMemAllocator<hardware>> {
public:
    npusim::Object npusim_make() const
    {
        return npusim::call<npusim::Object>("npusim.api.allocators:LocalMemAllocator", hardware);
    }
    uint32_t GetCurAddr() const
    {
        return npusim::call<uint32_t>("npusim.api.allocators:LocalMemAllocator.get_cur_addr", *this);
    }
    template <TPosition position, class T, uint32_t fixed = 0>
    LocalTensor<T> Alloc(uint32_t size = fixed)
    {
        return npusim::call<LocalTensor<T>>("npusim.api.allocators:LocalMemAllocator.alloc", *this, position,
                                            npusim::Dtype<T>(), size);
    }
    template <class Trait, class LayoutType = typename Trait::LiteLayoutType,
              class = std::enable_if_t<is_layout_v<LayoutType>>>
    LocalTensor<Trait> Alloc(const LayoutType& layout = {})
    {
        return Alloc<Trait::tPos, Trait>(layout.GetSize());
    }
    template <class T, uint32_t fixed = 0, class = std::enable_if_t<!is_tensorTrait_v<T>>>
    LocalTensor<T> Alloc(uint32_t size = fixed)
    {
        constexpr TPosition usual[] = {TPosition::GM, TPosition::VECCALC, TPosition::A1, TPosition::A2,
                                       TPosition::B2, TPosition::CO1,     TPosition::C2, TPosition::C2PIPE2GM};
        return Alloc<usual[static_cast<int>(hardware)], T>(size);
    }
};

template <class T, TPosition position>
bool PopStackBuffer(LocalTensor<T>& tensor)
{
    tensor = npusim::call<LocalTensor<T>>("npusim.api.allocators:pop_stack_buffer", npusim::Dtype<T>(), position);
    return true;
}

}  // namespace AscendC

inline AscendC::TPipe* GetTPipePtr() { return static_cast<AscendC::TPipe*>(npusim::the_pipe); }

namespace AscendC {
using ::GetTPipePtr;
}

#endif
