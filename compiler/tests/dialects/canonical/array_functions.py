"""Random functions in the words of the array API standard, which run on numpy or on a builder."""

import warnings
from random import Random

import numpy as np

DIMS = ("a", "b", "c", 1, 2, 3)
DTYPES = ("float32", "float32", "float64", "int32", "int64", "bool")
UNARY = """abs negative sign floor ceil round trunc square sqrt exp expm1 log1p sin cos tan tanh
    atan sinh asinh isnan isinf isfinite logical_not bitwise_invert signbit""".split()  # noqa: SIM905
BINARY = """add subtract multiply divide maximum minimum equal not_equal less greater_equal
    hypot logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor atan2 logaddexp
    copysign""".split()  # noqa: SIM905
REDUCTIONS = "sum prod max min mean any all var count_nonzero argmax argmin".split()  # noqa: SIM905


def _axis(random, x):
    return random.randrange(-x.ndim, x.ndim)


def _size(random, x):
    dim = x.shape[_axis(random, x)]
    return random.choice([dim, dim, dim + 1, dim // 2, 2 * dim, dim % 3, 2])


def _end(random, x):
    return random.choice([None, None, 1, -1, -2, _size(random, x), -_size(random, x)])


def _subscript(xp, random, x, y):
    def entry(size):
        step = random.choice([None, None, 2, -1, -2])
        positions = xp.arange(size)[::-1]
        return random.choice(
            [slice(None), slice(_end(random, y), _end(random, y), step), -1, size - 1, positions]
        )

    key = [entry(size) for size in x.shape[: random.randint(1, x.ndim)]]
    key.insert(random.randint(0, len(key)), None)
    return x[(*key, ...)]


STEPS = [
    lambda xp, r, x, y: getattr(xp, r.choice(UNARY))(x),
    lambda xp, r, x, y: getattr(xp, r.choice(BINARY))(x, y),
    lambda xp, r, x, y: getattr(xp, r.choice(BINARY[:10]))(x, r.choice([2, 0.5, _size(r, y)])),
    lambda xp, r, x, y: r.choice([3, -2]) - x // 2 + x % 3 * (x**2),
    lambda xp, r, x, y: xp.where(x > 0, y, r.choice([x, 1])),
    lambda xp, r, x, y: xp.clip(x, -1, 1),
    lambda xp, r, x, y: xp.astype(x, getattr(xp, r.choice(["float32", "float64", "bool"]))),
    lambda xp, r, x, y: getattr(xp, r.choice(REDUCTIONS))(
        x, axis=r.choice([None, _axis(r, x)]), keepdims=r.random() < 0.5
    ),
    lambda xp, r, x, y: xp.cumulative_sum(x, axis=_axis(r, x), include_initial=r.random() < 0.5),
    lambda xp, r, x, y: xp.argsort(x, axis=_axis(r, x), stable=True),
    lambda xp, r, x, y: xp.sort(x, axis=_axis(r, x)),
    lambda xp, r, x, y: xp.reshape(x, r.choice([(-1,), x.shape[::-1], (x.size, 1)])),
    lambda xp, r, x, y: xp.permute_dims(x, r.sample(range(x.ndim), x.ndim)),
    lambda xp, r, x, y: xp.moveaxis(x, _axis(r, x), _axis(r, x)),
    lambda xp, r, x, y: xp.concat([x, r.choice([x, y])], axis=_axis(r, x)),
    lambda xp, r, x, y: xp.stack([x, x], axis=_axis(r, x)),
    lambda xp, r, x, y: xp.broadcast_to(x, (_size(r, y), *x.shape)),
    lambda xp, r, x, y: xp.tile(x, (_size(r, y),)),
    lambda xp, r, x, y: xp.repeat(x, _size(r, y), axis=_axis(r, x)),
    lambda xp, r, x, y: xp.flip(x, axis=_axis(r, x)),
    lambda xp, r, x, y: xp.roll(x, _size(r, y), axis=_axis(r, x)),
    lambda xp, r, x, y: xp.pad(
        x, [(1, _size(r, y))] * x.ndim, r.choice(["constant", "edge", "reflect", "wrap"])
    ),
    lambda xp, r, x, y: getattr(xp, r.choice(["matmul", "vecdot"]))(x * 1, y * 1),
    lambda xp, r, x, y: xp.tril(x * 1 @ x.mT, k=r.choice([0, -1, _size(r, y)])),
    lambda xp, r, x, y: xp.full((_size(r, x), _size(r, y)), r.choice([1.5, 2, _size(r, y)])),
    lambda xp, r, x, y: xp.arange(_size(r, x), _size(r, y), r.choice([1, 2, -1])),
    lambda xp, r, x, y: xp.eye(_size(r, x), _size(r, y), k=1),
    lambda xp, r, x, y: xp.take_along_axis(x, xp.argsort(-x, axis=-1, stable=True), axis=-1),
    lambda xp, r, x, y: xp.tensordot(x * 1, x.T, axes=1),
    lambda xp, r, x, y: xp.nonzero(x)[0],
    lambda xp, r, x, y: x[x > 0],
    _subscript,
    _subscript,
]


class Function:
    """A few steps that numpy accepts at one set of sizes."""

    def __init__(self, random, length=6):
        self.inputs = [
            (random.choice(DTYPES), [random.choice(DIMS) for _ in range(random.randint(1, 3))])
            for _ in range(2)
        ]
        self.steps, arrays = [], self.arrays({"a": 3, "b": 3, "c": 2})
        for _ in range(10 * length):
            count = len(arrays)
            step = random.choice(STEPS), random.random(), *[random.randrange(count) for _ in "xy"]
            try:
                result = np.asarray(self.apply(np, step, arrays))
            except (IndexError, TypeError, ValueError):
                continue
            if result.ndim < 5 and result.size < 2000 and result.dtype.name in DTYPES:
                self.steps.append(step)
                arrays.append(result)
            if len(self.steps) == length:
                break

    def arrays(self, sizes):
        generator = np.random.default_rng(0)
        shapes = [[sizes.get(dim, dim) for dim in dims] for _, dims in self.inputs]
        pairs = zip(self.inputs, shapes, strict=True)
        return [generator.integers(-2, 4, shape).astype(dtype) for (dtype, _), shape in pairs]

    @staticmethod
    def apply(xp, step, values):
        function, seed, x, y = step
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return function(xp, Random(seed), values[x], values[y])

    def __call__(self, xp, inputs):
        values = list(inputs)
        for step in self.steps:
            values.append(xp.asarray(self.apply(xp, step, values)))
        return values[len(inputs) :]
