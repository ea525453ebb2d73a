"""Hostile surroundings: results never change, faults are still found, and the user is told."""

import itertools
import re
import signal

import pytest
from conftest import ROOT, mark, marks

GUARDED = pytest.mark.parametrize("level", ["check", "full"])
ORDERS = pytest.mark.parametrize("order", ["before", "after"])
PROCESSES = "threads_and_processes"


@pytest.fixture(autouse=True)
def few_threads(monkeypatch):
    """Idle OpenMP threads would spin, and their stacks count against ulimit -v."""
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setenv("OMP_WAIT_POLICY", "passive")


def untraced(product, program, scenario, *words):
    result = product.alone(program, scenario, "correct", *words)
    assert result.status == 0 and result.out, result.err
    return result.out


def twins(product, level, program, scenario, *words, **env):
    """Checks the correct twin against level off, and gives the faulty one's result."""
    correct = product.run(program, scenario, "correct", *words, level=level, **env)
    correct.assert_clean()
    assert correct.out == untraced(product, program, scenario, *words)
    return product.run(program, scenario, "faulty", *words, level=level, **env)


def assert_planted(finding):
    assert (finding["kind"], finding["op"], finding["element"]) == ("input-mutated", "triple", [1])
    assert (mark(finding, "at"), mark(finding, "call")) == ("store", "call")


def assert_culprit(result, finding):
    pid, thread = map(int, re.search(r"culprit (\d+) (\d+)", result.err).groups())
    assert (finding["pids"], finding["thread"], finding["count"]) == ([pid], thread, 1)


@GUARDED
@pytest.mark.parametrize(
    ("scenario", "processes"),
    [
        ("crowd", 1),
        ("short_lived", 1),
        ("fork_beside_kernels", 2),
        ("fork_beside_busy_threads", 11),
    ],
)
def test_threads_and_forks(product, level, scenario, processes):
    result = twins(product, level, PROCESSES, scenario, FUNCTRACE_QUARANTINE="2M")
    finding = result.only("input-mutated")
    assert_planted(finding)
    assert_culprit(result, finding)
    assert len({process["pid"] for process in result.report["processes"]}) == processes


def test_a_child_inherits_the_quarantine(product):
    result = twins(product, "full", PROCESSES, "fork_with_quarantine", FUNCTRACE_QUARANTINE="2M")
    finding = result.only("use-after-free")
    assert (mark(finding, "at"), mark(finding, "freed")) == ("load_freed", "freed")
    assert_culprit(result, finding)


@GUARDED
def test_a_child_inherits_stale_copies(product, level):
    result = twins(product, level, PROCESSES, "fork_with_stale_copy")
    finding = result.only("stale-copy")
    assert (mark(finding, "at"), finding["other_op"]) == ("load_stale", "add")
    assert_culprit(result, finding)


@GUARDED
def test_exec_starts_a_second_trace(product, level):
    result = twins(product, level, PROCESSES, "replaced")
    assert result.status == 23 and sorted(f["shape"] for f in result.findings) == [[8], [100000]]
    for finding in result.findings:
        assert_planted(finding)
    first, second = sorted(result.report["processes"], key=lambda p: p["state"] == "exited")
    assert (first["state"], second["state"], first["pid"]) == ("stopped", "exited", second["pid"])


@GUARDED
def test_frames_of_unloaded_plugins(product, level):
    result = twins(product, level, "hosts", "plugins", product.build / "tests")
    assert (result.status, set(result.kinds)) == (23, {"input-mutated", "leak"})
    mutation, *leaks = result.findings
    assert mutation["op"] == "plugin_negate"
    assert marks(mutation["stacks"]["at"])[:3] == ["plugin_store", "plugin_call", "into_plugin"]
    assert sum(leak["count"] for leak in leaks) == 2
    for leak in leaks:
        assert marks(leak["stacks"]["created"])[:2] == ["plugin_made", "into_plugin"]


@GUARDED
@pytest.mark.parametrize("where", ["cpu", "sim"])
@pytest.mark.parametrize("way", ["throw", "longjmp"])
def test_leaving_an_op_without_returning(product, level, where, way):
    result = twins(product, level, "unwinding", way, where)
    if (level, where) == ("check", "sim"):  # device inputs are compared, which takes level full
        result.assert_clean()
        return
    finding = result.only("input-mutated")
    assert (finding["op"], finding["element"]) == ("triple", [1])
    assert marks(finding["stacks"]["call"])[:2] == ["call", "last"]
    assert where == "sim" or mark(finding, "at") == "store"


@GUARDED
@ORDERS
@pytest.mark.parametrize("scenario", ["unprotects", "jumps", "jumps_out_of_the_op", "chains"])
def test_a_handler_that_recovers(product, level, order, scenario):
    assert_planted(twins(product, level, "hosts", scenario, order).only("input-mutated"))


@GUARDED
@ORDERS
@pytest.mark.parametrize(
    ("scenario", "status"),
    [
        ("exits", 9),
        ("aborts", 128 + signal.SIGABRT),
        ("raises_again", 128 + signal.SIGSEGV),
        ("passes_on", 128 + signal.SIGSEGV),
    ],
)
def test_a_handler_that_ends_the_process(product, level, order, scenario, status):
    result = twins(product, level, "hosts", scenario, order)
    assert (result.status, result.out, result.kinds) == (status, "goodbye\n", ["crash"]), result.err
    (finding,) = result.findings
    assert (finding["op"], finding["signal"]) == ("triple", signal.SIGSEGV)
    assert (mark(finding, "at"), mark(finding, "call")) == ("touch", "call")


@GUARDED
def test_enough_address_space(product, level):
    assert_planted(twins(product, level, "scarcity", "address_space", 1000).only("input-mutated"))


@GUARDED
@pytest.mark.parametrize("mebibytes", [24, 100])
def test_too_little_address_space(product, level, mebibytes):
    result = twins(product, level, "scarcity", "address_space", mebibytes)
    assert "functrace: no room for guarded memory" in result.err
    assert "ulimit -v" in result.report["notes"][0]
    if level == "full":  # what cannot trap is still compared
        finding = result.only("input-mutated")
        assert (finding["op"], finding["element"], mark(finding, "call")) == ("triple", [1], "call")


@GUARDED
@pytest.mark.parametrize(
    ("folder", "claims", "complaint"),
    [
        ("/proc/self", -1, "cannot keep a trace in /proc/"),  # closed even to root
        *(("t", claims, "cannot write the trace (No space left") for claims in (0, 2, 6)),
    ],
)
def test_a_folder_that_is_read_only_or_full(product, level, folder, claims, complaint):
    expected = untraced(product, "scarcity", "disk_fills", claims)
    for twin, status in ("correct", 0), ("faulty", 23):
        words = ("scarcity", "disk_fills", twin, claims)
        result = product.alone(*words, FUNCTRACE=level, FUNCTRACE_OUTPUT=folder)
        assert (result.status, result.out) == (status, expected), result.err
        assert result.err.count(complaint) == 1
    assert 'op "triple" stored to element [1]' in result.err
    if folder == "t":  # with no whole trace to read, stacks are offsets
        offset = re.search(r"  at\n +\S+/scarcity\+(0x\w+)", result.err)[1]
        place = product.execute("addr2line", "-e", product.program("scarcity"), offset).out
        line = int(re.search(r":(\d+)", place)[1])  # addr2line 2.40 can name the wrong file
        assert marks([{"file": ROOT / "tests/programs/workload.h", "line": line}]) == ["store"]
    else:
        assert "@store" in result.err


@pytest.mark.parametrize("claims", [0, 6])
def test_run_does_not_pass_on_a_full_folder(product, claims):
    result = product.run("scarcity", "disk_fills", "correct", claims)
    assert result.status == 125 and "No space left" in result.err


def tally(result):
    found = {name: int(n) for name, n in re.findall(r"(\w+)=(\d+)", result.err)}
    assert "refusals" in found, (result.status, result.err)
    return found


@pytest.mark.parametrize("level", ["off", "check", "full"])
def test_each_buffer_fails_in_turn(product, level):
    words = ("scarcity", "allocation_fails", "correct", 0)
    expected = untraced(product, "scarcity", "allocation_fails", 0)
    for n in itertools.count(1):
        env = {"FUNCTRACE": level, "FUNCTRACE_OUTPUT": "t", "FUNCTRACE_FAIL_ALLOCATION": n}
        result = product.alone(*words, **env)
        refused = tally(result)["refusals"]
        assert (result.status, result.out) == (23 * (refused and level != "off"), expected), n
        if not refused:
            break
    assert n > 15
    if level != "off":
        findings = product.json("report", "t")["findings"]
        assert {(f["kind"], f["cause"]) for f in findings} == {("memory-limit", "injected")}
        assert sum(finding["count"] for finding in findings) == n - 1


@pytest.mark.parametrize(
    ("level", "twin"),
    [("off", "correct"), *itertools.product(["check", "full"], ["correct", "faulty"])],
)
def test_each_malloc_and_mmap_fails_in_turn(product, level, twin):
    def run(n):
        # With more threads, OpenMP's run-time allocates too, and ends the process if it cannot.
        words = ("scarcity", "allocation_fails", twin, n)
        return product.alone(*words, FUNCTRACE=level, FUNCTRACE_OUTPUT="t", OMP_NUM_THREADS=1)

    expected = untraced(product, "scarcity", "allocation_fails", 0)
    usual = tally(run(-1))
    assert usual["allocations"] > 15
    untold = {}
    for n in range(1, usual["allocations"] + 1):
        result = run(n)
        counts = tally(result)
        assert result.status in (0, 23) and result.out == expected, (n, result.err)
        # Above level off, the tracer keeps blocks for each new stack, and a retry makes some.
        assert level != "off" or counts["blocks"] <= usual["blocks"], n
        if all("functrace: found" in line for line in result.err.splitlines()[1:]):
            untold[counts["pid"]] = n
    if level == "off":
        return
    for finding in product.json("report", "t")["findings"]:
        if finding["kind"] == "memory-limit":
            continue
        assert (twin, finding["kind"]) == ("faulty", "input-mutated"), finding["message"]
        if marks(finding["stacks"].get("at", []))[:1] == ["store"] and finding["op"] == "triple":
            untold = {pid: n for pid, n in untold.items() if pid not in finding["pids"]}
    assert twin == "correct" or not untold, "the fault was missed, and the user was not told"
