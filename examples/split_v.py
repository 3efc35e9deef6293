"""SplitV on the AI Core: the same tensor cut into aligned and unaligned pieces, and what that costs.

A row in UB starts on a 32 B block, so a piece's rows are padded there. In GM, a row that starts inside a
128 B sector is slow to move, and each row is a burst with a cost of its own, however short it is.
"""

import npusim
from npusim.kernels import SplitV

CUTS = {
    "whole 128 B sectors": (128, 128),
    "whole 32 B blocks": (112, 144),
    "one element off": (127, 129),
    "16 pieces of one block": (16,) * 16,
    "16 unaligned pieces": (15, 17) * 8,
}


def main(rows=8192, chip="910B1"):
    chip = npusim.load_chip(chip)
    print(f"{rows:,} x 256 float16, cut into columns on {chip.name}")
    print(f"{'pieces':<24}{'data B':>11}{'padding B':>11}{'time us':>9}")
    for title, sizes in CUTS.items():
        problem = SplitV(shape=(rows, 256), sizes=sizes, axis=1)
        arguments = problem.arguments(seed=0)
        run = npusim.simulate(problem.kernel, *arguments, chip=chip, **problem.default(chip))
        assert not run.findings, run.findings
        assert problem.is_correct(arguments), "the pieces differ from np.split's"
        data, padding = run.traffic["GM->UB"], run.padding.get("GM->UB", 0)
        print(f"{title:<24}{data:>11,}{padding:>11,}{run.time_us:>9.1f}")


if __name__ == "__main__":
    main()
