// A vector function is recorded, not run: each operation goes on a tape, which Python gets at the function's end.
#ifndef NPUSIM_REGISTERS_TAPE_H
#define NPUSIM_REGISTERS_TAPE_H

#include "npusim/wire.h"

namespace npusim::registers {

// What a register holds: the number of its function, and of the instruction that made it. 0 was never written.
using Value = uint64_t;

// `name` is a row of isa/regbase/operations.py or accesses.py. With no `label` it is part of the operation before.
struct Operation {
    const char* label;
    const char* name;
    const char* dtype = "uint8";
    int64_t variant = 0;
    const char* source = nullptr;  // the sources' dtype, where that differs
};

struct Place {
    const volatile void* address;
    const void* variable;  // accesses through one register stay in order
    int64_t amount = 0;
};

Value emit(const Operation& operation, Value mask = 0, Value a = 0, Value b = 0, Value c = 0);
Value emit_at(const Operation& operation, const Place& place, Value mask = 0, Value a = 0, Value b = 0, Value c = 0);
Value constant(uint64_t bits);
bool is_written(Value value);
void show(Value value, const char* dtype, uint32_t mark, uint32_t count);

// The AR register, which counts the bytes that Squeeze has kept.
struct Squeezed {
    Value total, before, mask;
};
Squeezed& squeezed(bool clear = false);

// The outermost one delimits a function.
struct Scope {
    __attribute__((always_inline, nodebug)) Scope() { uses_vector(), open(); }
    ~Scope();
    Scope(const Scope&) = delete;
    void open();
};

}  // namespace npusim::registers

#endif
