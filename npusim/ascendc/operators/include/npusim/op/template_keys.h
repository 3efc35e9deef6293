// ASCENDC_TPL_*: a tiling key that packs a kernel's template arguments. The host packs, and operators/keys.py unpacks.
#pragma once

#include "npusim/op/template_numbers.h"

#define ASCENDC_TPL_1_BW 1
#define ASCENDC_TPL_2_BW 2
#define ASCENDC_TPL_4_BW 4
#define ASCENDC_TPL_8_BW 8
#define ASCENDC_TPL_UI_RANGE 0
#define ASCENDC_TPL_UI_LIST 1
#define ASCENDC_TPL_UI_MIX 2
#define ASCENDC_TPL_INPUT(index) (100000000 + (index))
#define ASCENDC_TPL_OUTPUT(index) (900000000 + (index))

#define ASCENDC_TPL_DTYPE_DECL(name, ...) NPUSIM_CHOICES("number", #name, 8, __VA_ARGS__)
#define ASCENDC_TPL_DATATYPE_DECL(name, ...) NPUSIM_CHOICES("dtype", #name, 8, __VA_ARGS__)
#define ASCENDC_TPL_FORMAT_DECL(name, ...) NPUSIM_CHOICES("format", #name, 8, __VA_ARGS__)
#define ASCENDC_TPL_UINT_DECL(name, bits, ...) NPUSIM_CHOICES("listed", #name, bits, __VA_ARGS__)
#define ASCENDC_TPL_BOOL_DECL(name, ...) NPUSIM_CHOICES("number", #name, 1, __VA_ARGS__)
#define ASCENDC_TPL_KERNEL_TYPE_DECL(name, ...) NPUSIM_CHOICES("kernel_type", #name, 8, __VA_ARGS__)
#define ASCENDC_TPL_DTYPE_SEL(name, ...) NPUSIM_CHOICES("number", #name, 0, __VA_ARGS__)
#define ASCENDC_TPL_DATATYPE_SEL(name, ...) NPUSIM_CHOICES("dtype", #name, 0, __VA_ARGS__)
#define ASCENDC_TPL_FORMAT_SEL(name, ...) NPUSIM_CHOICES("format", #name, 0, __VA_ARGS__)
#define ASCENDC_TPL_UINT_SEL(name, ...) NPUSIM_CHOICES("listed", #name, 0, __VA_ARGS__)
#define ASCENDC_TPL_BOOL_SEL(name, ...) NPUSIM_CHOICES("number", #name, 0, __VA_ARGS__)
#define ASCENDC_TPL_SHARED_KERNEL_TYPE_SEL(name, ...) NPUSIM_CHOICES("kernel_type", #name, 0, __VA_ARGS__)
#define ASCENDC_TPL_KERNEL_TYPE_SEL(...) NPUSIM_CHOICES("kernel_type", "", 0, __VA_ARGS__)
#define ASCENDC_TPL_DETERMINISTIC_SEL(...) NPUSIM_CHOICES("deterministic", "", 0, __VA_ARGS__)
#define ASCENDC_TPL_TILING_STRUCT_SEL(...) NPUSIM_CHOICES("struct", #__VA_ARGS__, 0, 0)

#ifdef NPUSIM_OPERATOR_KERNEL

// These stay in the text for operators/keys.py.
#define NPUSIM_CHOICES(...) (__VA_ARGS__)
#define ASCENDC_TPL_ARGS_SEL(...) [__VA_ARGS__]
#define ASCENDC_TPL_ARGS_DECL(type, ...) \
    npusim_declared_keys { __VA_ARGS__ }
#define ASCENDC_TPL_SEL(...) \
    npusim_selected_keys { __VA_ARGS__ }

#elif defined(NPUSIM_PRELUDE_H)

// Without its project, a kernel is launched with its template arguments.
#define ASCENDC_TPL_ARGS_DECL(...)
#define ASCENDC_TPL_SEL(...)

#else

namespace npusim::op {

struct Choices {
    std::string kind, name;
    uint32_t bits;
    std::vector<uint64_t> values;
};
uint64_t tiling_key(const std::vector<Choices>& declared, const std::vector<std::vector<Choices>>& selected,
                    const std::vector<uint64_t>& arguments);
template <class... Values>
std::vector<uint64_t> numbers(Values... values)
{
    return {static_cast<uint64_t>(values)...};
}

}  // namespace npusim::op

#define INVALID_TILING_KEY UINT64_MAX
#define NPUSIM_CHOICES(kind, name, bits, ...) \
    ::npusim::op::Choices                     \
    {                                         \
        kind, name, bits, { __VA_ARGS__ }     \
    }
#define ASCENDC_TPL_ARGS_SEL(...) \
    std::vector<::npusim::op::Choices> { __VA_ARGS__ }
#define ASCENDC_TPL_ARGS_DECL(type, ...) \
    static const std::vector<::npusim::op::Choices> npusim_declared { __VA_ARGS__ }
#define ASCENDC_TPL_SEL(...) \
    static const std::vector<std::vector<::npusim::op::Choices>> npusim_selected { __VA_ARGS__ }
#define GET_TPL_TILING_KEY(...) \
    ::npusim::op::tiling_key(npusim_declared, npusim_selected, ::npusim::op::numbers(__VA_ARGS__))
#define ASCENDC_TPL_SEL_PARAM(context, ...) (context)->SetTilingKey(GET_TPL_TILING_KEY(__VA_ARGS__))

#endif
