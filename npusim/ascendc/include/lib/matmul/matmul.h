// The Matmul object. Python holds it; these templates only say what it is made from.
#pragma once

#include "lib/matmul/helpers.h"
#include "lib/matmul/tiling.h"

namespace matmul = AscendC;

namespace npusim {

template <class T>
T next_argument()
{
    T value{};
    if constexpr (std::is_same_v<T, AscendC::LocalTensor<int8_t>>) {
        value.npusim_keep(next_argument<uint64_t>());
    } else {
        get(value);
    }
    return value;
}

template <class... Parameters>
void call_back(void (*function)(Parameters...))
{
    // Braces read the arguments in their order.
    std::apply(function, std::tuple{next_argument<std::decay_t<Parameters>>()...});
}

template <auto function>
void copy_in_callback()
{
    call_back(function);
}

template <auto function>
void copy_out_callback()
{
    const auto gm = next_argument<const void*>();
    const auto tile = next_argument<AscendC::LocalTensor<int8_t>>();
    const auto params = next_argument<AscendC::DataCopyOutParams>();
    const auto info = next_argument<uint64_t>();
    function(gm, tile, &params, info, next_argument<uint64_t>());
}

template <auto function, bool copies_out>
auto matmul_callback()
{
    if constexpr (function == nullptr) {
        return nullptr;
    } else if constexpr (copies_out) {
        return Callback{copy_out_callback<function>};
    } else {
        return Callback{copy_in_callback<function>};
    }
}

using MatmulCopyOut = void (*)(const void*, const AscendC::LocalTensor<int8_t>&, const void*, uint64_t, uint64_t);
using MatmulCopyIn = void (*)(const AscendC::LocalTensor<int8_t>&, const void*, int, int, int, int, uint64_t, uint64_t);

}  // namespace npusim

namespace AscendC {

template <TPosition position, CubeFormat stored, class Element, bool transposable = false,
          LayoutMode batch = LayoutMode::NONE, bool shared = false, TPosition source = TPosition::GM>
struct MatmulType {
    using T = Element;
    static constexpr TPosition pos = position, srcPos = source;
    static constexpr CubeFormat format = stored;
    static constexpr LayoutMode layout = batch;
    static constexpr bool isTrans = transposable, ibShare = shared;

    template <class... More>
    static npusim::Object npusim_make(const More&... more)
    {
        return npusim::call<npusim::Object>("npusim.api.matmul.compiled:matmul_type", pos, format, npusim::Dtype<T>(),
                                            isTrans, layout, ibShare, more...);
    }
};

template <TPosition position, TPosition index, CubeFormat stored, class Element, bool transposable = false,
          LayoutMode batch = LayoutMode::NONE, bool shared = false>
struct SparseMatmulType : MatmulType<position, stored, Element, transposable, batch, shared> {
    static constexpr TPosition indexPosition = index;

    static npusim::Object npusim_make() { return SparseMatmulType::MatmulType::npusim_make(nullptr, false, true); }
};

template <TPosition position, TPosition scales, CubeFormat stored, class Element, bool transposable = false,
          TPosition source = TPosition::GM, CubeFormat scalesStored = stored, bool scalesTransposable = transposable,
          TPosition scalesSource = source>
struct MatmulTypeWithScale : MatmulType<position, stored, Element, transposable, LayoutMode::NONE, false, source> {
    static constexpr TPosition scalePosition = scales, srcScalePos = scalesSource;
    static constexpr CubeFormat scaleFormat = scalesStored;
    static constexpr bool isScaleTrans = scalesTransposable;

    static npusim::Object npusim_make()
    {
        return MatmulTypeWithScale::MatmulType::npusim_make(scaleFormat, isScaleTrans);
    }
};

template <npusim::MatmulCopyOut copyOut = nullptr, npusim::MatmulCopyIn copyA = nullptr,
          npusim::MatmulCopyIn copyB = nullptr>
struct MatmulCallBackFunc {
    static constexpr auto DataCopyOutPtr = copyOut;
    static constexpr auto CopyA1Ptr = copyA, CopyB1Ptr = copyB;
};

namespace Impl::Detail {
#define NPUSIM_POLICY(name)                                               \
    template <const auto& config, class... Types>                         \
    struct name {                                                         \
        using NpusimBuiltIn = name;                                       \
        static constexpr auto npusim_policy = npusim::MatmulPolicy::name; \
    };
NPUSIM_POLICY(MatmulPolicy)
NPUSIM_POLICY(TrianUpperMatmulPolicy)
NPUSIM_POLICY(TrianLowerMatmulPolicy)
NPUSIM_POLICY(NBuffer33MatmulPolicy)
NPUSIM_POLICY(MatmulWithScalePolicy)
NPUSIM_POLICY(SplitMMatmulPolicy)
NPUSIM_POLICY(SplitNMatmulPolicy)
#undef NPUSIM_POLICY
}  // namespace Impl::Detail

}  // namespace AscendC

namespace npusim {

// The cube core's copy of an object that its vector cores drive. Calls on it do nothing, as on the chip.
struct Served {};
template <class Result = void, class... Arguments>
Result call(const char*, const Served&, const Arguments&...)
{
    return Result();
}

#define NPUSIM_MATMUL_PARAMETERS                                                      \
    class A, class B, class C, class Bias = C, const auto& config = CFG_NORM,         \
                                     class Callbacks = AscendC::MatmulCallBackFunc<>, \
                                     template <const auto&, class...>                 \
                                     class Policy = AscendC::Impl::Detail::MatmulPolicy

// A `direct` object has the cube to itself, and needs no registering.
template <bool direct, NPUSIM_MATMUL_PARAMETERS>
class MatmulObject {
public:
    using AType = A;
    using BType = B;
    using CType = C;
    using BiasType = Bias;
    using CallBack = Callbacks;
    using SrcAT = typename A::T;
    using SrcBT = typename B::T;
    using DstT = typename C::T;
    using BiasT = typename Bias::T;
    static constexpr bool enableMixDualMaster = AscendC::ToMatmulConfig(config).enableMixDualMaster;
    static constexpr bool npusim_is_direct = direct;
    static constexpr bool npusim_is_served = !direct && g_coreType == AscendC::AIC && !enableMixDualMaster;

    Object npusim_object() const
    {
        using Chosen = Policy<config, MatmulObject, A, B, C, Bias>;
        static_assert(std::is_same_v<Chosen, typename Chosen::NpusimBuiltIn>,
                      "a Matmul policy of the program's own is unsupported by npusim");
        if (!self_.handle) {
            uses_cube();
            self_ = call<Object>("npusim.api.matmul.compiled:matmul_object", direct, A::npusim_make(), B::npusim_make(),
                                 C::npusim_make(), Bias::npusim_make(), AscendC::ToMatmulConfig(config), Fixed(config),
                                 Chosen::npusim_policy, matmul_callback<Callbacks::DataCopyOutPtr, true>(),
                                 matmul_callback<Callbacks::CopyA1Ptr, false>(),
                                 matmul_callback<Callbacks::CopyB1Ptr, false>());
        }
        return self_;
    }
    auto npusim_self() const
    {
        if constexpr (npusim_is_served) {
            return Served();
        } else {
            return npusim_object();
        }
    }

    // clang-format off
    NPUSIM_METHODS_Setters
    NPUSIM_METHODS_Matmul

    // The tiling may lie in GM, so it is read once.
    void Init(const TCubeTiling* tiling, AscendC::TPipe* = nullptr)
    // clang-format on
    {
        constexpr const char* target = "npusim.api.matmul.setters:Setters.init";
        tiling ? call(target, npusim_self(), TCubeTiling(*tiling)) : call(target, npusim_self(), nullptr);
    }
    void ClearBias() { DisableBias(); }
    template <class T>
    void SetSelfDefineData(T data)
    {
        static_assert(!std::is_class_v<T>, "SetSelfDefineData with a struct is unsupported by npusim");
        SetSelfDefineData((uint64_t)data);
    }
    template <bool isTurnOnDebug = true>
    MatrixOffset GetOffsetC()
    {
        return call<MatrixOffset>("npusim.api.matmul.api:Matmul.get_offset_c", npusim_self());
    }

    // These give a result where it lies in the workspace.
    template <bool sync = true>
    AscendC::GlobalTensor<DstT> GetTensorC(uint8_t = 0, bool = false)
    {
        AscendC::GlobalTensor<DstT> result;
        if (DstT* const start = call<DstT*>("npusim.api.matmul.api:Matmul.get_tensor_c", npusim_self())) {
            result.SetGlobalBuffer(start);
        }
        return result;
    }
    template <bool sync = true>
    AscendC::GlobalTensor<DstT> GetBatchTensorC(uint32_t, uint32_t, bool = false)
    {
        return GetTensorC<sync>();
    }
    template <bool sync = true>
    AscendC::GlobalTensor<DstT> GetBatchC(uint32_t, uint32_t, bool = false)
    {
        return GetTensorC<sync>();
    }

    // The two forms differ only in the types of their numbers, so an object has one of them.
    using Count = std::conditional_t<direct, bool, uint32_t>;
    template <bool sync = true, bool wait = false, class Tensor>
    void IterateBatch(const Tensor& c, Count first, uint32_t second, bool sequential, uint32_t strideA = 0,
                      uint32_t strideB = 0, uint32_t strideC = 0, bool enPartialSum = false, uint8_t enAtomic = 0)
    {
        call("npusim.api.matmul.api:Matmul.iterate_batch", npusim_self(), c, first, second, sequential, strideA,
             strideB, strideC, enPartialSum, enAtomic, sync, wait);
    }

private:
    static std::nullptr_t Fixed(const MatmulConfig&) { return nullptr; }
    static StaticTilingFields Fixed(const MatmulApiStaticTiling& tiling) { return tiling; }

    mutable Object self_;
};

}  // namespace npusim

namespace AscendC {

template <NPUSIM_MATMUL_PARAMETERS>
class MatmulImpl : public npusim::MatmulObject<true, A, B, C, Bias, config, Callbacks, Policy> {};

template <NPUSIM_MATMUL_PARAMETERS>
class MatmulClient : public npusim::MatmulObject<false, A, B, C, Bias, config, Callbacks, Policy> {};

}  // namespace AscendC
