"""out-of-bounds: red zones, and the surroundings of a view."""

import pytest
from conftest import DEVICES, GUARDED, mark

RED_ZONES = """one_past one_past_in_bytes one_before accumulating past_the_input past_a_temporary
    into_the_next_arrays by_plain_code""".split()
VIEWS = """ignoring_strides ignoring_strides_of_wrapped one_past_each_row
    beside_another_thread inside_another_op""".split()


def stray(product, scenario, *words, **options):
    return product.run("bounds", scenario, "faulty", *words, **options).only("out-of-bounds")


def place(finding):
    return finding["op"], finding["role"], finding["operand"], finding["cause"], finding["element"]


@GUARDED
@pytest.mark.parametrize("scenario", RED_ZONES + VIEWS)
def test_the_correct_twin_is_clean(product, scenario, level):
    product.run("bounds", scenario, "correct", level=level).assert_clean()


@GUARDED
@DEVICES
@pytest.mark.parametrize("size", [6, 16, 4096, 5000, 3 << 20])
def test_one_element_past_the_output(product, level, on, size):
    finding = stray(product, "one_past", size, level=level, DEVICE=on)
    assert place(finding) == ("suspect", "output", 0, "after", [size])
    assert (finding["count"], finding["elements"], mark(finding, "call")) == (1, 1, "call")


@GUARDED
@DEVICES
@pytest.mark.parametrize(
    ("scenario", "cause", "element"),
    [("one_before", "before", -1), ("accumulating", "after", 6), ("one_past_in_bytes", "after", 3)],
)
def test_other_stores_beside_an_output(product, level, on, scenario, cause, element):
    finding = stray(product, scenario, level=level, DEVICE=on)
    assert place(finding) == ("suspect", "output", 0, cause, [element])


@GUARDED
def test_a_store_past_an_input_has_its_line(product, level):
    finding = stray(product, "past_the_input", level=level)
    assert place(finding) == ("suspect", "input", 0, "after", [6])
    assert (mark(finding, "at"), mark(finding, "created")) == ("past_input", "made")


@GUARDED
@DEVICES
def test_a_temporary(product, level, on):
    finding = stray(product, "past_a_temporary", level=level, DEVICE=on)
    assert (finding["op"], finding["element"]) == ("suspect", [6])


@GUARDED
def test_a_long_overrun_is_one_finding(product, level):
    finding = stray(product, "into_the_next_arrays", level=level)
    assert place(finding) == ("suspect", "output", 0, "after", [6]) and finding["new"] == "7"


@GUARDED
@pytest.mark.parametrize("env", [{}, {"THEN_AN_OP": 1}], ids=["free", "op"])
def test_a_store_outside_any_op_blames_none(product, level, env):
    finding = stray(product, "by_plain_code", level=level, **env)
    assert "op" not in finding and finding["element"] == [6]
    assert [mark(finding, s) for s in ("call", "other", "created")] == [
        "noticed",
        "pointer",
        "made",
    ]


def test_damage_to_a_live_array_is_found_at_exit(product):
    options = {"level": "check", "flags": ("--checks", "-leak")}
    assert mark(stray(product, "never_freed", **options), "other") == "pointer"
    product.run("bounds", "never_freed", "correct", **options).assert_clean()


@DEVICES
@pytest.mark.parametrize(
    ("scenario", "count"),
    [("ignoring_strides", 4), ("ignoring_strides_of_wrapped", 4), ("one_past_each_row", 4)],
)
def test_inside_the_buffer_but_outside_the_view(product, on, scenario, count):
    finding = stray(product, scenario, DEVICE=on)
    assert place(finding) == ("suspect", "output", 0, "inside", [2])
    assert (finding["elements"], finding["new"]) == (count, "-1")


def test_only_what_no_other_thread_may_write_counts(product):
    finding = stray(product, "beside_another_thread")
    assert (finding["element"], finding["elements"]) == ([5], 1)


def test_the_op_around_the_guilty_one_is_not_reported(product):
    assert stray(product, "inside_another_op")["op"] == "suspect"


def test_the_levels_and_the_switch(product):
    def run(scenario, level, checks):
        return product.run(
            "bounds", scenario, "faulty", level=level, flags=("--checks", checks), QUIET=1
        )

    run("one_past_each_row", "check", "").assert_clean()
    run("one_past", "full", "-out-of-bounds").assert_clean()
    for scenario in ("one_past", "one_past_each_row"):
        stray(product, scenario, level="off", flags=("--checks", "+out-of-bounds"))
