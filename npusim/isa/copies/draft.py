"""What the planners of all transfers share: the route, element types and the vendor's order of checks."""

from collections.abc import Sequence
from typing import Any

from npusim.chip.hardware import Buffer, Pipe
from npusim.isa.copies.paths import PATHS, Form, table_arch
from npusim.isa.draft import DTYPE_MISMATCH, FIELD_RANGE, NO_OP, NO_PATH, UNSUPPORTED_DTYPE, Draft
from npusim.program.findings import rule
from npusim.program.footprint import Footprint
from npusim.program.operands import GM_OFFSET_MASK
from npusim.program.plan import Plan, Port, Target, VendorCheck
from npusim.program.steps import Step
from npusim.program.work import TransferWork

UNCONFIRMED_PATH = rule(
    "unconfirmed-copy-path",
    "route",
    "warning",
    "The vendor's manual does not list this transfer for the architecture, though it may exist.",
)
EMULATED_PATH = rule(
    "emulated-copy-path",
    "route",
    "warning",
    "The chip has no such path: software goes through a GM workspace and needs a registered Matmul object.",
)
UNDOCUMENTED_DTYPE = rule(
    "undocumented-dtype",
    "dtype",
    "warning",
    "The vendor's manual does not list this element type for the instruction, but nothing enforces that.",
)
OVERLAPPING_OUTPUT = rule(
    "overlapping-output",
    "range",
    "warning",
    "A transfer's strides make it write some bytes twice, in an order that is not defined.",
)

_VENDOR_ORDER = ("path", "align", "count", "range", "dtype", "nz2nd", "pad", "slice", "extent")
_MOST_CELLS_TO_COMPARE = 1 << 18


class CopyDraft(Draft):
    """A transfer's plan in the making. `arch` indexes tables; messages name `target.arch`."""

    def __init__(self, name: str, target: Target, ports: tuple[Port, ...]) -> None:
        super().__init__(name, target, ports, ("dst", "src", "cbuf_workspace"))
        self.arch = table_arch(target.arch)
        self.dst, self.src = ports[:2]
        self.pipe = Pipe.MTE2 if self.src.buffer is Buffer.GM else Pipe.MTE3
        self.has_vendor_ids = True
        self.sums_floats = self.waits_for_pipe = False

    def nbytes(self, elements: int) -> int:
        """The size of so many source elements."""
        return elements * self.src.bits // 8

    def wide_stride(self, name: str, value: int, low: int, unit: str) -> int:
        """Check a 64-bit field, which never wraps, and bring it within reach of a GM array."""
        value = self.whole(name, value)
        if not low <= value <= GM_OFFSET_MASK:
            message = f"{name} is {value:,} {unit}, outside {low:,} to {GM_OFFSET_MASK:,}; correct the stride"
            self.report(FIELD_RANGE, message, "range" if value == 0 else None)
        return min(max(value, min(low, 0)), GM_OFFSET_MASK)

    def route(self, form: Form) -> bool:
        """Take the pipe of this form's path; False, with a finding, if there is none."""
        path = PATHS.get((form, self.src.buffer, self.dst.buffer))
        wanted = f"{form.value} from {self.src.buffer.name} to {self.dst.buffer.name}"
        arch = self.target.arch
        if path is None or not (path.exists_on(arch) or arch != self.arch):
            self.report(NO_PATH, f"architecture {arch} has no {wanted}; {self._alternatives(form)}", "path")
            return False
        self.pipe = path.pipe
        if self.arch in path.emulated:
            self.report(
                EMULATED_PATH,
                f"on architecture {arch} the {wanted} goes through a GM workspace and needs a registered Matmul "
                "object; it is simulated and timed as a direct copy, so go through GM yourself for a true cost",
            )
        elif self.arch not in path.documented:
            self.report(
                UNCONFIRMED_PATH,
                f"the vendor's manual lists no {wanted} on architecture {arch}; it is simulated as on the "
                "others, so confirm it on a chip",
            )
        return True

    def _alternatives(self, form: Form) -> str:
        if self.dst.buffer in (Buffer.L0A, Buffer.L0B):
            return "use load_data"
        here = [key for key, path in PATHS.items() if path.exists_on(self.arch)]
        others = [f"the {key[0].value}" for key in here if key[1:] == (self.src.buffer, self.dst.buffer)]
        if others:
            return f"use {' or '.join(others)}"
        routes = [f"{source.name} to {target.name}" for kind, source, target in here if kind is form]
        return f"it goes from {', '.join(routes)}" if routes else "it lacks this form on every path"

    def require_one_dtype(self) -> None:
        if self.dst.dtype is not self.src.dtype:
            self.report(
                DTYPE_MISMATCH,
                f"dst is {self.dst.dtype} but src is {self.src.dtype}, and a copy converts nothing; "
                "use one type, or reinterpret_cast",
            )

    def require_widths(self, widths: Sequence[float]) -> None:
        """The source's elements must have one of these sizes in bytes."""
        if self.src.bits / 8 not in widths:
            self.report(
                UNSUPPORTED_DTYPE,
                f"this form takes elements of {' or '.join(map(str, widths))} B, and {self.src.dtype} has "
                f"{self.src.bits / 8:g} B; reinterpret the data as a type of such a size",
                "dtype",
            )

    def advise_whole_gm_elements(self) -> None:
        for index, operand in enumerate((self.dst, self.src)):
            if operand.buffer is Buffer.GM and operand.bits > 8:
                self.advised_alignments[index] = operand.bits // 8

    def warn_of_overlap(self, written: Footprint, fix: str) -> None:
        if _overlaps_itself(written):
            self.report(OVERLAPPING_OUTPUT, f"parts of dst are written twice, in no defined order; {fix}")

    def vendor_extent(self, operand: int, nbytes: int) -> None:
        """The vendor's checker wants this many bytes in the operand, if it is on the chip."""
        if self.ports[operand].buffer is not Buffer.GM and self.target.features.checker_sees_copy_extents:
            reason = f"it wants {self.roles[operand]} to hold {nbytes:,} B"
            self.vendor.append(VendorCheck("extent", reason, operand, min_size=nbytes))

    def is_empty(self, **sizes: int) -> bool:
        """Whether one of these fields is zero; if so, with a warning."""
        zero = next((name for name, size in sizes.items() if size == 0), None)
        if zero is not None:
            self.report(NO_OP, f"{zero} is 0, so nothing moves; skip the call or correct the size")
        return zero is not None

    def nothing(self) -> Plan:
        """The plan of a call that moves no byte, wherever its operands start."""
        self.alignments = [1] * len(self.ports)
        self.advised_alignments.clear()
        self._order_vendor_checks()
        return self.finish(self.pipe)

    def transfer(self, steps: Sequence[Step], nbytes: int, *, unit_flag: int = 0, **work: Any) -> Plan:
        """The finished plan; `work` are further fields of its TransferWork."""
        steps = [step for step in steps if step.dst]
        touched = [cells for step in steps for cells in (step.dst, *step.sources) if cells]
        for operand in (0, 1):
            if self.ports[operand].buffer is not Buffer.GM:
                alignment = self.alignments[operand]
                reason = f"{self.roles[operand]} does not start at a multiple of {alignment} B"
                self.vendor.append(VendorCheck("align", reason, operand, alignment=alignment))
                self.vendor_extent(operand, max((f.high for f in touched if f.operand == operand), default=0))
        self._order_vendor_checks()
        reads_dst = any(cells.operand == 0 for step in steps for cells in step.sources)
        return self.finish(
            self.pipe,
            steps,
            TransferWork(self.src.buffer, self.dst.buffer, nbytes, **work),
            atomic=reads_dst and self.dst.buffer is Buffer.GM,
            sums_floats=self.sums_floats,
            waits_for_pipe=self.waits_for_pipe
            or (self.pipe is Pipe.MTE1 and self.dst.buffer is not Buffer.UB),
            unit_flag=unit_flag,
            self_ordered=self.dst.buffer is Buffer.FB,  # a sample drains with its scales and no barrier
        )

    def _order_vendor_checks(self) -> None:
        checks = self.vendor if self.has_vendor_ids else []
        self.vendor = sorted(checks, key=lambda check: _VENDOR_ORDER.index(check.id))


def _overlaps_itself(cells: Footprint) -> bool:
    span = cells.width
    for stride, count in sorted(zip(cells.strides, cells.shape, strict=True)):
        if count > 1 and stride < span:
            if cells.cells * cells.width > cells.high - cells.low:
                return True
            return cells.cells <= _MOST_CELLS_TO_COMPARE and cells.repeats_bytes  # interleaving may be exact
        span += (count - 1) * stride
    return False
