"""input-mutated: each faulty program raises it at the right line, and its twin does not."""

import signal

import pytest
from conftest import GUARDED, mark, marks

ROWS = pytest.mark.parametrize("rows", [4, 2000, 400_000], ids=["small", "pages", "segment"])
TWINS = """one_element strided_view constant put_back two_inputs two_views six_inputs worker_threads
    openmp inside_blas inside_libc wrapped negative_zero on_sim kept_pointer through_an_inner_op
    inside_an_innocent_op read_pointer beside_innocent_threads with_the_hosts_handler
    sharing_an_input two_ops_on_two_halves freed_inside_the_op""".split()


def mutation(product, scenario, *words, level="full"):
    return product.run("mutation", scenario, "faulty", *words, level=level).only("input-mutated")


def change(finding):
    return finding["element"], finding["old"], finding["new"]


@GUARDED
@pytest.mark.parametrize("scenario", TWINS)
def test_the_correct_twin_is_clean(product, scenario, level):
    product.run("mutation", scenario, "correct", level=level).assert_clean()


@GUARDED
@ROWS
def test_a_store_is_reported_in_full(product, level, rows):
    finding = mutation(product, "one_element", rows, level=level)
    assert (finding["op"], finding["operand"], finding["count"]) == ("suspect", 0, 3)
    assert (finding["dtype"], finding["shape"], finding["bytes"]) == ("f32", [rows, 8], rows * 32)
    assert change(finding) == ([1, 2], "11", "-5")
    assert [mark(finding, s) for s in ("at", "call", "created")] == ["store_one", "call", "made"]
    assert marks(finding["stacks"]["at"])[:2] == ["store_one", "call"]
    for stack in finding["stacks"].values():
        functions = [frame.get("function") for frame in stack]
        assert functions.index("one_element") < functions.index("main") < len(functions) - 1


@GUARDED
@pytest.mark.parametrize(
    ("scenario", "line", "expected"),
    [
        ("strided_view", "store_one", ([1, 2], "22", "-5")),
        ("constant", "store_one", ([1, 2], "11", "-5")),
        ("put_back", "restored", ([0, 0], "1", "1")),
        ("through_an_inner_op", "inner", ([0, 0], "1", "-1")),
        ("inside_an_innocent_op", "store_one", ([1, 2], "11", "-5")),
        ("with_the_hosts_handler", "store_one", ([1, 2], "11", "-5")),
    ],
)
def test_the_line_and_the_element(product, level, scenario, line, expected):
    finding = mutation(product, scenario, level=level)
    assert (finding["op"], finding["count"]) == ("suspect", 1)
    assert (mark(finding, "at"), change(finding)) == (line, expected)
    assert finding["stacks"]["at"][0]["file"].endswith("mutation.c")


@GUARDED
@ROWS
@pytest.mark.parametrize(
    ("scenario", "line"),
    [("worker_threads", "worker"), ("openmp", "openmp"), ("inside_libc", "memset")],
)
def test_stores_by_threads_and_libraries(product, level, rows, scenario, line):
    finding = mutation(product, scenario, rows, level=level)
    assert (finding["op"], finding["operand"], finding["count"]) == ("suspect", 0, 1)
    assert (mark(finding, "at"), mark(finding, "call")) == (line, "call")
    row, column = finding["element"]
    assert float(finding["old"]) == 8 * row + column + 1


@ROWS
def test_a_store_inside_blas(product, rows):
    finding = mutation(product, "inside_blas", rows, level="check")
    assert "blas" in finding["stacks"]["at"][0]["module"] and mark(finding, "call") == "call"
    assert float(finding["new"]) == 2 * float(finding["old"])


@GUARDED
@ROWS
@pytest.mark.parametrize("scenario", ["two_inputs", "two_views"])
def test_two_inputs_each_have_their_line(product, level, rows, scenario):
    result = product.run("mutation", scenario, "faulty", rows, level=level)
    found = [(f["operand"], mark(f, "at"), f["element"], f["new"]) for f in result.findings]
    assert found == [(0, "first", [0, 1], "-1"), (1, "second", [0, 2], "-2")]


@GUARDED
def test_more_inputs_on_a_page_than_aliases(product, level):
    result = product.run("mutation", "six_inputs", "faulty", level=level)
    assert sorted(finding["operand"] for finding in result.findings) == list(range(6))


@GUARDED
def test_innocent_threads_are_not_blamed(product, level):
    finding = mutation(product, "beside_innocent_threads", level=level)
    assert (finding["op"], finding["count"]) == ("suspect", 500)


@GUARDED
@ROWS
def test_a_store_through_a_read_pointer(product, level, rows):
    finding = mutation(product, "read_pointer", rows, level=level)
    assert "op" not in finding and finding["count"] == 2
    assert (mark(finding, "at"), change(finding)) == ("read_pointer", ([1, 1], "10", "-5"))


@pytest.mark.parametrize(
    ("scenario", "memory", "expected"),
    [
        ("wrapped", "host", ([1, 2], "0", "-5")),
        ("negative_zero", "host", ([], "0", "-0")),
        ("kept_pointer", "host", ([0, 1], "3", "-5")),
        ("on_sim", "device", ([1, 2], "11", "-5")),
    ],
)
def test_comparison_at_full(product, scenario, memory, expected):
    finding = mutation(product, scenario)
    assert (finding["compared"], change(finding)) == (memory, expected)
    assert "at" not in finding["stacks"] and mark(finding, "call") == "call"
    product.run("mutation", scenario, "faulty", level="check", QUIET=1).assert_clean()


@pytest.mark.parametrize("scenario", ["wrapped", "on_sim"])
def test_a_large_input_gives_the_block(product, scenario):
    assert change(mutation(product, scenario, 32768))[0] == [1, 2]
    assert mutation(product, scenario, 32769)["block"] == [[0, 0], [2047, 7]]
    product.run("mutation", scenario, "correct", 32769).assert_clean()


def test_an_op_that_shares_the_input_is_told_apart(product):
    finding = mutation(product, "sharing_an_input")
    assert (finding["op"], mark(finding, "at")) == ("suspect", "worker")


def test_comparison_admits_two_suspects(product):
    findings = product.run("mutation", "sharing_an_input", "faulty", "wrapped").findings
    assert [finding["op"] for finding in findings] == ["innocent", "suspect"]
    assert all("or else another thread's op" in finding["message"] for finding in findings)


def test_one_report_does_not_hide_another_view(product):
    findings = product.run("mutation", "two_ops_on_two_halves", "faulty").findings
    assert [finding["op"] for finding in findings] == ["suspect", "outer"]


def test_a_buffer_that_is_freed_before_the_op_ends(product):
    finding = mutation(product, "freed_inside_the_op")
    assert (mark(finding, "at"), finding["new"]) == ("scratch", "-5")


def test_check_counts_what_it_could_not_guard(product):
    result = product.run("mutation", "wrapped", "correct", level="check")
    assert result.report["processes"][0]["unguarded_inputs"] == 1
    assert "not guarded: 1" in result.err


def test_the_check_follows_its_switch(product):
    def run(level, checks, **env):
        flags = ("--checks", checks)
        return product.run("mutation", "one_element", "faulty", level=level, flags=flags, **env)

    run("trace", "", QUIET=1).assert_clean()
    run("full", "-input-mutated", QUIET=1).assert_clean()
    assert mark(run("off", "+input-mutated").only("input-mutated"), "at") == "store_one"


def test_the_finding_outlives_a_kill(product):
    result = product.run("mutation", "killed_in_the_op", "faulty")
    assert (result.status, result.kinds) == (128 + signal.SIGKILL, ["input-mutated"])
    assert mark(result.findings[0], "at") == "store_one" and "new" not in result.findings[0]
    unkept = product.alone("mutation", "killed_in_the_op", "faulty", FUNCTRACE="check")
    assert unkept.status == -signal.SIGKILL and "@store_one" in unkept.err


def test_other_faults_still_end_the_process(product):
    options = {"ASAN_OPTIONS": "handle_segv=0"}
    assert product.run("mutation", "wild_store", "faulty", **options).status == 128 + signal.SIGSEGV


def test_halt_aborts_at_the_first_error(product):
    result = product.alone("mutation", "one_element", "faulty", FUNCTRACE="check", FUNCTRACE_HALT=1)
    assert result.status == -signal.SIGABRT
    assert "error: input-mutated\n" in result.err and "@store_one" in result.err


def test_a_foreign_pool_through_the_hooks_alone(product):
    needed = product.execute("readelf", "-d", product.program("foreign_pool")).out
    assert "libfunctrace-hooks.so" in needed and "libfunctrace.so" not in needed
    product.run("foreign_pool", "correct").assert_clean()
    result = product.run("foreign_pool", "faulty")
    assert (result.status, result.kinds) == (23, ["input-mutated", "double-free", "leak"])
    mutated, twice, leak = result.findings
    assert (mutated["op"], mark(mutated, "call")) == ("increment", "call")
    assert change(mutated) == ([3], "0", "1") and mark(twice, "call") == "again"
    assert "lost" in marks(leak["stacks"]["created"]) and leak["bytes"] == 128
