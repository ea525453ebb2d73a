"""race."""

import pytest
from conftest import GUARDED, mark

# The later op or the only one, what the later call does, the first shared element, and the
# suspect's operand.
RACES = {
    "freeing": ("suspect", "free", None, "input"),
    "write_pointer": ("suspect", "write", [1], "input"),
    "read_pointer": ("suspect", "read", [0], "output"),
    "op_that_writes": ("negative", "write", [1], "input"),
    "op_that_reads": ("negative", "read", [1], "output"),
    "kernel_with_workers": ("negative", "write", [0], "output"),
}


def check(finding, scenario):
    fields = ("op", "cause", "element", "other_role")
    assert tuple(map(finding.get, fields)) == RACES[scenario]
    assert (finding["other_op"], finding["count"]) == ("suspect", 1)
    assert (mark(finding, "call"), mark(finding, "other")) == ("second", "call")
    assert finding["thread"] != finding["other_thread"]


@GUARDED
@pytest.mark.parametrize("scenario", RACES)
def test_a_race_and_its_twin(product, scenario, level):
    check(product.run("races", scenario, "faulty", level=level).only("race"), scenario)
    product.run("races", scenario, "correct", level=level).assert_clean()


@pytest.mark.parametrize("scenario", ["freeing", "write_pointer", "read_pointer", "op_that_writes"])
def test_a_race_with_an_op_on_a_device(product, scenario):
    check(product.run("races", scenario, "faulty", DEVICE="sim").only("race"), scenario)
    product.run("races", scenario, "correct", DEVICE="sim").assert_clean()


@pytest.mark.parametrize("scenario", ["write_pointer", "op_that_writes"])
def test_with_the_check_off_no_other_finding_takes_its_place(product, scenario):
    product.run("races", scenario, "faulty", flags=("--checks", "-race"), QUIET=1).assert_clean()
