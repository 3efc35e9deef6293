// TensorTrait: an element type that also carries a position and a layout. They matter only where a tensor is made.
#ifndef NPUSIM_TRAITS_H
#define NPUSIM_TRAITS_H

namespace AscendC {

template <class T, TPosition position = TPosition::GM, class LayoutType = Layout<Shape<>, Stride<>>>
struct TensorTrait {
    using LiteType = T;
    using LiteLayoutType = LayoutType;
    static constexpr TPosition tPos = position;

    constexpr TensorTrait(const LayoutType& layout = {}) : layout_(layout) {}
    LayoutType& GetLayout() { return layout_; }
    const LayoutType& GetLayout() const { return layout_; }
    void SetLayout(const LayoutType& layout) { layout_ = layout; }
    auto GetShape() const { return layout_.GetShape(); }
    auto GetStride() const { return layout_.GetStride(); }

private:
    LayoutType layout_;
};

template <class T, TPosition position, class LayoutType>
constexpr TensorTrait<T, position, LayoutType> MakeTensorTrait(const LayoutType& layout)
{
    return layout;
}

template <class T>
struct is_tensorTrait : std::false_type {};
template <class T, TPosition position, class LayoutType>
struct is_tensorTrait<TensorTrait<T, position, LayoutType>> : std::true_type {};
template <class T>
constexpr bool is_tensorTrait_v = is_tensorTrait<T>::value;

}  // namespace AscendC

template <class T, AscendC::TPosition position, class LayoutType>
struct npusim::Dtype<AscendC::TensorTrait<T, position, LayoutType>> : npusim::Dtype<T> {};

#endif
