"""use-after-free, double-free, leak, the delete guards and fork."""

import signal

import pytest
from conftest import mark, marks

LEVELS = ["off", "leaks", "trace", "check", "full"]


@pytest.mark.parametrize("level", LEVELS[1:])
@pytest.mark.parametrize(
    "scenario",
    ["use_after_free", "double_free", "after_workspace", "leaks", "freed_late", "forked"],
)
def test_the_correct_twin_is_clean(product, scenario, level):
    product.run("lifetimes", scenario, "correct", level=level).assert_clean()


@pytest.mark.parametrize("level", LEVELS[2:])
@pytest.mark.parametrize("arrays_between", [0, 50_000])
def test_use_after_free(product, level, arrays_between):
    result = product.run("lifetimes", "use_after_free", "faulty", arrays_between, level=level)
    finding = result.only("use-after-free")
    assert (finding["op"], finding["label"], finding["shape"]) == ("add", "stale", [4])
    assert [mark(finding, s) for s in ("call", "freed", "created")] == ["used", "freed", "made"]


def test_a_free_older_than_the_trace_is_admitted(product):
    flags = ("--trace-limit", "64K")
    result = product.run("lifetimes", "use_after_free", "faulty", 50_000, flags=flags)
    assert list(result.only("use-after-free")["stacks"]) == ["call"]
    assert "too long ago" in result.err and "oldest events were dropped" in result.err


def test_a_store_through_a_stale_read_pointer(product):
    product.run("lifetimes", "store_after_free", "correct").assert_clean()
    finding = product.run("lifetimes", "store_after_free", "faulty").only("use-after-free")
    assert (mark(finding, "at"), mark(finding, "freed")) == ("stale_store", "gone")
    flags = ("--checks", "-use-after-free", "--halt", "1")
    product.run("lifetimes", "store_after_free", "faulty", flags=flags).assert_clean()


def test_double_free(product):
    finding = product.run("lifetimes", "double_free", "faulty", level="trace").only("double-free")
    found = [mark(finding, s) for s in ("call", "freed", "created")]
    assert found == ["second_free", "first_free", "made"]


def test_use_after_the_workspace_closed(product):
    finding = product.run("lifetimes", "after_workspace", "faulty").only("use-after-free")
    assert (mark(finding, "call"), mark(finding, "freed")) == ("read_late", "closed")


@pytest.mark.parametrize("level", LEVELS[:2])
@pytest.mark.parametrize("scenario", ["use_after_free", "double_free"])
def test_low_levels_give_the_status_and_no_finding(product, level, scenario):
    assert product.alone("lifetimes", scenario, "faulty", FUNCTRACE=level).status == 0


@pytest.mark.parametrize("level", LEVELS[1:])
def test_leaks_are_grouped_largest_first(product, level):
    result = product.run("lifetimes", "leaks", "faulty", level=level)
    assert (result.status, result.kinds) == (23, ["leak"] * 3)
    views, many, small = result.findings
    assert (mark(views, "created"), views["count"], views["bytes"]) == ("views", 3, 4000)
    assert [(v["count"], v["shape"]) for v in views["variants"]] in (
        [(2, [1]), (1, [2])],
        [(1, [2]), (2, [1])],
    )
    assert (mark(many, "created"), many["count"], many["bytes"], many["op"]) == (
        "many",
        5,
        40,
        "exp",
    )
    assert marks(small["stacks"]["created"])[:2] == ["made", "small"]
    assert (small["dtype"], small["shape"], small["label"], small["bytes"]) == (
        "f32",
        [2],
        "small",
        8,
    )
    (process,) = result.report["processes"]
    assert (process["arrays_created"], process["ops_run"]) == (11, 5)
    assert (process["live_arrays"], process["live_bytes"], process["peak_bytes"]) == (
        10,
        4052,
        4052,
    )


def test_leaks_are_judged_after_handlers_and_destructors(product):
    assert product.alone("lifetimes", "freed_late", "correct", FUNCTRACE="leaks").status == 0
    result = product.alone("lifetimes", "freed_late", "faulty", FUNCTRACE="leaks")
    assert (result.status, result.out) == (23, "the program's own output\n")
    assert result.err.count("error: leak") == 2 and list(product.folder.iterdir()) == []


def test_the_leak_check_follows_its_switch(product):
    product.run("lifetimes", "leaks", "faulty", FUNCTRACE_CHECKS="-leak").assert_clean()
    assert product.alone("lifetimes", "leaks", "faulty").status == 0
    assert product.alone("lifetimes", "leaks", "faulty", FUNCTRACE_CHECKS="+leak").status == 23


def test_a_killed_process_has_live_arrays_and_no_leaks(product):
    result = product.run("lifetimes", "killed", "faulty")
    assert (result.status, result.findings) == (128 + signal.SIGKILL, [])
    (live,) = result.report["live"]
    assert live["bytes"] == 100 and "alive" in marks(live["stacks"]["created"])
    assert result.report["processes"][0]["state"] == "stopped"


@pytest.mark.parametrize("level", ["off", "trace", "full"])
@pytest.mark.parametrize(
    ("memory", "variable"), [("primary",) * 2, ("special",) * 2, ("shape", "shape_info")]
)
def test_delete_guards(product, level, memory, variable):
    def run(**env):
        env["FUNCTRACE_QUARANTINE"] = 0
        asan = "detect_leaks=0:quarantine_size_mb=0:thread_local_quarantine_size_kb=0"
        result = product.alone(
            "lifetimes", "guards", "correct", memory, FUNCTRACE=level, ASAN_OPTIONS=asan, **env
        )
        assert result.status == 0, result.err
        return result.out

    assert run() == "reused\n"
    assert run(**{f"FUNCTRACE_DELETE_{variable.upper()}": 0}) == "kept\n"


def test_an_id_dies_under_a_delete_guard(product):
    env = {"FUNCTRACE_DELETE_PRIMARY": 0, "ASAN_OPTIONS": "detect_leaks=0"}
    product.run("lifetimes", "use_after_free", "faulty", **env).only("use-after-free")


@pytest.mark.parametrize("level", LEVELS[1:])
def test_a_forked_child_has_its_own_memory_and_trace(product, level):
    result = product.run("lifetimes", "forked", "faulty", level=level)
    finding = result.only("leak")
    parent, child = sorted(result.report["processes"], key=lambda p: -p["arrays_created"])
    assert "in_child" in marks(finding["stacks"]["created"])
    assert (finding["count"], finding["pids"]) == (1, [child["pid"]])
    assert parent["live_arrays"] == 0


def test_fork_at_level_off(product):
    assert product.alone("lifetimes", "forked", "correct").status == 0
