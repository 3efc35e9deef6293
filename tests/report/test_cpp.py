"""Advice and the page speak C++ to a C++ kernel."""

import numpy as np
import pytest

import npusim
from npusim import ascendc
from tests.report.test_html import Page

SOURCE = """#include "kernel_operator.h"
using namespace AscendC;
constexpr int ROW = 8192, ROWS = 16;

__aicore__ inline float First(const LocalTensor<float>& sums)
{
    return sums.GetValue(0);  // 读取第一个元素
}

__global__ __vector__ void row_sums(__gm__ float* x, int32_t ahead, int32_t drains)
{
    GlobalTensor<float> rows;
    rows.SetGlobalBuffer(x);
    TPipe pipe;
    TQue<TPosition::VECIN, 2> queue;
    TBuf<TPosition::VECCALC> scratch;
    pipe.InitBuffer(queue, 2, ROW * sizeof(float));
    pipe.InitBuffer(scratch, ROW * sizeof(float));
    LocalTensor<float> sums = scratch.Get<float>();
    for (int turn = -ahead; turn < ROWS; ++turn) {
        if (turn + ahead < ROWS) {
            LocalTensor<float> next = queue.AllocTensor<float>();
            DataCopy(next, rows[(turn + ahead) * ROW], ROW);
            queue.EnQue(next);
        }
        if (turn >= 0) {
            LocalTensor<float> row = queue.DeQue<float>();
            Exp(sums, row, ROW);
            queue.FreeTensor(row);
            if (drains) {
                PipeBarrier<PIPE_ALL>();
            } else {
                First(sums);
            }
        }
    }
}
"""


@pytest.fixture(scope="module")
def row_sums(tmp_path_factory):
    path = tmp_path_factory.mktemp("cpp") / "sums.asc"
    path.write_bytes(SOURCE.replace("\n", "\r\n").encode("gbk"))
    kernel = ascendc.load(path, "row_sums")
    return lambda ahead=0, drains=0: npusim.simulate(kernel, np.ones((16, 8192), np.float32), ahead, drains)


def test_advice_has_the_names_the_line_and_the_callers_of_the_source(row_sums):
    before = row_sums()
    advice = {piece.kind: piece for piece in before.explain().advice}
    piece = advice["early-load"]
    assert [place.line for place in piece.location.chain] == [7, 33]
    assert "GetValue makes the scalar pipe wait" in piece.message and "DataCopy (line 23)" in piece.message
    assert "where Brcb can" in advice["scalar-wait"].message
    assert row_sums(ahead=1).time_us == pytest.approx(piece.time_us, rel=0.1)
    messages = [piece.message for run in (before, row_sums(drains=1)) for piece in run.explain().advice]
    assert any(message.startswith("PipeBarrier PIPE_ALL stops") for message in messages)
    assert not any(name in message for message in messages for name in ("data_copy", "_flag", "pipe_barrier"))


def test_the_page_shows_the_source_whatever_its_encoding(row_sums, tmp_path):
    pytest.importorskip("plotly")
    row_sums().save(html=tmp_path / "page.html")
    text = Page((tmp_path / "page.html").read_text(encoding="utf-8")).text
    assert "return sums.GetValue(0); // 读取第一个元素" in text
    assert "LocalTensor<float> next = queue.AllocTensor<float>();" in text
