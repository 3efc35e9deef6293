"""What the tests of synchronisation share. Tensors are int32; a line is named by a comment `# @name`."""

import linecache

import numpy as np

import npusim.asc as asc

EVENT, PIPE, POS, TYPE = asc.HardEvent, asc.PipeID, asc.TPosition, asc.KernelType


def zeros(size=64):
    return np.zeros(size, np.int32)


def ramp(size=64):
    return np.arange(1, size + 1, dtype=np.int32)


def gm(address):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


def ub(start=0, size=8):
    return asc.LocalTensor(asc.int32, POS.VECIN, start, size)


def sync(event, event_id=0):
    asc.set_flag(event, event_id)
    asc.wait_flag(event, event_id)


def flush(tensor):
    asc.data_cache_clean_and_invalid(entire_type=asc.CacheLine.SINGLE_CACHE_LINE, dst=tensor)


def copy_block(dst, src, start=0):
    """32 B from GM to GM, through UB at `start`."""
    staged = ub(start)
    asc.data_copy(staged, src, 8)
    sync(EVENT.MTE2_MTE3)
    asc.data_copy(dst, staged, 8)


def rules(run):
    return sorted(finding.rule for finding in run.findings)


def only(run, rule):
    """The run's one finding, which must be of this rule."""
    assert rules(run) == [rule], "\n".join(map(str, run.findings))
    return run.findings[0]


def mark(location):
    return linecache.getline(location.file, location.line).partition("# @")[2].strip()


def drain():
    asc.pipe_barrier(PIPE.PIPE_ALL)


def fill(tensor, value):
    asc.duplicate(ub(512), value, 8)
    drain()
    asc.data_copy(tensor, ub(512), 8)
    drain()


@asc.jit
def on_tensors(body: asc.ConstExpr, a, b, c):
    body(gm(a), gm(b), gm(c))
