"""growth, pinned-buffer, the peak, the profile and diff; killed, running and parallel jobs."""

import os
import random
import socket
import subprocess
import time

import pytest
from conftest import marks

KIB = 1024


def run(product, scenario, twin, *words, **options):
    return product.run("memory_use", scenario, twin, *words, **({"level": "trace"} | options))


def warning(result, kind):
    assert (result.status, result.kinds) == (0, [kind]), result.err
    return result.findings[0]


@pytest.mark.parametrize("steps", [8, 100, 30_000])
def test_growth_though_all_is_freed_at_exit(product, steps):
    finding = warning(run(product, "steady_growth", "faulty", steps), "growth")
    assert (finding["bytes_per_step"], finding["arrays_per_step"]) == (2 * KIB, 2)
    assert marks(finding["stacks"]["created"])[:2] == ["made", "grows"]
    assert (finding["severity"], finding["label"]) == ("warning", "history")
    assert 0.9 * steps <= finding["count"] / 2 == finding["bytes"] / (2 * KIB) <= steps


def test_growth_at_one_step_in_five(product):
    finding = warning(run(product, "slow_growth", "faulty", 200), "growth")
    assert finding["arrays_per_step"] == pytest.approx(0.4, rel=0.05)


def test_growth_over_time(product):
    finding = warning(run(product, "steady_growth", "faulty", NO_STEPS=1), "growth")
    assert finding["bytes_per_second"] == pytest.approx(KIB * finding["arrays_per_second"])
    assert "bytes_per_step" not in finding and 0 < finding["arrays_per_second"] <= 250


def test_growth_outlives_the_events(product):
    flags = ("-o", "t", "--trace-limit", "64K")
    result = run(product, "steady_growth", "faulty", 30_000, flags=flags)
    assert warning(result, "growth") and "oldest events" in result.err


@pytest.mark.parametrize("steps", [40, 100, 5000])
@pytest.mark.parametrize("scenario", ["steady_growth", "warm_up", "bounded_cache"])
def test_what_is_not_growth(product, scenario, steps):
    run(product, scenario, "correct", steps).assert_clean()


@pytest.mark.parametrize("steps", [60, 20_000])
@pytest.mark.parametrize("teeth", [2, 3, 7, 20, 333])
def test_a_sawtooth_is_not_growth(product, teeth, steps):
    run(product, "sawtooth", "correct", steps, TEETH=teeth).assert_clean()


@pytest.mark.parametrize("scenario", ["warm_up", "sawtooth"])
def test_nor_over_time(product, scenario):
    run(product, scenario, "correct", NO_STEPS=1).assert_clean()


def test_the_level_the_switch_and_suppressions(product):
    words = ("steady_growth", "faulty")
    run(product, *words, level="leaks").assert_clean()
    run(product, *words, flags=("--checks", "-growth")).assert_clean()
    warning(run(product, *words, level="off", flags=("--checks", "+growth")), "growth")
    (product.folder / "supp").write_text("growth:^history$")
    run(product, *words, flags=("--suppressions", "supp")).assert_clean()


def test_a_child_is_not_blamed_for_its_parents_growth(product):
    assert len(warning(run(product, "forking", "faulty"), "growth")["pids"]) == 1


def test_small_views_that_pin_large_buffers(product):
    finding = warning(run(product, "pinned", "faulty"), "pinned-buffer")
    assert (finding["count"], finding["viewed_bytes"], finding["bytes"]) == (30, 1200, 30 << 20)
    assert [marks(finding["stacks"][s])[0] for s in ("call", "created")] == ["sliced", "made"]
    run(product, "pinned", "correct").assert_clean()
    run(product, "views_in_passing", "correct", 30).assert_clean()
    run(product, "views_in_passing", "correct", 1000).assert_clean()


def rows(items, key):
    return [(item.get(key), item["count"], item["bytes"]) for item in items]


def test_what_was_live_at_the_peak(product):
    run(product, "peak", "correct", flags=("-o", "t"))
    (process,) = product.json("report", "t", "--peak")["processes"]
    peak = process["peak"]
    assert (peak["bytes"], peak["step"]) == (process["peak_bytes"], 3) == (800 * KIB, 3)
    assert rows(peak["sites"], "op") == [
        ("abs", 4, 400 * KIB),
        (None, 1, 300 * KIB),
        (None, 1, 100 * KIB),
    ]
    assert marks(peak["sites"][0]["created"])[0] == "activations"
    assert sorted(rows(peak["scopes"], "scope"), key=str) == [
        ("forward", 4, 400 * KIB),
        (None, 2, 400 * KIB),
    ]
    assert rows(peak["devices"], "device") == [("host", 6, 800 * KIB)]
    idlest = peak["idle"][0]
    assert (idlest["label"], idlest["last_step"], marks(idlest["last_use"])[0]) == (
        "table",
        1,
        "last_use",
    )
    assert peak["resident_bytes"] > peak["bytes"]
    assert "4 arrays from abs, made in" in product("report", "t", "--peak").out


def test_the_peak_by_device(product):
    run(product, "peak", "correct", flags=("-o", "t"), DEVICE="sim")
    peak = product.json("report", "t", "--peak")["processes"][0]["peak"]
    assert sorted(rows(peak["devices"], "device")) == [
        ("device", 4, 400 * KIB),
        ("host and device", 2, 400 * KIB),
    ]


def test_the_timeline(product):
    run(product, "steady_growth", "faulty", 20, flags=("-o", "t"))
    timeline = product.json("report", "t", "--timeline")["processes"][0]["timeline"]
    assert marks(timeline["sites"][0]["created"])[1] == "grows"
    for sample in timeline["samples"]:
        assert sum(sample["by_site"]) == sample["bytes"]
    assert {2 * KIB * n for n in range(21)} <= {
        sample["by_site"][0] for sample in timeline["samples"]
    }
    assert "#" * 40 in product("report", "t", "--timeline").out


def test_the_profile(product):
    run(product, "peak", "correct", flags=("-o", "t"))
    profile = product.json("report", "t", "--profile")["processes"][0]["profile"]
    assert sorted((row["op"], row["calls"], row["bytes"]) for row in profile) == [
        ("abs", 8, 1600 * KIB),
        ("max", 1, 20),
    ]
    assert all(0 < row["own_seconds"] == row["seconds"] < 5 for row in profile)


@pytest.mark.parametrize(
    ("flags", "sizes", "calls"),
    [
        (("--op", "^abs$"), [400], {"abs": 8}),
        (("--scope", "forward"), [400], {"abs": 8}),
        (("--label", "w*s"), [100], {"abs": 8, "max": 1}),
        (("--device", "host"), [400, 300, 100], {"abs": 8, "max": 1}),
        (("--device", "device"), [], {}),
        (("--step", "1-2", "--op", "abs"), [100], {"abs": 2}),
        (("--step", "3-"), [400, 300, 100], {"abs": 5}),
    ],
)
def test_filters_on_the_peak_and_the_profile(product, flags, sizes, calls):
    run(product, "peak", "correct", flags=("-o", "t"))
    (process,) = product.json("report", "t", "--peak", "--profile", *flags)["processes"]
    assert [site["bytes"] // KIB for site in process.get("peak", {}).get("sites", [])] == sizes
    assert {row["op"]: row["calls"] for row in process.get("profile", [])} == calls


def test_filters_on_findings_history_and_diff(product):
    product.run("lifetimes", "long_life", "faulty", flags=("-o", "t"))
    for flag, yes, no in (
        ("--label", "subject", "other"),
        ("--scope", "life", "death"),
        ("--step", "0", "1-"),
        ("--device", "device", "host"),
    ):
        assert [len(product.json("report", "t", flag, v)["findings"]) for v in (yes, no)] == [1, 0]
    events = product.json("history", "t", 1, "--op", "add")["events"]
    assert [event["event"] for event in events] == ["input", "input", "output"]
    assert len(product.json("history", "t", 1, "--step", 0)["events"]) == 4
    for flag, value in (("--step", "3-1"), ("--step", "x"), ("--device", "gpu0")):
        result = product("report", "t", flag, value)
        assert result.status == 2 and f'"{value}"' in result.err
    for twin in ("correct", "faulty"):
        run(product, "peak", twin, flags=("-o", twin))
    changes = [product.json("diff", "correct", "faulty", "--op", op)["change"] for op in "bx"]
    assert changes == [100 * KIB, 0]


def test_the_ops_that_made_an_array(product):
    array = run(product, "lineage", "correct", flags=("-o", "t")).out.strip()
    origin = product.json("history", "t", array)["origin"]
    view, x = origin["inputs"]
    assert (origin["op"], marks(origin["stack"])[0], x["label"]) == ("add", "second_op", "x")
    assert (view["base"]["op"], marks(view["base"]["stack"])[0]) == ("abs", "first_op")
    assert view["base"]["inputs"] == [x] and "op" not in x
    assert "a view made in lineage" in product("history", "t", array).out


def test_diff_of_two_runs(product):
    for twin in ("correct", "faulty"):
        run(product, "peak", twin, flags=("-o", twin))
    diff = product.json("diff", "correct", "faulty")
    (site,) = diff["sites"]
    assert (site["before"]["arrays"], site["after"]["arrays"], site["change"]) == (4, 5, 100 * KIB)
    assert marks(site["created"])[0] == "activations" and diff["change"] == 100 * KIB
    statuses = [
        product("diff", "correct", "faulty", "--max-growth", most).status
        for most in ("100K", "99K", "x")
    ]
    assert statuses == [0, 23, 2]
    assert product("diff", "faulty", "correct", "--max-growth", "0").status == 0
    assert product.json("diff", "correct", "faulty", "--at", "end")["sites"] == []


def test_diff_of_two_steps(product):
    run(product, "steady_growth", "faulty", 50, flags=("-o", "t"))
    diff = product.json("diff", "t", "t", "--from", 3, "--to", 13)
    assert (diff["before"]["step"], diff["after"]["step"], diff["change"]) == (3, 13, 20 * KIB)
    assert (
        "+20.0 KiB  +20 arrays, made in" in product("diff", "t", "t", "--from", 3, "--to", 13).out
    )
    result = product("diff", "t", "t", "--to", 50)
    assert result.status == 2 and "step 50" in result.err


def test_a_limit_does_not_pass_on_missing_data(product):
    run(product, "peak", "correct", flags=("-o", "t"))
    (whole,) = (product.folder / "t").iterdir()
    (product.folder / "cut.ftr").write_bytes(whole.read_bytes()[:4500])
    assert product("diff", whole, "t", "--max-growth", 1).status == 0
    (product.folder / "t" / "empty.ftr").touch()
    for after in ("cut.ftr", "t"):
        result = product("diff", whole, after, "--max-growth", 1)
        assert result.status == 2 and "cannot pass" in result.err


def test_a_rank_that_grows_more_stands_apart(product):
    script = "for R in 0 1 2; do RANK=$R $0 steady_growth faulty $((R / 2 * 400 + 50)); done"
    product("run", "-o", "t", "sh", "-c", script, product.program("memory_use"))
    findings = product.json("report", "t")["findings"]
    assert [sorted(finding["ranks"]) for finding in findings] == [[2], [0, 1]]
    assert findings[1]["bytes"] <= 100 * KIB < findings[0]["bytes"]


def start(product, scenario, folder, level="trace"):
    env = os.environ | {"FUNCTRACE": level, "FUNCTRACE_OUTPUT": str(product.folder / folder)}
    process = subprocess.Popen(
        [product.program("memory_use"), scenario, "faulty"], env=env, stdout=subprocess.PIPE
    )
    process.stdout.readline()
    return process


@pytest.mark.parametrize("level", ["leaks", "full"])
def test_the_op_in_flight_while_running_and_after_a_kill(product, level):
    with start(product, "stuck_in_an_op", "t", level) as process:
        try:
            running = product.json("report", "t")
        finally:
            process.kill()
    for report, state in ((running, "running"), (product.json("report", "t"), "stopped")):
        (about,) = report["processes"]
        (call,) = about["in_flight"]
        assert (about["state"], about["live_arrays"]) == (state, 42)
        assert (call["op"], call["thread"], marks(call["call"])[0]) == (
            "suspect",
            process.pid,
            "call",
        )
        assert [f["kind"] for f in report["findings"]] == (["growth"] if level == "full" else [])
    assert "op in flight" in product("report", "t").out


def test_a_kill_at_any_moment(product):
    moments = random.Random(0)
    for trial in range(12):
        with start(product, "for_ever", str(trial)) as process:
            time.sleep(0.01 + moments.random() / 20)
            process.kill()
        report = product.json("report", trial, "--peak", "--profile")
        (about,) = report["processes"]
        assert not any("damaged" in note for note in report["notes"])
        assert 0 <= about["live_arrays"] - 2 * min(about["steps"], 99_999) <= 5


def test_ranks_are_merged_and_the_odd_one_shows(product):
    script = """for rank in 0 1 2 3; do
        export OMPI_COMM_WORLD_RANK=$rank
        if [ $rank = 2 ]; then "$0" steady_growth faulty; else "$0" steady_growth correct; fi
        "$1" use_after_free $([ $rank = 1 ] && echo correct || echo faulty)
    done"""
    programs = map(product.program, ("memory_use", "lifetimes"))
    text = product("run", "-o", "t", "sh", "-c", script, *programs).err
    report = product.json("report", "t")
    assert [(f["kind"], sorted(f["ranks"])) for f in report["findings"]] == [
        ("use-after-free", [0, 2, 3]),
        ("growth", [2]),
    ]
    assert {process["host"] for process in report["processes"]} == {socket.gethostname()}
    assert "on ranks 0, 2-3" in text and "only on rank 2" in text and "rank 2 differs" in text
