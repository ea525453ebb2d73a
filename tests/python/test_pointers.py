"""use-after-free through a pointer, stale-copy, and stores to shape records."""

import pytest
from conftest import DEVICES, GUARDED, mark

ANY_SIZE = pytest.mark.parametrize("size", [8, 3000, 100_000])
TWINS = """store_after_free load_after_free store_through_a_read_pointer
    after_a_view_and_a_workspace in_a_child kernel_that_keeps_a_pointer load_after_the_device_wrote
    store_after_the_device_wrote half_written_by_the_device store_during_an_upload
    kernel_that_keeps_a_temporary shape_in_a_kernel strides_from_a_description
    one_row_on_both_sides through_a_wrap store_before_the_device_writes""".split()


def faulty(product, scenario, kind, *words, **options):
    return product.run("pointers", scenario, "faulty", *words, **options).only(kind)


def where(finding, *stacks):
    return [finding["element"], *(mark(finding, stack) for stack in stacks)]


@GUARDED
@pytest.mark.parametrize("scenario", TWINS)
def test_the_correct_twin_is_clean(product, scenario, level):
    product.run("pointers", scenario, "correct", level=level).assert_clean()


@pytest.mark.parametrize("size", [8, 16000])
def test_a_store_to_a_small_freed_buffer(product, size):
    finding = faulty(product, "store_after_free", "use-after-free", size)
    assert where(finding, "other", "freed", "created") == [[3], "pointer", "freed", "made"]
    assert (finding["cause"], finding["count"]) == ("pointer", 1) and "op" not in finding


def test_the_store_is_found_when_the_buffer_leaves(product):
    finding = faulty(
        product, "store_after_free", "use-after-free", flags=("--quarantine", "1M"), EVICT=1
    )
    assert "churn" in [frame["function"] for frame in finding["stacks"]["call"][:2]]


def test_a_small_freed_buffer_reads_as_poison(product):
    result = product.run("pointers", "load_after_free", "faulty")
    assert (result.out, result.findings) == ("poison\n", [])


@pytest.mark.parametrize(
    ("scenario", "access"),
    [
        ("load_after_free", "load"),
        ("store_through_a_read_pointer", "store"),
        ("after_a_view_and_a_workspace", "store"),
        ("in_a_child", "store"),
    ],
)
@pytest.mark.parametrize("size", [16384, 600_000])
def test_a_large_freed_buffer_gives_the_line(product, scenario, access, size):
    finding = faulty(product, scenario, "use-after-free", size)
    assert where(finding, "at", "freed", "created") == [[3], "access", "freed", "made"]
    assert (finding["access"], finding["count"]) == (access, 1)


def test_a_buffer_larger_than_the_quarantine_is_held_too(product):
    flags = ("--quarantine", "1M")
    finding = faulty(
        product, "after_a_view_and_a_workspace", "use-after-free", 3 << 20, flags=flags
    )
    assert mark(finding, "at") == "access"


@GUARDED
def test_a_store_through_a_read_pointer_has_its_line_at_any_size(product, level):
    finding = faulty(product, "store_through_a_read_pointer", "use-after-free", level=level)
    assert where(finding, "at", "freed") == [[3], "access", "freed"]


@DEVICES
@pytest.mark.parametrize("size", [8, 100_000])
def test_a_kernel_that_keeps_a_pointer(product, on, size):
    finding = faulty(product, "kernel_that_keeps_a_pointer", "use-after-free", size, DEVICE=on)
    assert finding["op"] == "suspect" and where(finding, "call", "freed") == [[3], "call", "freed"]


@DEVICES
def test_a_kernel_that_keeps_a_temporary(product, on):
    finding = faulty(product, "kernel_that_keeps_a_temporary", "use-after-free", DEVICE=on)
    assert (finding["op"], finding["element"]) == ("suspect", [3])


@pytest.mark.parametrize("size", [8, 100_000])
def test_an_op_on_a_wrap_of_freed_memory(product, size):
    finding = faulty(product, "through_a_wrap", "use-after-free", size)
    assert [mark(finding, s) for s in ("call", "other", "freed")] == ["access", "pointer", "freed"]
    assert (finding["op"], finding["cause"]) == ("abs", "wrap")


def test_the_switch_turns_on_the_quarantine(product):
    flags = ("--checks", "+use-after-free")
    faulty(product, "store_after_free", "use-after-free", level="off", flags=flags)


def test_a_trap_in_a_buffer_that_the_device_then_writes(product):
    assert faulty(product, "store_before_the_device_writes", "input-mutated")["new"] == "3"


def test_a_delete_guard_keeps_the_memory_usable(product):
    flags = ("--delete-primary", "0")
    result = product.run("pointers", "load_after_free", "faulty", 100_000, flags=flags)
    assert (result.out, result.findings) == ("a number\n", [])


@GUARDED
@ANY_SIZE
@pytest.mark.parametrize(
    ("scenario", "access", "cause"),
    [
        ("load_after_the_device_wrote", "load", "device-wrote"),
        ("store_after_the_device_wrote", "store", "device-wrote"),
        ("half_written_by_the_device", "load", "device-wrote"),
        ("one_row_on_both_sides", "load", "device-wrote"),
        ("store_during_an_upload", "store", "copied"),
    ],
)
def test_stale_copies(product, level, size, scenario, access, cause):
    finding = faulty(product, scenario, "stale-copy", size, level=level)
    assert where(finding, "at", "other", "created") == [[3], "access", "device", "made"]
    assert (finding["access"], finding["cause"], finding["other_op"]) == (access, cause, "negative")


@GUARDED
@pytest.mark.parametrize("scenario", ["shape_in_a_kernel", "strides_from_a_description"])
def test_a_store_to_a_shape_record_is_reported_and_undone(product, level, scenario):
    finding = faulty(product, scenario, "input-mutated", level=level)
    assert (finding["cause"], finding["shape"], mark(finding, "at")) == (
        "shape-record",
        [8],
        "access",
    )
