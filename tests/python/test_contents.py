"""unwritten-output, uninitialized-read and non-finite."""

import pytest
from conftest import DEVICES, mark

I8, I16, I32, I64, F16, BF16, F32, F64 = 2, 3, 4, 5, 10, 11, 12, 13
TWINS = """dropped_tail supplied_output one_element_of_a_pure_op one_element_of_another_op
    dropped_column inner_size_of_zero output_that_is_read kernel_that_fails never_written
    partly_written gathering first_infinity in_place given_as_data infinities_on_purpose
    inside_another_op column_of_bytes integer_output_that_is_read
    unwritten_inside_another_op""".split()


def span(finding):
    return finding["elements"], finding["element"], finding["last_element"]


def unwritten(product, scenario, *words, **env):
    finding = product.run("contents", scenario, "faulty", *words, **env).only("unwritten-output")
    assert (finding["op"], finding["role"], mark(finding, "call")) == ("suspect", "output", "call")
    return span(finding)


def warning(product, scenario, *words, **env):
    result = product.run("contents", scenario, "faulty", *words, **env)
    assert (result.status, result.kinds) == (0, ["non-finite"]), result.err
    assert result.findings[0]["severity"] == "warning" and "functrace: 1 warning" in result.err
    return result.findings[0]


@DEVICES
@pytest.mark.parametrize("scenario", TWINS)
def test_the_correct_twin_is_clean(product, scenario, on):
    product.run("contents", scenario, "correct", DEVICE=on).assert_clean()


@pytest.mark.parametrize(
    ("dtype", "count"), [(I8, 8), (I16, 4), (I32, 2), (I64, 1), (F16, 4), (BF16, 4), (F64, 1)]
)
def test_eight_bytes_of_any_dtype(product, dtype, count):
    assert unwritten(product, "dropped_tail", dtype) == (count, [100 - count], [99])


@DEVICES
@pytest.mark.parametrize(
    ("scenario", "expected"),
    [
        ("dropped_tail", (2, [98], [99])),
        ("supplied_output", (2, [8], [9])),
        ("dropped_column", (3, [0, 4], [2, 4])),
        ("inner_size_of_zero", (3, [0], [2])),
        ("output_that_is_read", (4, [0], [3])),
        ("integer_output_that_is_read", (4, [0], [3])),
    ],
)
def test_unwritten_elements(product, on, scenario, expected):
    assert unwritten(product, scenario, DEVICE=on) == expected


@DEVICES
@pytest.mark.parametrize("dtype", [I8, I32, F16, F32])
def test_a_second_run_confirms_one_element(product, on, dtype):
    assert unwritten(product, "one_element_of_a_pure_op", dtype, DEVICE=on) == (1, [99], [99])


@pytest.mark.parametrize("dtype", [I32, F32])
def test_one_element_among_results_that_are_nothing_like_the_fill(product, dtype):
    assert unwritten(product, "one_element_of_another_op", dtype) == (1, [8], [8])


@pytest.mark.parametrize("pattern", ["^suspect$", "^output_that_is_read$"])
def test_a_suppression_leaves_the_results_as_they_are_at_level_off(product, pattern):
    (product.folder / "supp").write_text(f"unwritten-output:{pattern}")
    words, flags = ("contents", "output_that_is_read", "faulty"), ("--suppressions", "supp")
    product.run(*words, flags=flags, QUIET=1).assert_clean()


def test_a_suppression_still_counts_a_supplied_output(product):
    (product.folder / "supp").write_text("unwritten-output:suspect")
    result = product.run(
        "contents", "supplied_output", "faulty", flags=("--suppressions", "supp"), QUIET=1
    )
    assert (result.status, result.report["suppressions"][0]["count"]) == (0, 1)


def test_an_op_inside_the_one_that_is_reported(product):
    result = product.run("contents", "unwritten_inside_another_op", "faulty")
    assert result.only("uninitialized-read")["op"] == "suspect"


@pytest.mark.parametrize("pure", [0, 1])
def test_results_that_equal_the_fill_are_kept(product, pure):
    product.run("contents", "all_bit_patterns", "correct", pure).assert_clean()


@DEVICES
@pytest.mark.parametrize(
    ("scenario", "op", "expected"),
    [
        ("never_written", "multiply", (4, [0], [3])),
        ("partly_written", "max", (100, [0, 3], [99, 3])),
        ("gathering", "gather", (2, [4, 0], [4, 1])),
    ],
)
def test_uninitialized_reads(product, on, scenario, op, expected):
    finding = product.run("contents", scenario, "faulty", DEVICE=on).only("uninitialized-read")
    assert (finding["op"], finding["operand"], finding["count"]) == (op, 0, 1)
    assert (span(finding), mark(finding, "call")) == (expected, "read")


@DEVICES
@pytest.mark.parametrize(
    ("scenario", "op", "value"),
    [
        ("first_infinity", "log", "-inf"),
        ("in_place", "divide", "nan"),
        ("inside_another_op", "log", "-inf"),
    ],
)
def test_only_the_first_op_is_reported(product, on, scenario, op, value):
    finding = warning(product, scenario, DEVICE=on)
    assert (finding["op"], finding["count"], mark(finding, "call")) == (op, 1, "first")
    assert finding["element"] == [2] and finding["new"] == value


@pytest.mark.parametrize("dtype", [F16, BF16, F64])
def test_each_float_dtype(product, dtype):
    assert warning(product, "first_infinity", dtype)["element"] == [2]


def test_an_op_that_makes_infinities_is_still_reported_for_a_nan(product):
    finding = warning(product, "infinities_on_purpose")
    assert (finding["element"], finding["elements"]) == ([2], 1)


def test_non_finite_as_an_error_or_not_at_all(product):
    words = ("contents", "first_infinity", "faulty")
    as_error = product.run(*words, flags=("--non-finite", "error"), AN_ERROR=1)
    assert as_error.only("non-finite")["severity"] == "error"
    product.run(*words, flags=("--checks", "-non-finite")).assert_clean()
    alone = product.alone(*words, FUNCTRACE="full", FUNCTRACE_HALT=1)
    assert alone.status == 0 and alone.err.count("warning: non-finite") == 1


@pytest.mark.parametrize(
    ("scenario", "kind"),
    [("supplied_output", "unwritten-output"), ("gathering", "uninitialized-read")],
)
def test_the_levels_and_the_switches(product, scenario, kind):
    words = ("contents", scenario, "faulty")
    product.run(*words, level="check", QUIET=1).assert_clean()
    product.run(*words, flags=("--checks", f"-{kind}"), QUIET=1).assert_clean()
    product.run(*words, level="off", flags=("--checks", f"+{kind}")).only(kind)
