"""The memory hierarchy as boxes and arrows. Only what the run used is drawn."""

from dataclasses import dataclass
from typing import NamedTuple

from npusim.chip import Buffer
from npusim.program.work import TransferWork
from npusim.report.html.rendering import metric, percent
from npusim.report.units import size
from npusim.runtime.run import Run, program_of, timing_of
from npusim.timing import Explanation
from npusim.timing.cache import LINE, SECTOR

Point = tuple[int, int]

# Left, top, width and height.
_PLACES = {
    "L1": (440, 130, 100, 100),
    "L0A": (680, 130, 90, 44),
    "L0B": (680, 186, 90, 44),
    "BT": (680, 242, 90, 40),
    "FB": (680, 290, 90, 40),
    "Cube": (800, 130, 130, 100),
    "L0C": (960, 130, 90, 100),
    "UB": (440, 330, 100, 90),
    "Vector": (800, 345, 130, 75),
}
_HBM_LEFT, _L2_LEFT, _MEMORY_WIDTH, _WIDTH, _MARGIN = 2, 190, 110, 1052, 26

# The middle of the label, then the corners of the arrow.
_ROUTES: dict[str, tuple[Point, ...]] = {
    "L0C->GM": ((370, 105), (1005, 130), (1005, 105), (300, 105)),
    "GM->L0A": ((370, 60), (300, 60), (725, 60), (725, 130)),
    "GM->L0B": ((370, 15), (300, 15), (662, 15), (662, 194), (680, 194)),
    "GM->L1": ((370, 160), (300, 160), (440, 160)),
    "L1->GM": ((370, 210), (440, 210), (300, 210)),
    "L1->L0A": ((605, 152), (540, 152), (680, 152)),
    "L1->L0B": ((605, 208), (540, 208), (680, 208)),
    "L1->BT": ((615, 262), (530, 230), (530, 262), (680, 262)),
    "L1->FB": ((615, 308), (516, 230), (516, 308), (680, 308)),
    "L0C->L1": ((880, 262), (980, 230), (980, 262), (790, 262), (790, 236), (560, 236), (540, 224)),
    "L0C->UB": ((880, 310), (1005, 230), (1005, 310), (790, 310), (790, 340), (540, 340)),
    "UB->L0C": ((720, 452), (528, 420), (528, 452), (1030, 452), (1030, 230)),
    "L1->UB": ((392, 256), (452, 230), (452, 330)),
    "UB->L1": ((392, 304), (480, 330), (480, 230)),
    "GM->UB": ((370, 352), (300, 352), (440, 352)),
    "UB->GM": ((370, 400), (440, 400), (300, 400)),
    "UB->UB": ((400, 452), (500, 420), (500, 452), (462, 452), (462, 420)),
}
# How the arithmetic units are fed; no bytes are counted there.
_FEEDS: dict[str, tuple[Point, ...]] = {
    "L0A->Cube": ((770, 152), (800, 152)),
    "L0B->Cube": ((770, 208), (800, 208)),
    "Cube->L0C": ((930, 180), (960, 180)),
    "UB->Vector": ((540, 368), (800, 368)),
    "Vector->UB": ((800, 398), (540, 398)),
}


class Box(NamedTuple):
    name: str
    place: tuple[int, int, int, int]
    captions: list[str]
    share: float | None = None  # of its capacity or peak rate


class Arrow(NamedTuple):
    path: str
    corners: tuple[Point, ...]
    label_at: Point | None = None
    nbytes: int = 0
    share: float | None = None  # of the path's peak rate, while it was in use


@dataclass(frozen=True)
class Diagram:
    view_box: tuple[int, int, int, int]
    boxes: list[Box]
    arrows: list[Arrow]


def diagram(run: Run, explanation: Explanation | None) -> Diagram | None:
    """None if nothing moved."""
    shares = {use.path: use.achieved / use.peak for use in explanation.paths} if explanation else {}
    arrows = [
        Arrow(path, _ROUTES[path][1:], _ROUTES[path][0], nbytes, shares.get(path))
        for path, nbytes in run.traffic.items()
        if path in _ROUTES
    ]
    if not arrows:
        return None
    units = _units(explanation) if explanation else []
    arrows += [Arrow(path, _FEEDS[path]) for path in _FEEDS if any(unit.name in path for unit in units)]
    reached = {end for arrow in arrows for end in arrow.path.split("->")}
    used = run.peak_bytes
    boxes = units + [
        _buffer(buffer, used.get(buffer.name, 0), run.chip.capacity(buffer))
        for buffer in Buffer
        if buffer.name in reached and buffer is not Buffer.GM
    ]
    heights = [y for arrow in arrows for _, y in arrow.corners]
    heights += [y for box in boxes for y in (box.place[1], box.place[1] + box.place[3])]
    top, bottom = min(heights) - _MARGIN + 2, max(heights) + _MARGIN - 2
    boxes += _shared_memories(explanation, top, bottom - top)
    if timing := timing_of(run):
        middle, left = (top + bottom) // 2, _HBM_LEFT + _MEMORY_WIDTH
        for path, y, ends, nbytes in (
            ("HBM->L2", middle - 22, (left, _L2_LEFT), timing.hbm_read_bytes),
            ("L2->HBM", middle + 28, (_L2_LEFT, left), timing.hbm_write_bytes),
        ):
            arrows.append(Arrow(path, tuple((x, y) for x in ends), (sum(ends) // 2, y), nbytes))
    return Diagram((0, top - 2, _WIDTH, bottom - top + 4), boxes, arrows)


def l2_note(run: Run, explanation: Explanation) -> str:
    """Why the figures of L2 and HBM are not the sum of the cores' arrows."""
    program, timing = program_of(run), timing_of(run)
    data = bypassing = written = 0
    for op, count in zip(program.ops, program.counts().tolist(), strict=True):
        if op.plan and isinstance(work := op.plan.work, TransferWork) and "GM" in work.path:
            data += work.nbytes * count
            bypassing += work.nbytes * count * any(port.bypasses_l2 for port in op.plan.ports)
            written += work.nbytes * count * (work.target is Buffer.GM)
    if timing is None or not data:
        return ""
    sentences = [f"The cores move {size(data)} to and from GM."]
    if bypassing:
        sentences.append(f"Of that, {size(bypassing)} bypasses L2.")
    if (excess := explanation.roofline.l2_bytes - (data - bypassing)) > 0:
        sentences.append(f"L2 counts {size(excess)} more, as it moves whole sectors of {SECTOR} B.")
    elif excess:
        sentences.append(f"L2 counts {size(-excess)} less, as rows that overlap pass only once.")
    if data > written:
        sentences.append(f"HBM delivers what L2 lacks, in whole lines of {LINE} B.")
    if timing.hbm_write_bytes < written:
        sentences.append(
            "Results stay in L2 until they are evicted, so HBM receives less than the cores write."
        )
    elif timing.hbm_write_bytes > written:
        sentences.append("HBM receives more than the cores write, as whole dirty lines are evicted.")
    return " ".join(sentences)


def _buffer(buffer: Buffer, used: int, capacity: int) -> Box:
    if not capacity:
        return Box(buffer.name, _PLACES[buffer.name], ["not on this chip"])
    return Box(buffer.name, _PLACES[buffer.name], [f"{percent(used / capacity)} full"], used / capacity)


def _units(explanation: Explanation) -> list[Box]:
    roofline = explanation.roofline
    return [
        _rated(
            unit.title(),
            _PLACES[unit.title()],
            metric(operations, "OP"),
            roofline.bounds_us[unit],
            explanation,
        )
        for unit, operations in (("cube", roofline.cube_operations), ("vector", roofline.vector_operations))
        if operations
    ]


def _shared_memories(explanation: Explanation | None, top: int, height: int) -> list[Box]:
    hbm_place, l2_place = ((left, top, _MEMORY_WIDTH, height) for left in (_HBM_LEFT, _L2_LEFT))
    if explanation is None:
        return [Box("GM", l2_place, [])]
    roofline = explanation.roofline
    hbm = _rated("HBM", hbm_place, size(roofline.hbm_bytes), roofline.bounds_us["HBM"], explanation)
    l2 = _rated("L2", l2_place, size(roofline.l2_bytes), roofline.bounds_us["L2"], explanation)
    if explanation.l2_hit_rate is not None:
        l2.captions.append(f"{percent(explanation.l2_hit_rate)} of reads hit")
    return [hbm, l2]


def _rated(
    name: str, place: tuple[int, int, int, int], amount: str, least_us: float, explanation: Explanation
) -> Box:
    share = least_us / explanation.time_us
    return Box(name, place, [amount, f"{percent(share)} of peak"], share)
