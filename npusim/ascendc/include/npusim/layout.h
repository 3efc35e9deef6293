// Shapes, strides and coordinates as tuples, and the layout that maps a coordinate to an index.
#ifndef NPUSIM_LAYOUT_H
#define NPUSIM_LAYOUT_H

namespace AscendC {

template <class... T>
using Shape = Std::tuple<T...>;
template <class... T>
using Stride = Std::tuple<T...>;
template <class... T>
using Coord = Std::tuple<T...>;

template <class... T>
constexpr Shape<T...> MakeShape(const T&... sizes)
{
    return {sizes...};
}
template <class... T>
constexpr Stride<T...> MakeStride(const T&... steps)
{
    return {steps...};
}
template <class... T>
constexpr Coord<T...> MakeCoord(const T&... places)
{
    return {places...};
}

namespace library {

template <class S>
constexpr auto size_of(const S& shape)
{
    if constexpr (Std::is_tuple_v<S>) {
        return std::apply([](const auto&... part) { return (size_of(part) * ... * 1); }, shape);
    } else {
        return shape;
    }
}

// A number that stands for several axes is split among them, the first varying fastest.
template <size_t axis = 0, class C, class S, class D>
constexpr auto index_of(const C& coord, const S& shape, const D& stride)
{
    if constexpr (!Std::is_tuple_v<S>) {
        return coord * stride;
    } else if constexpr (axis == std::tuple_size_v<S>) {
        return 0;
    } else if constexpr (Std::is_tuple_v<C>) {
        return index_of(std::get<axis>(coord), std::get<axis>(shape), std::get<axis>(stride)) +
               index_of<axis + 1>(coord, shape, stride);
    } else if constexpr (axis + 1 == std::tuple_size_v<S>) {
        return index_of(coord, std::get<axis>(shape), std::get<axis>(stride));
    } else {
        const auto size = size_of(std::get<axis>(shape));
        return index_of(coord % size, std::get<axis>(shape), std::get<axis>(stride)) +
               index_of<axis + 1>(coord / size, shape, stride);
    }
}

// The outermost size of an axis, times its stride.
template <class S, class D>
constexpr size_t reach_of(const S& shape, const D& stride)
{
    if constexpr (Std::is_tuple_v<S>) {
        return reach_of(std::get<std::tuple_size_v<S> - 1>(shape), std::get<std::tuple_size_v<S> - 1>(stride));
    } else {
        return shape * stride;
    }
}

}  // namespace library

template <class ShapeType, class StrideType>
struct Layout {
    constexpr Layout(const ShapeType& shape = {}, const StrideType& stride = {}) : shape_(shape), stride_(stride) {}
    constexpr const Layout& layout() const { return *this; }
    constexpr const ShapeType& GetShape() const { return shape_; }
    constexpr const StrideType& GetStride() const { return stride_; }
    constexpr uint32_t GetSize() const
    {
        static_assert(std::tuple_size_v<ShapeType> == 2, "only a layout of rows and columns has a size");
        return std::max(library::reach_of(std::get<0>(shape_), std::get<0>(stride_)),
                        library::reach_of(std::get<1>(shape_), std::get<1>(stride_)));
    }
    template <class C>
    constexpr auto operator()(const C& coord) const
    {
        return library::index_of(coord, shape_, stride_);
    }

private:
    ShapeType shape_;
    StrideType stride_;
};

template <class T>
struct is_layout : std::false_type {};
template <class S, class D>
struct is_layout<Layout<S, D>> : std::true_type {};
template <class T>
constexpr bool is_layout_v = is_layout<T>::value;

template <class S, class D>
constexpr Layout<S, D> MakeLayout(const S& shape, const D& stride)
{
    return {shape, stride};
}
template <class C, class S, class D>
constexpr auto Crd2Idx(const C& coord, const S& shape, const D& stride)
{
    return library::index_of(coord, shape, stride);
}
template <class C, class S, class D>
constexpr auto Crd2Idx(const C& coord, const Layout<S, D>& layout)
{
    return layout(coord);
}

}  // namespace AscendC

#endif
