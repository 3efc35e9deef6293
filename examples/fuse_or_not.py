"""Is it worth fusing the residual add into RmsNorm? Each way is timed as it would run inside a model.

Timed alone, the second of two kernels would read the sum from HBM, which overstates the gain.
In a stream, it hits in L2.
"""

import npusim
from npusim.kernels import Elementwise, RmsNorm


def times_us(tokens, hidden, chip):
    """Of two kernels in a row, and of the fused one."""
    add, norm, fused = (
        Elementwise(tokens * hidden),
        RmsNorm(tokens, hidden),
        RmsNorm(tokens, hidden, residual=True),
    )
    in_a_model = npusim.Options(dirty_l2=True)

    apart = npusim.Stream(chip, in_a_model)
    add_arguments, (_, *norm_arguments) = add.arguments(), norm.arguments()
    apart.estimate(add.kernel, *add_arguments, **add.default(chip))
    summed = add_arguments[2]  # the same object, so that the stream knows its lines
    apart.estimate(norm.kernel, summed, *norm_arguments, **norm.default(chip))

    together = npusim.Stream(chip, in_a_model)
    together.estimate(fused.kernel, *fused.arguments(), **fused.default(chip))
    return apart.time_us, together.time_us


def main(hidden=4096, batches=(16, 256, 1024), chips=("910B1", "950")):
    print(f"{'chip':12}{'tokens':>8}{'apart':>12}{'fused':>12}{'saved':>8}")
    for chip in map(npusim.load_chip, chips):
        for tokens in batches:
            apart, fused = times_us(tokens, hidden, chip)
            print(f"{chip.name:12}{tokens:8,}{apart:9.1f} us{fused:9.1f} us{1 - fused / apart:8.0%}")


if __name__ == "__main__":
    main()
