"""Whole programs on the device that --device names."""

import re
import sys

import pytest
from conftest import ROOT, mark

DATA = ROOT / "examples" / "data"
LEVELS = ["off", "leaks", "trace", "check", "full"]


def test_digits_learns_alike_at_every_level_with_no_finding(product, device):
    plain = product.alone("digits", DATA, device)
    assert plain.status == 0 and float(re.search(r"([\d.]+)%", plain.out)[1]) >= 95
    for level in LEVELS[1:]:
        result = product.run("digits", DATA, device, level=level)
        result.assert_clean()
        (process,) = result.report["processes"]
        assert result.out == plain.out and (process["steps"], process["live_arrays"]) == (900, 0)
        assert (process["uploads"] > 0) == (device != "cpu")


def test_every_op_is_bit_identical_at_every_level(product, device, request):
    script = (
        sys.executable,
        ROOT / "tests/python/op_cases.py",
        request.config.getoption("library"),
    )
    results = [product.execute(*script, device, env={"FUNCTRACE": level}) for level in LEVELS]
    assert [result.status for result in results] == [0] * 5, results[-1].err
    assert len({result.out for result in results}) == 1


def test_the_faulty_example(product):
    store, leak = product.run("faulty", DATA).findings
    assert (store["kind"], store["count"], mark(store, "at")) == ("input-mutated", 40, "store")
    assert (leak["kind"], leak["count"], mark(leak, "created")) == ("leak", 40, "leak")


def test_a_users_cuda_kernel(product, device):
    if device != "cuda":
        pytest.skip("it is for --device cuda")
    product.run("cuda_op", "correct").assert_clean()
    finding = product.run("cuda_op", "faulty").only("input-mutated")
    assert (finding["op"], finding["compared"]) == ("twice", "device")
    assert (finding["element"], finding["old"], finding["new"]) == ([2], "3", "6")
