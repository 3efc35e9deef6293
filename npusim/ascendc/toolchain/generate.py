"""The generated headers: the C++ of every declaration of the API."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from importlib import import_module
from inspect import Parameter, signature
from pkgutil import walk_packages
from typing import Any

from npusim.api.declarations import DECLARED, SPELLINGS, Call, Enumeration, Place, Record, Text
from npusim.ascendc.bridge.values import FIRST_LACKING, key_of, parameter_names
from npusim.ascendc.signatures import Signature, Variable, expanded, fields, folded, overloads, snake, split
from npusim.ascendc.toolchain.aliases import alias_files
from npusim.ascendc.toolchain.targets import TARGETS
from npusim.chip import Buffer, load_chip

_DECLARING_PACKAGES = ("npusim.api", "npusim.ascendc.host", "npusim.ascendc.builtins")

# The first of these that a function's name starts with says which kind of core it shows to be needed.
_SIGNS = {
    "npusim.api.cube": "npusim::uses_cube(); ",
    "npusim.api.loads": "npusim::uses_cube(); ",
    "npusim.api.vector.registers": "",
    "npusim.api.vector": "npusim::uses_vector(); ",
    "npusim.api.adv.host": "",
    "npusim.api.adv": "npusim::uses_vector(); ",
    "npusim.api.regbase": "npusim::uses_vector(); ",
    "npusim.api.cross_core:cross_core": "npusim::uses_vector(); ",
    "npusim.api.copies:data_copy_pad": "npusim::uses_vector(); ",
    "npusim.ascendc.builtins.cube": "npusim::uses_cube(); ",
    "npusim.ascendc.builtins.vector": "npusim::uses_vector(); ",
}


def generated_files() -> dict[str, str]:
    """The text of each, by its path."""
    for package in _DECLARING_PACKAGES:
        for module in walk_packages(import_module(package).__path__, f"{package}."):
            import_module(module.name)
    parts: dict[str, list[str]] = defaultdict(list)
    methods: dict[tuple[Place, str], list[str]] = defaultdict(list)
    for declared in _in_order():
        place = declared.place
        types, calls = parts[f"{place.header}.types.h"], parts[f"{place.header}.calls.h"]
        if isinstance(declared, Call):
            owner = declared.function.__qualname__.rpartition(".")[0]
            texts = [_function(declared, one) for text in declared.signatures for one in overloads(text)]
            if owner:
                methods[place._replace(module="", namespace="", archs=()), owner] += texts
            else:
                calls.append(_placed(place, "\n".join(texts)))
        elif isinstance(declared, Record):
            types.append(_placed(place, _struct(declared)))
        else:
            types.append(
                _placed(place, _enum(declared) if isinstance(declared, Enumeration) else declared.text)
            )
    for (place, owner), texts in methods.items():
        parts[f"{place.header}.types.h"].append(" \\\n".join([f"#define NPUSIM_METHODS_{owner}", *texts]))
    parts["sizes.h"] = list(_sizes())
    files = {name: _guarded(name, texts) for name, texts in parts.items()}
    files["names.json"] = json.dumps(_names())
    return {f"npusim/generated/{name}": text for name, text in files.items()} | alias_files()


def _in_order() -> list[Call | Record | Enumeration | Text]:
    """Enumerations first, and each struct before whatever names it; else by module, however those were imported."""
    by_module = sorted(DECLARED, key=lambda it: (not isinstance(it, Enumeration), it.place.module))
    records = [it for it in by_module if isinstance(it, Record)]
    ordered: dict[int, Call | Record | Enumeration | Text] = {}

    def enter(declared: Call | Record | Enumeration | Text) -> None:
        text = (
            declared.fields
            if isinstance(declared, Record)
            else declared.text
            if isinstance(declared, Text)
            else ""
        )
        words = set(re.findall(r"\w+", text))
        for record in records:
            if record.name in words and record is not declared and id(record) not in ordered:
                enter(record)
        ordered.setdefault(id(declared), declared)

    for declared in by_module:
        enter(declared)
    return list(ordered.values())


def _guarded(name: str, texts: list[str]) -> str:
    guard = "NPUSIM_GENERATED_" + name.upper().replace(".", "_")
    return "\n".join([f"#ifndef {guard}", f"#define {guard}", *texts, "#endif", ""])


def _placed(place: Place, text: str) -> str:
    if place.namespace:
        text = f"namespace {place.namespace} {{\n{text}\n}}"
    if place.archs:
        text = f"#if {' || '.join(f'NPUSIM_ARCH == {arch}' for arch in place.archs)}\n{text}\n#endif"
    return text


def _sizes() -> Iterator[str]:
    """The buffers' sizes, which programs use as constants."""
    for arch, target in TARGETS.items():
        chip = load_chip(target.chip)
        yield f"#if NPUSIM_ARCH == {arch}"
        for buffer in Buffer:
            if buffer is not Buffer.GM:
                yield f"#define NPUSIM_{buffer.name}_CAPACITY {chip.capacity(buffer)}"
                yield f"#define NPUSIM_{buffer.name}_USABLE {chip.usable(buffer)}"
        yield "#endif"


def _enum(declared: Enumeration) -> str:
    members = [f"{name} = {member.value}" for name, member in declared.members.__members__.items()]
    members += [f"{name} = {FIRST_LACKING + at}" for at, name in enumerate(declared.lacking)]
    members += [f"{alias} = {name}" for alias, name in declared.aliases.items()]
    return (
        f"enum {'class ' * declared.scoped}{declared.name} : {declared.underlying} {{ {', '.join(members)} }};\n"
        f'inline const char* npusim_enum_name({declared.name}) {{ return "{key_of(declared)}"; }}'
    )


def _struct(declared: Record) -> str:
    members = fields(declared.fields)
    by_name = {name: member for member in members for name in member.name.split("|")}
    template = [
        variable
        for one in overloads(f"template <{declared.template}> void f()")
        for variable in one.template or ()
    ]
    lines = [_template(template) if template else "", f"struct {declared.name} {{"]
    for member in members:
        first, *others = member.name.split("|")
        field = f"{member.type} {first}{_extent(member)} = {member.default or '{}'};"
        lines.append(f"union {{ {field} {member.type} {', '.join(others)}; }};" if others else field)
    if declared.constructors:
        lines.append(f"constexpr {declared.name}() {{}}")
    lines += [_constructor(declared.name, by_name, text) for text in declared.constructors]
    sent = [member.name.split("|")[0] for member in members if member.name not in split(declared.ignored)]
    wanted = [_template_value(one) for one in template if folded(one.name) in parameter_names(declared.make)]
    puts = " ".join(f"npusim::put({value});" for value in (*sent, *wanted))
    lines += [
        f'NPUSIM_UNWATCHED void npusim_put() const {{ npusim::put_item(npusim::Tag::Struct, "{key_of(declared)}");',
        f"{puts} npusim::put_item(npusim::Tag::End); }}",
        f"template <class = void> void npusim_get() {{ {' '.join(f'npusim::get(this->{name});' for name in sent)} }}",
        expanded(declared.members),
        "};",
    ]
    return "\n".join(filter(None, lines))


def _constructor(name: str, members: dict[str, Variable], text: str) -> str:
    parameters, copies = [], []
    simple: list[str] = []
    for field, *default in (split(part, "=") for part in split(text)):
        member = members[field]
        parameters.append(" = ".join([f"const {member.type} {field}In{_extent(member)}", *default]))
        if member.extent is None:
            simple.append(field)
        else:
            copies.append(f"for (int at = 0; at < {member.extent}; ++at) {field}[at] = {field}In[at];")
    initialisers = ": " * bool(simple) + ", ".join(
        f"{field}({field}In)" for field in members if field in simple
    )
    return f"constexpr {name}({', '.join(parameters)}) {initialisers} {{ {' '.join(copies)} }}"


def _extent(variable: Variable) -> str:
    return "" if variable.extent is None else f"[{variable.extent}]"


def _declarator(variable: Variable) -> str:
    """An array's extent may be another parameter, so it is left out."""
    text = f"{variable.type} {variable.name}{'' if variable.extent is None else '[]'}"
    return text if variable.default is None else f"{text} = {variable.default}"


def _template(parameters: list[Variable]) -> str:
    return f"template <{', '.join(map(_declarator, parameters))}>"


def _template_value(parameter: Variable) -> str:
    if parameter.type.endswith("&"):
        return f"npusim::value_of<{parameter.name}>(0)"
    return f"npusim::Dtype<{parameter.name}>()" if parameter.is_type else parameter.name


def _function(declared: Call, one: Signature) -> str:
    function = declared.function
    target = f"{function.__module__}:{function.__qualname__}"
    keywords, values = zip(("", ""), *_arguments(function, one), strict=True)
    sign = next((sign for start, sign in _SIGNS.items() if target.startswith(start)), "")
    sent = ",".join(keyword for keyword in keywords[1:] if keyword is not None)
    call = f'("{target}|{sent}"{", ".join(values)})'
    if one.result == "true":  # it cannot fail, so there is no need to wait for Python
        result, body = "bool", f"npusim::call{call}; return true;"
    else:
        result, body = one.result, f"return npusim::call<{one.result.removeprefix('static ')}>{call};"
    return (
        f"{'' if one.template is None else _template(one.template)} inline {result} {one.name}"
        f"({', '.join(map(_declarator, one.parameters))}) {one.qualifier} "
        f"{{ {sign}{body} }}"
    ).strip()


def _arguments(function: Callable[..., Any], one: Signature) -> Iterator[tuple[str | None, str]]:
    """Each argument's keyword, which is "" if it goes by position and None if it is only an output, and its C++."""
    taken = signature(function).parameters
    names = [name for name, it in taken.items() if it.kind not in (it.VAR_POSITIONAL, it.VAR_KEYWORD)]
    open_ended = any(it.kind is Parameter.VAR_KEYWORD for it in taken.values())
    sent: list[str] = []
    if "." in function.__qualname__:
        sent.append("")
        yield "", "npusim_self()"
    for parameter in one.parameters:
        if not parameter.name:
            continue
        name, value = snake(parameter.name.rstrip(".")), parameter.name
        if parameter.extent is not None:
            value = f"npusim::span({value}, {parameter.extent})"
        if parameter.is_output and name not in names and not open_ended:
            yield None, f"npusim::out({value})"
            continue
        in_place = not any(sent) and (name not in names or names.index(name) == len(sent))
        sent.append(
            "" if in_place and (name not in names or taken[name].kind is not Parameter.KEYWORD_ONLY) else name
        )
        value += "..." if parameter.type.endswith("...") else ""
        yield sent[-1], f"npusim::in_out({value})" if parameter.is_output else value
    for parameter in one.template or ():
        name = snake(parameter.name)
        if name in names or (open_ended and parameter.name[:1].islower()):
            sent.append(name)
            yield name, _template_value(parameter)
    try:
        signature(function).bind(
            *[None] * (sent.count("") + ("fiber" in names)), **dict.fromkeys(filter(None, sent))
        )
    except TypeError as error:
        raise TypeError(f"{one.name} does not fit {function.__qualname__}: {error}") from None


def _names() -> dict[str, str]:
    """From the Python names that messages use to the C++ names. Of several, the first declared wins."""
    names = dict(SPELLINGS)
    for declared in _in_order():
        if isinstance(declared, Call) and declared.place.header != "builtins":
            for one in overloads(declared.signatures[0]):
                names.setdefault(declared.function.__name__, one.name)
                for parameter in (*one.parameters, *(one.template or ())):
                    first, *rest = parameter.name.split("_")
                    names.setdefault(snake(parameter.name), first + "".join(map(str.title, rest)))
        elif isinstance(declared, Record):
            theirs = parameter_names(declared.make)
            for member in fields(declared.fields):
                for name in member.name.split("|"):
                    names.setdefault(theirs.get(folded(name), snake(name)), name)
        elif isinstance(declared, Enumeration):
            python = declared.members.__name__
            for name in declared.members.__members__:
                names[f"{python}.{name}"] = f"{declared.name}::{name}" if declared.scoped else name
    names |= {f"asc.{python}": name for python, name in names.items()}
    return {python: name for python, name in names.items() if python != name}
