"""Every op against NumPy and SciPy, on the device that --device names."""

import itertools

import ml_dtypes
import numpy as np
import pytest
import scipy.stats
from binding import FLOATS
from conftest import Product
from op_cases import CASES, F32, F64, I32, LOSS, MAKERS, Placed, cases, converted, perform, wide

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def assert_close(actual, expected, ulps, scale, context):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), context
    if expected.dtype not in FLOATS or not ulps:
        np.testing.assert_array_equal(wide(actual), wide(expected), err_msg=context)
        return
    info, actual, expected = ml_dtypes.finfo(expected.dtype), wide(actual), wide(expected)
    room = ulps * (float(info.eps) * np.maximum(np.abs(expected), scale))
    room = room + ulps * float(info.smallest_subnormal)
    same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    near = np.isfinite(expected) & (np.abs(actual - expected) <= room)
    assert np.all(same | near), f"{context}: {actual[~(same | near)]} {expected[~(same | near)]}"


@pytest.fixture(scope="module")
def catalog(request):
    return {op["name"]: op for op in Product(request.config, None).json("ops")}


def test_every_op_is_tested(catalog):
    assert set(catalog) == {*MAKERS, "random_uniform", "random_normal"}


@pytest.mark.parametrize("name", MAKERS)
def test_against_the_oracle(library, catalog, name):
    for number, rng, case in cases(name, CASES):
        results = perform(library, name, rng, case, catalog[name]["in_place"])
        for actual, expected in zip(results, case.expected, strict=True):
            context = f"case {number}: {[(x.dtype, x.shape) for x in case.inputs]} {case.attrs}"
            assert_close(actual, expected, case.ulps, case.scale, context)


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
def test_every_half_and_every_tie_between_two(library, dtype):
    halves = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    np.testing.assert_array_equal(library("cast", halves, dtype=F32), halves.astype(F32))
    ordered = np.unique(wide(halves)[np.isfinite(wide(halves))])
    ties = (ordered[1:] + ordered[:-1]) / 2
    for source in (F32, F64):
        exact = ties.astype(source)
        x = np.concatenate([exact, np.nextafter(exact, np.inf), np.nextafter(exact, -np.inf)])
        np.testing.assert_array_equal(
            wide(library("cast", x, dtype=dtype)), wide(converted(x, dtype))
        )


def test_a_result_does_not_depend_on_its_place(library):
    for dtype, name in itertools.product((F32, F64), ("exp", "log", "tanh", "sigmoid")):
        x = np.random.default_rng(0).uniform(0.1, 3, 300).astype(dtype)
        together = library(name, x)
        np.testing.assert_array_equal([library(name, value) for value in x], together)


def test_long_sums_keep_their_accuracy(library):
    x = np.full((3_000_000, 2), 0.1, F32)
    np.testing.assert_array_equal(library("mean", x, axes=0), x[0])
    assert library("mean", x) == x[0, 0]


def test_rank_32(library):
    x = np.arange(2**8, dtype=F32).reshape([2, 1, 1, 1] * 8)
    np.testing.assert_array_equal(library("sum", x, axes=(0, 28, 31)), x.sum((0, 28, 31)))
    np.testing.assert_array_equal(library("add", x, x.T), x + x.T)


def test_softmax_with_masked_logits(library):
    x = np.array([[-np.inf, 0, 0], [1e30, -1e30, 0]], F32)
    np.testing.assert_array_equal(library("softmax", x), [[0, 0.5, 0.5], [1, 0, 0]])
    np.testing.assert_array_equal(library(LOSS, np.array([0, 0]), x), [np.inf, 0])


def test_gradients_match_finite_differences(library):
    rng = np.random.default_rng(1)
    x, direction, labels = rng.normal(size=(5, 7)), rng.normal(size=(5, 7)), rng.integers(7, size=5)
    for function, gradient in (
        (lambda v: library(LOSS, labels, v), library(f"{LOSS}_grad", labels, x)),
        (lambda v: library("relu", v), library("relu_bp", x, np.ones_like(x))),
    ):
        slope = (function(x + 1e-6 * direction) - function(x - 1e-6 * direction)).sum() / 2e-6
        assert slope == pytest.approx((gradient * direction).sum(), rel=1e-6)


def test_lu_of_singular_and_general_matrices(library):
    general = np.random.default_rng(2).normal(size=(60, 60))
    gap = general.copy()
    gap[:, [0, 17]] = 0
    for a in (general, gap, np.zeros((3, 3)), np.ones((4, 4))):
        factors, rows = library("lu", a, outputs=2)
        assert rows.dtype == I32 and sorted(rows) == list(range(len(a)))
        lower = np.tril(factors, -1) + np.eye(len(a))
        assert np.abs(lower).max() <= 1
        np.testing.assert_allclose(lower @ np.triu(factors), a[rows], atol=1e-12)


def test_random_numbers_follow_their_distributions(library):
    shape = np.array([400, 500])
    uniform = library("random_uniform", shape, min=-2.0, max=3.0, seed=1, dtype=F64)
    normal = library("random_normal", shape, mean=1.0, stddev=4.0, seed=1)
    assert uniform.shape == normal.shape == (400, 500) and normal.dtype == F32
    assert scipy.stats.kstest(uniform.ravel(), scipy.stats.uniform(-2, 5).cdf).pvalue > 0.001
    assert scipy.stats.kstest(normal.ravel(), scipy.stats.norm(1, 4).cdf).pvalue > 0.001
    other = library("random_uniform", shape, seed=2)
    for a, b in ((normal.ravel()[1:], normal.ravel()[:-1]), (uniform.ravel(), other.ravel())):
        assert abs(np.corrcoef(a, b)[0, 1]) < 0.01


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_uniform_numbers_stay_below_max(library, dtype):
    for low, high in ((0.0, 1.0), (-1.0, 0.0), (-2.0, -1.0)):
        x = wide(library("random_uniform", np.array([50_000]), min=low, max=high, dtype=dtype))
        assert low <= x.min() < low + 0.01 and high - 0.01 < x.max() < high


def test_uniform_numbers_stay_inside_what_the_dtype_has(library):
    def draw(low, high):
        return library("random_uniform", np.array([9999]), min=low, max=high, dtype=FLOATS[0])

    assert set(draw(1000.2, 1001.0)) == {1000.5}
    assert np.isfinite(draw(-1e5, 1e5)).all()


def test_a_seed_fixes_the_stream_on_every_device_and_layout(library):
    shape, rng = np.array([30, 7, 11]), np.random.default_rng(3)
    first = library("random_uniform", shape, seed=5)
    assert not np.array_equal(library("random_uniform", shape), library("random_uniform", shape))
    library.call("device_use", b"cpu")
    for _ in range(5):
        with library.workspace():
            out = Placed(library, rng, np.ones_like(first)).array
            library.run("random_uniform", [library.own(shape)], [out], {"seed": 5})
            np.testing.assert_array_equal(library.value(out), first)
