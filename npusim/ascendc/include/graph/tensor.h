// A shape, as the library's host functions take it.
#ifndef NPUSIM_GRAPH_TENSOR_H
#define NPUSIM_GRAPH_TENSOR_H

#include <functional>
#include <numeric>

#include "graph/types.h"

namespace ge {

class Shape {
public:
    Shape() = default;
    explicit Shape(const std::vector<int64_t>& dims) : dims_(dims) {}
    size_t GetDimNum() const { return dims_.size(); }
    int64_t GetDim(size_t index) const { return index < dims_.size() ? dims_[index] : 0; }
    std::vector<int64_t> GetDims() const { return dims_; }
    int64_t GetShapeSize() const
    {
        return dims_.empty() ? 0 : std::accumulate(dims_.begin(), dims_.end(), int64_t{1}, std::multiplies<>());
    }
    uint32_t SetDim(size_t index, int64_t value)
    {
        if (index >= dims_.size()) {
            return UINT32_MAX;
        }
        dims_[index] = value;
        return 0;
    }
    void npusim_put() const { npusim::put(dims_); }

private:
    std::vector<int64_t> dims_;
};

}  // namespace ge

#endif
