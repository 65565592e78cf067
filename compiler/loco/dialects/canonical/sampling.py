"""Random numbers."""

import importlib

import numpy as np

from loco import shapes
from loco.dialects.canonical.base import CANONICAL, FamilyRule, sizes_in
from loco.errors import ShapeError
from loco.inference import Context, Results
from loco.ir import Evaluation, Node, Op, Value, op
from loco.types import Array, DType, TensorType
from loco.types.dtypes import float32


@op(CANONICAL, family=True)
class Random(Op):
    """Independent random floats, in the dims that the vector `shape` holds.

    Attributes:
        seed: Makes the numbers repeatable. Which they are depends on the back end.
    """

    is_random = True
    shape: Value
    dtype: DType = float32
    seed: int | None = None

    def _generator(self) -> np.random.Generator:
        return np.random.default_rng(None if self.seed is None else self.seed % 2**64)


@op(CANONICAL)
class RandomUniform(Random):
    """Random floats that are spread evenly from 0 up to but not including 1."""

    @property
    def steps(self) -> int:
        """How many numbers it can give. With finer steps, one could round up to 1."""
        return int(2 ** (importlib.import_module("ml_dtypes").finfo(self.dtype.numpy).nmant + 1))

    def compute(self, run: Evaluation) -> Array:
        return np.asarray(self._generator().integers(self.steps, size=run.shape()) / self.steps)


@op(CANONICAL)
class RandomNormal(Random):
    """Random floats from the normal distribution with mean 0 and variance 1."""

    def compute(self, run: Evaluation) -> Array:
        return np.asarray(self._generator().standard_normal(run.shape()))


class SamplingRules(FamilyRule):
    def visit_Random(self, node: Random, context: Context) -> Results:
        if not node.dtype.is_float:
            raise ShapeError(f"random numbers are floats, not {node.dtype}")
        return TensorType(node.dtype, shapes.non_negative(context, sizes_in(context, node.shape)))

    def declined(self, node: Node, context: Context) -> Results:
        if isinstance(node, Random):
            return TensorType(node.dtype, None)
        return super().declined(node, context)
