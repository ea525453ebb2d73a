"""Random calls of each op, with the answers of NumPy and SciPy.

Run with a library's path, it prints a digest of the library's results for all of them.
"""

import hashlib
import os
import sys
import zlib
from dataclasses import dataclass, field

import ml_dtypes
import numpy as np
import scipy.linalg
import scipy.special
from binding import DTYPES, FLOATS, INTEGERS, Library

CASES = int(os.environ.get("TEST_CASES", "150"))
SEED = int(os.environ.get("TEST_SEED", "0"))
NUMBERS = INTEGERS + FLOATS
F32, F64, I32, I64 = map(np.dtype, ("f4", "f8", "i4", "i8"))
LOSS = "sparse_softmax_cross_entropy_loss_with_logits"


@dataclass
class Case:
    inputs: list
    expected: list
    attrs: dict = field(default_factory=dict)
    ulps: float = 0
    scale: object = 0  # errors may also be `ulps` of this, where terms cancel


def pick(rng, options):
    return options[rng.integers(len(options))]


def some_shape(rng, least_rank=0, least_size=0):
    """Mostly small; now and then past a vector, a staging buffer or the size for threads."""
    shape = [int(rng.integers(1, 6)) for _ in range(rng.integers(least_rank, 5))]
    for size in pick(rng, [[], [], [least_size], [17], [64], [131], [1100], [97, 13], [700, 130]]):
        if shape and np.prod(shape) * size < 600_000:
            shape[rng.integers(len(shape))] = size
    return tuple(shape) if rng.integers(30) else (300_007,)


def values(rng, dtype, shape, special=True):
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype in INTEGERS:
        info = np.iinfo(dtype)
        low, high = pick(rng, [(info.min, info.max), (max(info.min, -3), 3)])
        result = np.asarray(rng.integers(low, high, shape, dtype, endpoint=True))
        odd = [info.min, info.max, 0]
    else:
        result = np.asarray(rng.normal(0, pick(rng, [0.1, 1, 10]), shape)).astype(dtype)
        info = ml_dtypes.finfo(dtype)
        odd = [np.nan, np.inf, -np.inf, 0.0, -0.0, info.max, info.smallest_subnormal]
    for _ in range(rng.integers(4) if special and result.size else 0):
        result.flat[rng.integers(result.size)] = pick(rng, odd)
    return result


def wide(x):
    return x.astype(F64) if x.dtype in FLOATS else x


def rounded(x, dtype):
    return np.asarray(x).astype(dtype)


def narrowed(rng, shape):
    kept = shape[rng.integers(len(shape) + 1) if rng.integers(3) == 0 else 0 :]
    return tuple(1 if rng.integers(5) == 0 else size for size in kept)


def elementwise(function, dtypes, inputs=1, ulps=0):
    def make(rng):
        dtype, shape = pick(rng, dtypes), some_shape(rng)
        given = [values(rng, dtype, narrowed(rng, shape)) for _ in range(inputs)]
        return Case(given, [rounded(function(*map(wide, given)), dtype)], ulps=ulps)

    return make


def converted(x, dtype):
    """As astype, with what it leaves undefined filled in: floats saturate, and NaN gives 0."""
    if x.dtype in FLOATS and dtype in INTEGERS:
        whole = np.trunc(np.nan_to_num(wide(x)).astype(np.longdouble))
        return rounded(np.clip(whole, np.iinfo(dtype).min, np.iinfo(dtype).max), dtype)
    if dtype == FLOATS[1] and x.dtype.itemsize >= 4:
        # ml_dtypes rounds twice, by way of f32.
        fraction, exponent = np.frexp(x.astype(F64))
        bits = np.clip(exponent + 133, -1, 8)
        return rounded(np.ldexp(np.rint(np.ldexp(fraction, bits)), exponent - bits), dtype)
    return rounded(wide(x), dtype)


def cast(rng):
    x, dtype = values(rng, pick(rng, DTYPES), some_shape(rng)), pick(rng, DTYPES)
    return Case([x], [converted(x, dtype)], {"dtype": dtype})


def assign(rng):
    shape = some_shape(rng)
    x, y = (values(rng, pick(rng, DTYPES), narrowed(rng, shape)) for _ in range(2))
    return Case([x, y], [np.broadcast_arrays(x, converted(y, x.dtype))[1]])


def some_axes(rng, x):
    axes = tuple(int(axis) for axis in rng.permutation(x.ndim)[: rng.integers(x.ndim + 1)])
    listed = tuple(axis - x.ndim * int(rng.integers(2)) for axis in axes)
    return axes or tuple(range(x.ndim)), {"axes": listed, "keep_dims": bool(rng.integers(2))}


def reduction(name):
    def make(rng):
        dtype = pick(rng, DTYPES)
        x = values(rng, dtype, some_shape(rng), special=name != "prod" or dtype not in FLOATS)
        if name == "prod" and dtype in FLOATS:
            x = rounded(np.copysign(1, wide(x)) * np.exp(wide(x) / 1000), dtype)
        axes, attrs = some_axes(rng, x)
        options = {"axis": axes, "keepdims": attrs["keep_dims"]}
        if name in ("max", "min"):
            ends = (False, True) if dtype.kind == "b" else (-np.inf, np.inf)
            ends = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype in INTEGERS else ends
            result = getattr(np, name)(wide(x), initial=ends[name == "min"], **options)
            return Case([x], [rounded(result, dtype)], attrs)
        if dtype not in FLOATS and name != "mean":
            return Case([x], [np.asarray(getattr(np, name)(x, **options))], attrs)
        result_dtype = dtype if dtype in FLOATS else F64
        if dtype == F64:
            x[np.abs(x) == np.finfo(F64).max] = 1e300  # or overflow would depend on the order
        exact = getattr(np, name)(x.astype(F64).astype(np.longdouble), **options)
        scale = getattr(np, name)(np.abs(x.astype(F64)), **options)
        ulps = 1 + (np.sqrt(x.size) if result_dtype == F64 else 0)
        return Case([x], [rounded(exact.astype(F64), result_dtype)], attrs, ulps, scale)

    return make


def search(function):
    def make(rng):
        x = values(rng, pick(rng, DTYPES), some_shape(rng, least_size=1))
        axes, attrs = some_axes(rng, x)
        attrs["dtype"] = pick(rng, [I32, I64])
        moved = np.moveaxis(wide(x), sorted(axes), range(x.ndim - len(axes), x.ndim))
        result = function(moved.reshape(*moved.shape[: x.ndim - len(axes)], -1), axis=-1)
        result = np.expand_dims(result, axes) if attrs["keep_dims"] else result
        return Case([x], [rounded(result, attrs["dtype"])], attrs)

    return make


def some_logits(rng, least_size):
    x = values(rng, pick(rng, FLOATS), some_shape(rng, 1, least_size), special=False)
    return rounded(wide(x) + pick(rng, [0, 0, 1000]), x.dtype)


def softmax(rng):
    x = some_logits(rng, 0)
    axis = int(rng.integers(-x.ndim, x.ndim))
    result = scipy.special.softmax(wide(x), axis) if x.size else x
    ulps = 80 + np.sqrt(x.shape[axis]) if x.itemsize > 2 else 1
    return Case([x], [rounded(result, x.dtype)], {"axis": axis}, ulps)


def cross_entropy(gradient):
    def make(rng):
        x = some_logits(rng, 1)
        dtype = pick(rng, INTEGERS)
        labels = rounded(rng.integers(min(x.shape[-1], 128), size=x.shape[:-1]), dtype)
        chosen = np.arange(x.shape[-1]) == labels[..., None].astype(I64)
        if gradient:
            result = scipy.special.softmax(wide(x), -1) - chosen
        else:
            result = -np.sum(scipy.special.log_softmax(wide(x), -1), -1, where=chosen)
        ulps = 4 + np.sqrt(x.shape[-1]) if x.itemsize > 2 else 1
        return Case([labels, x], [rounded(result, x.dtype)], {}, ulps, 1)

    return make


def gather(rng):
    x = values(rng, pick(rng, DTYPES), some_shape(rng, 1))
    axis, dtype = int(rng.integers(-x.ndim, x.ndim)), pick(rng, INTEGERS)
    size = min(x.shape[axis], 127)
    shape = pick(rng, [(), (0,), (3,), (2, 5), (600,) if x.size < 2000 else (4,)]) if size else (0,)
    indices = rounded(rng.integers(-size * (dtype.kind == "i"), max(size, 1), shape), dtype)
    return Case([x, indices], [np.asarray(np.take(x, indices.astype(I64), axis))], {"axis": axis})


def matmul(rng):
    m, k, n = (pick(rng, [0, 1, 1, 2, 3, 5, 17, 40, 130]) for _ in range(3))
    dtype, batch = pick(rng, FLOATS), pick(rng, [(), (), (3,), (2, 3), (0,)])
    a_shape = (*narrowed(rng, batch), m, k) if rng.integers(6) else (k,)
    b_shape = (*narrowed(rng, batch), k, n) if rng.integers(6) else (k,)
    a, b = (values(rng, dtype, shape, special=False) for shape in (a_shape, b_shape))
    scale = np.abs(wide(a)) @ np.abs(wide(b))
    return Case([a, b], [rounded(wide(a) @ wide(b), dtype)], {}, 2 + np.sqrt(k), scale)


def lu(rng):
    """One large element in each row and column makes the pivots beyond doubt."""
    n, batch = pick(rng, [0, 1, 2, 3, 9, 40, 150]), pick(rng, [(), (), (3,), (2, 2), (0,)])
    a, index = rng.uniform(-1, 1, (*batch, n, n)), pick(rng, [I32, I64])
    factors, rows = np.empty_like(a), np.empty((*batch, n), index)
    dtype = pick(rng, FLOATS)
    for at in np.ndindex(batch if n else (0,)):
        a[at][rng.permutation(n), np.arange(n)] += 2 * n + 2
        p, lower, upper = scipy.linalg.lu(wide(rounded(a[at], dtype)))
        factors[at], rows[at] = np.tril(lower, -1) + upper, p.argmax(0)
    return Case([rounded(a, dtype)], [rounded(factors, dtype), rows], {"index_dtype": index}, 16, 1)


MAKERS = {
    "add": elementwise(np.add, NUMBERS, 2),
    "subtract": elementwise(np.subtract, NUMBERS, 2),
    "multiply": elementwise(np.multiply, NUMBERS, 2),
    "divide": elementwise(np.divide, FLOATS, 2),
    "maximum": elementwise(np.maximum, DTYPES, 2),
    "minimum": elementwise(np.minimum, DTYPES, 2),
    "negative": elementwise(np.negative, NUMBERS),
    "abs": elementwise(np.abs, NUMBERS),
    "sqrt": elementwise(np.sqrt, FLOATS),
    "exp": elementwise(np.exp, FLOATS, ulps=4),
    "log": elementwise(np.log, FLOATS, ulps=4),
    "tanh": elementwise(np.tanh, FLOATS, ulps=4),
    "sigmoid": elementwise(scipy.special.expit, FLOATS, ulps=6),
    "relu": elementwise(lambda x: np.maximum(x, np.zeros_like(x)), NUMBERS),
    "relu_bp": elementwise(lambda x, g: np.where(x > 0, g, 0), FLOATS, 2),
    "cast": cast,
    "assign": assign,
    **{name: reduction(name) for name in ("sum", "prod", "mean", "max", "min")},
    "argmax": search(np.argmax),
    "argmin": search(np.argmin),
    "softmax": softmax,
    LOSS: cross_entropy(gradient=False),
    f"{LOSS}_grad": cross_entropy(gradient=True),
    "gather": gather,
    "matmul": matmul,
    "lu": lu,
}


class Placed:
    """A value inside a larger buffer, with its axes stepped, reversed and reordered at random."""

    def __init__(self, library, rng, value):
        plain = rng.integers(3) == 0 or value.size > 100_000 > rng.integers(200_000)
        order = list(range(value.ndim)) if plain else [int(i) for i in rng.permutation(value.ndim)]
        steps = [1 if plain else pick(rng, [1, 1, 1, 2, -1, -2]) for _ in order]
        margins = [0 if plain else int(rng.integers(2)) for _ in order]
        shape = [value.shape[i] * abs(s) + m for i, s, m in zip(order, steps, margins, strict=True)]
        parts = [
            slice(margin, None, step)
            if step > 0
            else slice(None, margin - 1 if margin else None, step)
            for step, margin in zip(steps, margins, strict=True)
        ]
        self.axes = [order.index(axis) for axis in range(value.ndim)]
        self.parts = (*parts, ...)
        self.memory = np.ones(shape, value.dtype)
        self.view(self.memory)[...] = value
        self.before = self.memory.copy()
        self.base = library.wrap(self.memory) if rng.integers(4) == 0 else library.own(self.memory)
        array = self.base
        for axis, part in enumerate(parts):
            array = library.slice(array, axis, part)
        self.array = library.transpose(array, self.axes)

    def view(self, memory):
        return memory[self.parts].transpose(self.axes)


def cases(name, count):
    for number in range(count):
        rng = np.random.default_rng([SEED, zlib.crc32(name.encode()), number])
        with np.errstate(all="ignore"):
            yield number, rng, MAKERS[name](rng)


def perform(library, name, rng, case, in_place=False):
    """Runs a case in random layouts, and checks that nothing but its outputs changed."""
    with library.workspace():
        inputs = [Placed(library, rng, value) for value in case.inputs]
        outputs = [
            Placed(library, rng, np.ones_like(value)) if rng.integers(2) else None
            for value in case.expected
        ]
        first, result = case.inputs[0], case.expected[0]
        if in_place and (first.shape, first.dtype) == (result.shape, result.dtype):
            outputs[0] = pick(rng, [outputs[0], inputs[0]])
        supplied = [placed and placed.array for placed in outputs]
        arrays = library.run(name, [placed.array for placed in inputs], supplied, case.attrs)
        results = [library.value(array) for array in arrays]
        for placed, value in zip(outputs, results, strict=True):
            if placed:
                placed.view(placed.before)[...] = value
        for placed in filter(None, inputs + outputs):
            assert library.value(placed.base).tobytes() == placed.before.tobytes()
    return results


if __name__ == "__main__":
    loaded, digest = Library(sys.argv[1]), hashlib.sha256()
    loaded.call("device_use", sys.argv[2].encode())
    for op in MAKERS:
        for _, generator, made in cases(op, CASES // 5):
            for output in perform(loaded, op, generator, made):
                digest.update(output.tobytes())
    print(digest.hexdigest())
