"""Tuning the launches of a script that knows nothing of `tune`."""

from collections.abc import Mapping, Sequence
from typing import Any

from npusim.asc.frontend.constexpr import ConstExpr
from npusim.chip import Chip
from npusim.errors import InputError, did_you_mean
from npusim.kernels.problem import Config
from npusim.runtime.host import hosting
from npusim.runtime.kernel_type import KernelType
from npusim.runtime.launch import Depth, Kernel, Parameter, launch
from npusim.runtime.memory.arguments import EmptyTensor, bare, is_tensor
from npusim.runtime.run import program_of
from npusim.tuning.arguments import Arguments
from npusim.tuning.coverage import coverage_of
from npusim.tuning.goldens import same_values
from npusim.tuning.search import tune_call


class LaunchTuner:
    """For `Host.before_launch`: tunes each distinct launch of a kernel that has the keys as parameters.

    The launch's own values are the baseline, and with `same_outputs` what it writes is the goldens.
    """

    def __init__(
        self,
        space: Mapping[str, Sequence[Any]] | None,
        named: Mapping[str, Config] | None,
        same_outputs: bool,
    ) -> None:
        self._space, self._named, self._same_outputs = space, named, same_outputs
        self._keys = list(
            dict.fromkeys(key for keys in (space or {}, *(named or {}).values()) for key in keys)
        )
        self._tuned: set[tuple[object, ...]] = set()
        self._passed_over: dict[str, list[str]] = {}  # the parameters of kernels that lack a key

    def __call__(
        self,
        kernel: Kernel,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        chip: Chip,
        blocks: int,
        kernel_type: KernelType | None,
    ) -> None:
        given = {it.name: it.default for it in kernel.parameters}
        if any(key not in (*given, "blocks") for key in self._keys):
            self._passed_over[kernel.name] = [*given, "blocks"]
            return
        arguments = _by_keyword(kernel.parameters, args, kwargs)
        identity = (kernel, chip.name, blocks, *map(_outline, arguments.by_slot.values()))
        if identity in self._tuned:
            return
        self._tuned.add(identity)
        given |= {**arguments.keywords, "blocks": blocks}
        given = {name: ConstExpr.unwrap(value) for name, value in given.items()}
        baseline = {key: given.pop(key) for key in self._keys}
        outputs = self._same_outputs and _outputs(kernel, arguments, chip, blocks, kernel_type)
        tune_call(
            kernel,
            arguments,
            chip=chip,
            blocks=blocks,
            kernel_type=kernel_type,
            space=self._space,
            compare=self._named and {name: {**baseline, **config} for name, config in self._named.items()},
            baseline=baseline,
            goldens=None if isinstance(outputs, str) else outputs,
            why_no_goldens=outputs if isinstance(outputs, str) else None,
            shape={name: value for name, value in given.items() if type(value) in (bool, int, float, str)},
        )

    def require_a_match(self) -> None:
        """Raise InputError if kernels were launched, but none had the keys."""
        if self._passed_over and not self._tuned:
            name, parameters = next(iter(self._passed_over.items()))
            key = next(key for key in self._keys if key not in parameters)
            raise InputError(
                f"{name} has no parameter {key!r}.{did_you_mean(key, parameters)} It has {', '.join(parameters)}"
            )


def _by_keyword(declared: Sequence[Parameter], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Arguments:
    """So that a tiling's keywords can replace what the script passed by position."""
    parameters = [it for it in declared if it.by_position][: len(args)]
    if len(parameters) < len(args) or not all(it.by_name for it in parameters):
        return Arguments(args, kwargs)
    return Arguments((), {**{it.name: value for it, value in zip(parameters, args, strict=True)}, **kwargs})


def _outline(value: Any) -> object:
    return (tuple(bare(value).shape), str(bare(value).dtype)) if is_tensor(value) else repr(value)


def _outputs(
    kernel: Kernel, arguments: Arguments, chip: Chip, blocks: int, kernel_type: KernelType | None
) -> dict[str, Any] | str:
    """The results that the launch changes, as it leaves them; or why it cannot serve as a reference."""
    if any(isinstance(tensor, EmptyTensor) for tensor in arguments.tensors):
        return "the script's launch has a tensor made by npusim.empty"
    after = arguments.copied()
    with hosting(observer=None, before_launch=None, l2=None):
        run = launch(kernel, after.positional, after.keywords, Depth.SIMULATE, chip, blocks, kernel_type)
    if not run.ok:
        return f"the script's own launch has the error {run.errors[0].rule}"
    names, results = arguments.names(kernel), coverage_of(program_of(run))
    workspaces = [bare(after.by_slot[slot]) for slot, name in names.items() if name in results.workspaces]
    changed = {
        names[slot]: bare(tensor)
        for slot, tensor in after.by_slot.items()
        if is_tensor(tensor)
        and not any(bare(tensor) is workspace for workspace in workspaces)
        and not same_values(bare(tensor), bare(arguments.by_slot[slot]))
    }
    return (
        changed
        or "the script's own launch changes no value; give it inputs other than zeros, and fresh outputs"
    )
