// The host's side of a launch.
#include <algorithm>
#include <cstdio>

#include "runtime.h"

namespace npusim {
namespace {

struct Staged {
    const Unit* unit = nullptr;
    int number = 0;
    const char* identity = nullptr;
    std::string arguments;
    std::vector<Parameter> parameters;
};
thread_local Staged staged;

std::vector<const Unit*>& units()
{
    static auto& all = *new std::vector<const Unit*>;
    return all;
}

}  // namespace

void add_unit(const Unit* unit) { units().push_back(unit); }

Twin& twin()
{
    static Twin only = {};
    return only;
}

int built_architecture() { return units().empty() ? 0 : units().front()->architecture; }

void stage_kernel(const Unit* unit, int number, const char* identity) { staged = {unit, number, identity, {}, {}}; }

void stage_argument(const void* value, Parameter parameter)
{
    staged.arguments.append(static_cast<const char*>(value), parameter.size);
    staged.arguments.resize(argument_room(staged.arguments.size()));
    staged.parameters.push_back(parameter);
}

void launch_staged(int64_t blocks)
{
    const Staged kernel = std::exchange(staged, {});
    fflush(nullptr);  // the launch's report comes after what the program has printed so far
    for (size_t sent = call<size_t>("npusim.ascendc.program:count_units"); sent < units().size(); ++sent) {
        const Unit* unit = units()[sent];
        call("npusim.ascendc.program:add_unit", uint64_t(unit), Bytes{unit->begin, size_t(unit->end - unit->begin)});
    }
    call("npusim.ascendc.program:launch", uint64_t(kernel.unit), kernel.number, kernel.identity, blocks,
         Bytes{kernel.arguments.data(), kernel.arguments.size()}, kernel.parameters, twin().key);
}

}  // namespace npusim
