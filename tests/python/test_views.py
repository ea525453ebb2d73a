"""Chains of views against NumPy's."""

import numpy as np
import pytest
from binding import RefusedError, sizes
from op_cases import CASES, SEED, pick


def some_factors(rng, count):
    shape = [1] * int(rng.integers(1, 5))
    for prime in (2, 3, 5):
        while count > 1 and count % prime == 0:
            shape[rng.integers(len(shape))] *= prime
            count //= prime
    shape[0] *= count
    return shape


def step(library, rng, array, value):
    kind = rng.integers(6)
    if kind < 2 and value.ndim:
        axis = int(rng.integers(-value.ndim, value.ndim))
        bounds = [None, None, None, None, 0, 1, -1, -2, 3, 99, -99]
        steps = [1, 1, 2, -1, -2, 3, 2**63 - 1, -(2**63) + 1]
        part = slice(pick(rng, bounds), pick(rng, bounds), pick(rng, steps))
        index = [slice(None)] * value.ndim
        index[axis] = part
        return library.slice(array, axis, part), value[tuple(index)]
    if kind == 2:
        axes = [int(axis) for axis in rng.permutation(value.ndim)]
        return library.transpose(array, axes), value.transpose(axes)
    if kind == 3:
        shape = [2, *(3 if size == 1 else size for size in value.shape)][rng.integers(2) :]
        view = library.make("array_broadcast", array, len(shape), sizes(shape))
        return view, np.broadcast_to(value, shape)
    shape = some_factors(rng, value.size)
    if value.size and rng.integers(2):
        shape[rng.integers(len(shape))] = -1
    if value.size and not np.shares_memory(value.reshape(shape), value):
        with pytest.raises(RefusedError, match="would need a copy"):
            library.make("array_reshape", array, len(shape), sizes(shape))
        return array, value
    return library.make("array_reshape", array, len(shape), sizes(shape)), value.reshape(shape)


def test_chains_of_views(library):
    for number in range(10 * CASES):
        rng = np.random.default_rng([SEED, number])
        shape = [pick(rng, [1, 2, 3, 4, 6]) for _ in range(rng.integers(5))]
        value = np.arange(np.prod(shape, dtype=int), dtype=np.int32).reshape(shape)
        with library.workspace():
            array = library.own(value)
            for _ in range(5):
                array, value = step(library, rng, array, value)
                np.testing.assert_array_equal(library.value(array), value, strict=True)
