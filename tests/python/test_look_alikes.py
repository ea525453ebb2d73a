"""Correct programs that come close to a fault."""

import re

import pytest
from conftest import GUARDED, ROOT

SOURCE = (ROOT / "tests" / "programs" / "look_alikes.c").read_text()


@GUARDED
@pytest.mark.parametrize("scenario", re.findall(r"SCENARIO\((\w+)\)", SOURCE))
def test_no_false_alarm(product, scenario, level):
    product.run("look_alikes", scenario, "correct", level=level).assert_clean()


def test_a_device_kernel_with_an_inner_op_on_the_host(product):
    product.run(
        "look_alikes", "an_inner_op_on_the_other_side", "correct", DEVICE="sim"
    ).assert_clean()
