"""The default tilings of the inference kernels, against the HBM roofline and against the searched best.

Memory limits all these shapes. A default may take 1.5 times the roofline plus the launch, and 10% longer than the best.
The roofline is the time to move each input and output once at HBM's rate. Exits with status 1 on a miss.
Arguments pick the cases whose chip and name have all those words; `quick` leaves the search out.
"""

import sys

import npusim
from npusim.kernels import GroupedMatmul, Matmul, PagedAttention, RmsNorm
from npusim.runtime.run import timing_of

MOST_OVER_ROOFLINE, MOST_OVER_BEST = 1.5, 1.1
W8A8 = {"dtype": "int8", "weight_format": "NZ", "dequant": "per_token"}
EXPERTS = (3, 0, 17, 1, 0, 40, 2, 9)

CASES = {  # each with the bytes of its tensors, less the small ones
    "matmul, ND": (Matmul(16, 7168, 4096), 2 * 4096 * (7168 + 16)),
    "matmul, NZ and bias": (Matmul(8, 4096, 4096, weight_format="NZ", bias=True), 2 * 4096 * (4096 + 8)),
    "matmul, narrow": (Matmul(1, 1536, 7168, transpose_b=True), 2 * 7168 * (1536 + 1)),
    "matmul, W8A8 per token": (Matmul(32, 7168, 4096, **W8A8), 4096 * (7168 + 32)),
    "matmul, W8A8 per channel": (Matmul(16, 4096, 7168, "int8", dequant="per_channel"), 7168 * (4096 + 16)),
    "grouped matmul": (GroupedMatmul(EXPERTS, 1536, 2048), 2 * 2048 * (6 * 1536 + 72)),
    "grouped matmul, W8A8": (GroupedMatmul(EXPERTS, 4096, 2048, **W8A8), 2048 * (6 * 4096 + 72)),
    "paged attention, one request": (PagedAttention([32768], heads=8, kv_heads=1), 4 * 128 * 32768),
    "paged attention, a batch": (PagedAttention([1024], 32, 8, repeat=8), 4 * 128 * 8 * 8192),
    "paged attention, ragged": (PagedAttention([9000, 17, 800, 2500], 16, 2), 4 * 128 * 2 * 12317),
    "paged attention, MLA": (PagedAttention([4096], 16, 1, 576, 512, repeat=8), 2 * 576 * 32768),
    "rms norm": (RmsNorm(2048, 4096), 2 * 4096 * 4097),
    "rms norm, fused": (RmsNorm(512, 7168, residual=True, quant="per_token"), 7168 * (7 * 512 + 2)),
}


def main(words):
    searches = "quick" not in words
    print(f"{'case':44}{'default':>11}{'roofline':>11}{'times':>7}{'over best':>11}")
    passed = True
    for chip in map(npusim.load_chip, ("910B1", "950")):
        for name, (problem, nbytes) in CASES.items():
            title = f"{chip.name} {name}"
            if not all(word in title for word in words if word != "quick"):
                continue
            run = npusim.estimate(problem.kernel, *problem.arguments(), chip=chip, **problem.default(chip))
            roofline_us = nbytes / chip.timing["hbm_rate"].value / 1000
            times = (run.time_us - timing_of(run).launch_us) / roofline_us
            over = run.time_us / npusim.tune(problem, chip=chip, jobs=1).best.time_us if searches else 1
            gap = f"{over - 1:.1%}" if searches else ""
            print(f"{title:44}{run.time_us:8.1f} us{roofline_us:8.1f} us{times:7.2f}{gap:>11}", flush=True)
            passed &= not run.findings and times <= MOST_OVER_ROOFLINE and over <= MOST_OVER_BEST
    return passed


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1:]))
