"""The parameter structs and enumerations as C++ has them: order, widths, defaults and constructors."""
