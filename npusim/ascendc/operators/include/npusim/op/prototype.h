// REG_OP describes an operator to the graph engine. The OpDef says the same, so this text is dropped.
#pragma once

namespace npusim::op {
struct Prototype {
    constexpr Prototype Next() const { return {}; }
};
}  // namespace npusim::op

#define REG_OP(type) constexpr auto NPUSIM_FRESH_NAME = ::npusim::op::Prototype()
#define INPUT(...) Next()
#define OPTIONAL_INPUT(...) Next()
#define DYNAMIC_INPUT(...) Next()
#define OUTPUT(...) Next()
#define DYNAMIC_OUTPUT(...) Next()
#define ATTR(...) Next()
#define REQUIRED_ATTR(...) Next()
#define DATATYPE(...) Next()
#define OP_END_FACTORY_REG(type) Next();
