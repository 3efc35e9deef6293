"""`load_op`: an operator project, called by the names of its OpDef."""

import os
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from npusim.ascendc.arguments import cpp_value
from npusim.ascendc.kernel import PathLike, include_folders, macro_name
from npusim.ascendc.operators import outputs as results
from npusim.ascendc.operators.building import host_files, host_program
from npusim.ascendc.operators.calls import Call, bind, inferred_outputs
from npusim.ascendc.operators.definition import Definition, definition_on
from npusim.ascendc.operators.fields import Layout, fields_of
from npusim.ascendc.operators.host import Refused, ask
from npusim.ascendc.operators.launches import Launch, named_tensors
from npusim.ascendc.operators.project import Project, locate
from npusim.ascendc.operators.tilings import Tiling
from npusim.ascendc.operators.variants import KernelSpec
from npusim.chip import Chip, load_chip
from npusim.errors import InputError
from npusim.runtime.host import current_host
from npusim.runtime.launch import MAX_BLOCKS, Depth, launch
from npusim.runtime.memory.arguments import EmptyTensor
from npusim.runtime.run import Run

if TYPE_CHECKING:
    from npusim.tuning import Search

_LAUNCH_KEYWORDS = ("chip", "options", "kernel_type", "tiling")
_SEARCH_KEYWORDS = (
    "space", "jobs", "constraint", "budget", "seed", "baseline", "compare", "goldens", "tolerances", "cache",
    "scheduler", "progress",
)  # fmt: skip


def load_op(
    folder: PathLike,
    name: str | None = None,
    *,
    defines: Mapping[str, Any] | None = None,
    includes: Iterable[PathLike] = (),
    sources: Iterable[PathLike] = (),
    auto_sync: bool | None = None,
) -> "Operator":
    """The operator `name` of a project with op_host and op_kernel. The name may be left out if there is only one.

    `defines` and `includes` serve both sides, and `sources` are further files of host code. `auto_sync` follows
    the project's CMake files unless it is given. Nothing is compiled until it is needed.
    """
    name, root = locate(Path(folder), name)
    more = [Path(it).absolute() for it in ([sources] if isinstance(sources, str | os.PathLike) else sources)]
    for path in more:
        if not path.is_file():
            raise InputError(f"sources has {str(path)!r}, which is not a file")
    macros = tuple((macro_name(macro), cpp_value(value)) for macro, value in (defines or {}).items())
    return Operator(Project(name, root, tuple(include_folders(includes)), macros, tuple(more), auto_sync))


class Operator:
    """Each method takes the inputs, outputs and attributes by name, and `chip`.

    A launch also takes `options`, `kernel_type` and `tiling`, a dict of changes to the host's choice.
    """

    def __init__(self, project: Project) -> None:
        self.project, self.name = project, project.name
        self._definitions: dict[tuple[Path, str], Definition] = {}

    def __repr__(self) -> str:
        return f"<operator {self.name} of {self.project.root}>"

    def simulate(self, /, **keywords: Any) -> Run:
        """Run the host's tiling function, then the kernel. Outputs are written in place."""
        return self._run(Depth.SIMULATE, keywords)

    def estimate(self, /, **keywords: Any) -> Run:
        """Like `simulate`, but for rules, deadlock and time only. Outputs may be left out."""
        return self._run(Depth.ESTIMATE, keywords)

    def tiling(self, /, **keywords: Any) -> Tiling:
        """What the host chooses: the blocks, the tiling key, the workspace and the tiling data."""
        chip, theirs, ours = self._split(keywords, _LAUNCH_KEYWORDS)
        return self.launch(self._complete(chip, theirs, results.blank), chip, ours.get("tiling")).tiling

    def outputs(self, /, **keywords: Any) -> dict[str, Any]:
        """Arrays of zeros for the outputs that are not given, as the project's shape inference describes them."""
        chip, theirs, _ = self._split(keywords, _LAUNCH_KEYWORDS)
        return {name: results.zeros(it) for name, it in self._inferred(chip, theirs).items()}

    def tune(self, /, **keywords: Any) -> "Search":
        """Vary the host's tiling, which is the baseline, and whose outputs are the goldens. No argument is modified.

        The keys of `space` are fields of the tiling data, template arguments, `blocks`, `tiling_key` and `workspace`.
        The other keywords of `npusim.tune` apply; `goldens=False` ranks tilings without checking their outputs.
        """
        from npusim.tuning import tune

        chip, theirs, ours = self._split(keywords, _LAUNCH_KEYWORDS + _SEARCH_KEYWORDS)
        call = self._complete(chip, theirs, results.blank if ours.get("goldens") is False else results.zeros)
        kernel = self.launch(call, chip, ours.pop("tiling", None))
        space, named = ours.get("space"), ours.get("compare")
        if isinstance(space, Iterable) and not isinstance(space, Mapping):
            ours["space"] = space = list(space)
        tilings = [space] if isinstance(space, Mapping) else list(space) if isinstance(space, list) else []
        tilings += [*(named.values() if isinstance(named, Mapping) else ()), ours.get("baseline")]
        keys = [key for it in tilings if isinstance(it, Mapping) for key in it if key != "kernel_type"]
        ours["baseline"] = {key: kernel.tiling[key] for key in keys} | dict(ours.get("baseline") or {})
        settings = {name: value for name, value in ours.items() if name in ("options", "kernel_type")}
        tensors, ours["goldens"] = results.start_and_goldens(
            kernel, call, chip, settings, ours.get("goldens")
        )
        return tune(kernel, *tensors, chip=chip, blocks=kernel.tiling.blocks, **ours)

    def definition(self, chip: Chip) -> Definition:
        program = self._program(chip)
        if (program, chip.name) not in self._definitions:
            self._definitions[program, chip.name] = definition_on(
                chip, ask(program, chip, "describe", self.name)[0]
            )
        return self._definitions[program, chip.name]

    def launch(self, call: Call, chip: Chip, changes: Mapping[str, Any] | None = None) -> Launch:
        """The kernel for this call, with the host's tiling."""
        definition = self.definition(chip)
        answer, log = ask(self._program(chip), chip, "tile", self.name, call.request(definition, chip))
        if not 1 <= answer["blocks"] <= MAX_BLOCKS:
            raise Refused(
                f"the tiling function of {self.name} sets {answer['blocks']:,} blocks; "
                f"give SetBlockDim a number from 1 to {MAX_BLOCKS:,}"
            )
        raw, spec = bytes(answer["data"]), KernelSpec.of(self.project, definition, call, chip)
        if where := answer["unlisted"].get(answer["key"]):
            try:
                spec.variant(answer["key"]).selection()
            except InputError as error:
                raise Refused(f"{where}: error: {error}") from None
        fields = fields_of(msgspec.convert(answer["structs"], list[tuple[int, Layout]]), len(raw))
        tiling = Tiling(
            self.name, answer["blocks"], answer["key"], sum(answer["workspaces"]), raw, log, fields, spec
        )
        if not isinstance(changes, Mapping | None):
            raise InputError(
                f"tiling is a dict of changes, such as {{'blocks': 8}}, not {type(changes).__name__}"
            )
        return Launch.of(spec, call, tiling.changed(changes or {}))

    def _run(self, depth: Depth, keywords: Mapping[str, Any]) -> Run:
        chip, theirs, ours = self._split(keywords, _LAUNCH_KEYWORDS)
        call = self._complete(chip, theirs, None if depth is Depth.SIMULATE else results.blank)
        if results.is_skipped(self.definition(chip), call):
            raise InputError(f"every output of {self.name} is empty, so CANN would not launch it")
        kernel = self.launch(call, chip, ours.pop("tiling", None))
        return run_launch(kernel, call, depth, chip, **ours)

    def _split(
        self, keywords: Mapping[str, Any], known: Iterable[str]
    ) -> tuple[Chip, dict[str, Any], dict[str, Any]]:
        """The chip, the operator's keywords and npusim's. A name of the OpDef is the operator's."""
        chip = current_host().chip if keywords.get("chip") is None else load_chip(keywords["chip"])
        names = self.definition(chip).names
        ours = {name: keywords[name] for name in known if name in keywords and name not in names}
        theirs = {name: value for name, value in keywords.items() if name not in ours}
        return (
            chip,
            theirs,
            {name: value for name, value in ours.items() if name != "chip" and value is not None},
        )

    def _complete(
        self, chip: Chip, keywords: Mapping[str, Any], make: Callable[[EmptyTensor], Any] | None
    ) -> Call:
        """`make` supplies an output that is missing."""
        call = bind(self.definition(chip), keywords)
        missing = [port.name for port in call.missing_outputs]
        if missing and make is None:
            raise InputError(
                f"cannot simulate {self.name}: give {', '.join(missing)} to hold the results, "
                "or pass what op.outputs(...) makes"
            )
        if not missing or make is None:
            return call
        inferred = self._inferred(chip, keywords)
        return bind(self.definition(chip), {**keywords, **{name: make(inferred[name]) for name in missing}})

    def _inferred(self, chip: Chip, keywords: Mapping[str, Any]) -> dict[str, EmptyTensor]:
        definition = self.definition(chip)
        call = bind(definition, keywords)
        request = call.request(definition, chip, inferring=True)
        return dict(
            inferred_outputs(call, ask(self._program(chip, True), chip, "infer", self.name, request)[0])
        )

    def _program(self, chip: Chip, infers: bool = False) -> Path:
        sources = [path for group in self.project.host_sources(chip.arch) for path in group]
        stamps = tuple((path, path.stat().st_mtime_ns) for path in host_files(self.project, sources))
        return _program(self.project, chip.arch, infers, stamps)


def run_launch(
    kernel: Launch, call: Call, depth: Depth, chip: Chip, kernel_type: Any = None, **options: Any
) -> Run:
    tensors = results.initialised(call, dict(named_tensors(call)), in_place=depth is Depth.SIMULATE)
    return launch(kernel, list(tensors.values()), options, depth, chip, kernel.tiling.blocks, kernel_type)


@lru_cache(maxsize=64)
def _program(project: Project, arch: int, infers: bool, stamps: object) -> Path:
    return host_program(project, arch, infers)
