"""The plain and the grouped matmul."""

from dataclasses import dataclass, field
from typing import ClassVar

from npusim.errors import InputError
from npusim.kernels.checks import MOST_INT32, require_within, settle_list, settle_sizes
from npusim.kernels.matmul.product import Product, option
from npusim.kernels.matmul.tiling import Shape

_MOST_GROUPS = 1024  # every core reads the whole list


@dataclass(frozen=True)
class Matmul(Product):
    """C = A @ B, for a batch of matrices, with a bias and scales if wanted."""

    name: ClassVar[str] = "matmul"

    m: int = field(metadata={"help": "Rows of A and C."})
    n: int = field(metadata={"help": "Columns of B and C."})
    k: int = field(metadata={"help": "Columns of A and rows of B."})
    dtype: str = option("dtype")
    batch: int = field(default=1, metadata={"help": "How many products, each with its own A and B."})
    transpose_a: bool = field(default=False, metadata={"help": "A is stored as K x M."})
    transpose_b: bool = option("transpose_b")
    wide_output: bool = option("wide_output")
    weight_format: str = option("weight_format")
    dequant: str | None = option("dequant")
    bias: bool = option("bias")
    result_dtype: str = option("result_dtype")

    def __post_init__(self) -> None:
        settle_sizes(self, "m", "n", "k", "batch", high=MOST_INT32)
        self._settle_options()

    def _sizes(self) -> Shape:
        return Shape(self.m, self.n, self.k, self.batch, self.transpose_a)


@dataclass(frozen=True)
class GroupedMatmul(Product):
    """The experts of a mixture: each group of rows of A is multiplied by its own B."""

    name: ClassVar[str] = "grouped_matmul"

    rows: tuple[int, ...] = field(
        metadata={"help": "Rows of A for each expert, as in 40,0,7; some may be 0."}
    )
    n: int = field(metadata={"help": "Columns of each B and of C."})
    k: int = field(metadata={"help": "Columns of A and rows of each B."})
    dtype: str = option("dtype")
    repeat: int = field(default=1, metadata={"help": "Take the list of rows this many times."})
    transpose_b: bool = option("transpose_b")
    wide_output: bool = option("wide_output")
    weight_format: str = option("weight_format")
    dequant: str | None = option("dequant")
    bias: bool = option("bias")
    result_dtype: str = option("result_dtype")

    def __post_init__(self) -> None:
        settle_list(self, "rows", low=0)
        settle_sizes(self, "n", "k", "repeat", high=MOST_INT32)
        require_within("the number of experts", len(self.rows) * self.repeat, 1, _MOST_GROUPS)
        if not any(self.rows):
            raise InputError("every entry of rows is 0, so there is nothing to multiply")
        require_within("the sum of rows", sum(self.rows) * self.repeat, 1, MOST_INT32)
        self._settle_options()

    def _sizes(self) -> Shape:
        return Shape(sum(self.rows) * self.repeat, self.n, self.k, groups=self.rows * self.repeat)
