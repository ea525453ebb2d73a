"""crash."""

import signal

import pytest
from conftest import mark

CRASHES = {
    "runaway_loop": signal.SIGSEGV,
    "on_a_worker": signal.SIGSEGV,
    "division": signal.SIGFPE,
    "aborting": signal.SIGABRT,
    "outside_ops": signal.SIGSEGV,
    "truncated_mapping": signal.SIGBUS,
    "stack_overflow": signal.SIGSEGV,
}


def crash(product, scenario, **options):
    result = product.run("crashes", scenario, "faulty", **options)
    assert (result.status, result.kinds) == (128 + CRASHES[scenario], ["crash"]), result.err
    assert result.findings[0]["signal"] == CRASHES[scenario]
    return result.findings[0]


@pytest.mark.parametrize("scenario", CRASHES)
def test_the_report_comes_once_and_then_the_signal(product, scenario):
    result = product.alone("crashes", scenario, "faulty", FUNCTRACE="check")
    assert (result.status, result.err.count("error: crash")) == (-CRASHES[scenario], 1)
    product.run("crashes", scenario, "correct").assert_clean()


@pytest.mark.parametrize("level", ["leaks", "full"])
@pytest.mark.parametrize("scenario", ["on_a_worker", "division", "aborting"])
def test_the_op_and_the_line(product, scenario, level):
    finding = crash(product, scenario, level=level)
    assert (finding["op"], mark(finding, "at"), mark(finding, "call")) == (
        "suspect",
        "slip",
        "call",
    )
    assert "array" not in finding


def test_the_array_nearest_the_address(product):
    finding = crash(product, "runaway_loop")
    assert (finding["op"], finding["label"], finding["cause"]) == ("suspect", "last", "after")
    finding = crash(product, "truncated_mapping", level="check")
    assert (finding["op"], finding["label"], finding["cause"]) == ("abs", "mapped", "inside")


def test_outside_ops(product):
    finding = crash(product, "outside_ops")
    assert "op" not in finding and (finding["address"], mark(finding, "at")) == ("0x0", "slip")


def test_a_stack_overflow(product):
    finding = crash(product, "stack_overflow")
    assert (finding["op"], finding["stacks"]["at"][0]["function"]) == ("suspect", "descend")
    assert "stack overflow" in finding["message"]


def test_a_handler_that_calls_exit(product):
    result = product.run("crashes", "handler_that_exits", "faulty")
    assert (result.status, result.kinds, result.findings[0]["op"]) == (11, ["crash"], "suspect")


def test_under_valgrind(product):
    words = ("valgrind", "-q", product.program("crashes"), "outside_ops", "faulty")
    result = product.execute(*words, env={"FUNCTRACE": "check"})
    assert result.status == -signal.SIGSEGV and "error: crash" in result.err


def test_what_is_no_crash(product):
    result = product.run("crashes", "abort_outside_ops", "faulty")
    assert (result.status, result.findings) == (128 + signal.SIGABRT, [])
    result = product.run("crashes", "division", "faulty", flags=("--checks", "-crash"))
    assert (result.status, result.findings) == (128 + signal.SIGFPE, [])


def test_a_kept_trace_is_named(product):
    result = product.alone("crashes", "division", "faulty", FUNCTRACE="check", FUNCTRACE_OUTPUT="t")
    assert result.status == -signal.SIGFPE and "functrace report" in result.err
    assert product.json("report", "t")["findings"][0]["op"] == "suspect"
