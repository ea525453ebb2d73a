"""overlap and memory-limit, which fail the call at every level."""

import pytest
from conftest import DEVICES, mark, marks

# The op, the first shared element of its output, and the input that has it too.
OVERLAPS = {
    "first_column": ("subtract", [0, 0], 1),
    "transposed": ("add", [0, 0], 1),
    "product_into_its_input": ("matmul", [0, 0], 0),
    "broadcast_output": ("add", None, None),
    "interleaved": ("add", [0, 1], 0),
    "two_wraps": ("add", [3], 0),
}


@pytest.mark.parametrize("scenario", OVERLAPS)
def test_overlap(product, scenario):
    finding = product.run("refusals", scenario, "faulty", level="check").only("overlap")
    assert tuple(map(finding.get, ("op", "element", "other_operand"))) == OVERLAPS[scenario]
    assert (finding["role"], mark(finding, "call")) == ("output", "call")
    product.run("refusals", scenario, "correct").assert_clean()
    product.run("refusals", scenario, "faulty", level="trace").assert_clean()
    assert product.alone("refusals", scenario, "faulty").status == 0


@DEVICES
@pytest.mark.parametrize("level", ["leaks", "full"])
def test_a_limit_lists_the_largest_arrays(product, on, level):
    memory = "host" if on == "cpu" else "device"
    options = {"level": level, "flags": (f"--{memory}-limit", "64K"), "DEVICE": on}
    result = product.run("refusals", "growing", "faulty", **options)
    finding = result.only("memory-limit")
    assert (finding["op"], finding["bytes"], finding["cause"]) == ("abs", 10240, f"{memory}-limit")
    assert [array["bytes"] >> 10 for array in finding["largest"]] == list(range(10, 2, -1))
    largest = finding["largest"][0]
    assert (largest["label"], marks(largest["created"])[0]) == ("largest", "made")
    assert mark(finding, "call") == "call" and "arrays hold 55.0 KiB" in result.out
    product.run("refusals", "growing", "correct", **options).assert_clean()


def test_a_limit_holds_at_level_off_and_to_the_byte(product):
    def run(twin, limit):
        return product.alone("refusals", "growing", twin, FUNCTRACE_HOST_LIMIT=limit)

    assert (run("faulty", 65 * 1024 - 1).status, run("faulty", 65 * 1024).status) == (0, 1)
    assert "FUNCTRACE_HOST_LIMIT" in run("faulty", "64KiB").out


def test_the_nth_allocation_fails(product):
    result = product.run(
        "refusals", "counting_allocations", "faulty", flags=("--fail-allocation", 3)
    )
    assert (result.out, result.only("memory-limit")["cause"]) == ("1101", "injected")
    assert (
        product.alone("refusals", "counting_allocations", "faulty", FUNCTRACE_FAIL_ALLOCATION=1).out
        == "0111"
    )


def test_an_allocation_that_the_system_refuses(product):
    finding = product.run("refusals", "more_than_there_is", "faulty").only("memory-limit")
    assert (finding["cause"], finding["bytes"], mark(finding, "call")) == (
        "host-full",
        1 << 50,
        "made",
    )
    product.run("refusals", "more_than_there_is", "correct").assert_clean()
