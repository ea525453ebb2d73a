"""AddressSanitizer and Valgrind see each buffer's bounds and its free, at every level."""

import re
import shutil
from pathlib import Path

import pytest
from conftest import ROOT, Product, marks

SOURCE = ROOT / "tests" / "programs" / "other_tools.c"
LEVELS = pytest.mark.parametrize("level", ["off", "trace", "check", "full"])
LOADS = ("load", "copy_from")
SMALL, EXACT, LARGE = 5, 1024, 50_001  # EXACT fills its block, and a page

# To save time, a run takes the odd or the even rows. Both have each route, end and size.
FAULTS = [
    ("input", "load", "last", SMALL),
    ("input", "store", "first", LARGE),
    ("output", "store", "last", EXACT),
    ("output", "load", "first", SMALL),
    ("sim_input", "load", "first", EXACT),
    ("sim_output", "store", "last", SMALL),
    ("read_pointer", "copy_from", "first", SMALL),
    ("read_pointer", "load", "last", EXACT),
    ("write_pointer", "store", "first", LARGE),
    ("write_pointer", "copy_to", "last", LARGE),
    ("freed", "store", "last", LARGE),
    ("freed", "store", "first", SMALL),
    ("freed_read_pointer", "load", "last", EXACT),
    ("freed_read_pointer", "load", "first", LARGE),
    ("freed_and_replaced", "load", "first", SMALL),
    ("freed_and_replaced", "load", "last", LARGE),
]
IN_CHILD = ("in_child", "load", "last", SMALL)
# LLVM's OpenMP runtime drops its own blocks in a child of fork.
LEAKS_AFTER_FORK = "*/libomp.so*"
TWINS = [
    *((name, "load" if name == "input" else access, *rest) for name, access, *rest in FAULTS),
    ("in_child", "store", "last", LARGE),
    ("on_threads", "store", "last", SMALL),
    ("on_threads", "load", "first", LARGE),
    ("training", "load", "first", 0),
]


def share(level, other=False):
    """Each allocator, malloc below check and the arena from there, gets both shares."""
    return FAULTS[(level in ("trace", "full")) != other :: 2]


def words(cases, form):
    return [word for name, *plan in cases for word in (name, form, " ".join(map(str, plan)))]


def each_fault(text, cases):
    """Each case with what was printed while it ran."""
    return zip(cases, re.split(r"^scenario: .*\n", text, flags=re.M)[1:], strict=True)


def first_mark(text):
    lines = re.findall(r"other_tools\.c:(\d+)", text)
    return "".join(marks({"file": str(SOURCE), "line": int(line)} for line in lines[:1]))


@pytest.fixture(scope="module", params=["gcc", "clang"])
def with_asan(request, tmp_path_factory):
    if not shutil.which(request.param):
        pytest.skip(f"there is no {request.param}")
    product = Product(request.config, tmp_path_factory.mktemp("asan"))
    libraries = Path(request.config.getoption("library")).parent
    result = product.execute(
        *(request.param, "-O1", "-g", "-fsanitize=address", "-pthread", f"-I{ROOT / 'include'}"),
        *(SOURCE, "-o", request.param, f"-L{libraries}", f"-Wl,-rpath,{libraries}"),
        *("-lfunctrace", "-lfunctrace-hooks"),
    )
    assert result.status == 0, result.err
    return product.folder / request.param


def under_asan(product, program, level, cases, form):
    # With the trace kept, no report of a dead process lands in the middle of the next one's.
    env = {"FUNCTRACE": level, "FUNCTRACE_OUTPUT": product.folder}
    (product.folder / "lsan.supp").write_text(f"leak:{LEAKS_AFTER_FORK}")
    env["LSAN_OPTIONS"] = "suppressions=lsan.supp:print_suppressions=0"
    return product.execute(program, *words(cases, form), env=env)


def under_valgrind(product, level, cases, form, *flags):
    if not shutil.which("valgrind"):
        pytest.skip("there is no valgrind")
    return product.execute(
        *("valgrind", "-q", "--error-exitcode=99", "--px-default=allregs-at-mem-access", *flags),
        *(product.program("other_tools"), *words(cases, form)),
        env={"FUNCTRACE": level, "FUNCTRACE_OUTPUT": product.folder, "OMP_WAIT_POLICY": "passive"},
    )


def assert_silent(result):
    assert result.status == 0 and not re.search(r"^==\d+==", result.err, re.M), result.err


def assert_valgrind_reports(product, level, cases):
    for case, text in each_fault(under_valgrind(product, level, cases, "faulty").err, cases):
        access = "read" if case[1] in LOADS else "write"
        errors = re.findall(r"^==\d+== (\S.*)\n((?:==\d+== +(?:at|by) .*\n)+)", text, re.M)
        assert errors, (case, text)
        for title, stack in errors:
            assert title.startswith(f"Invalid {access}") and first_mark(stack) == case[1], text


@LEVELS
def test_asan_reports_each_access_and_gains_the_history(product, with_asan, level):
    cases = [*share(level, with_asan.name == "clang"), IN_CHILD]
    result = under_asan(product, with_asan, level, cases, "faulty")
    for (name, access, end, count), text in each_fault(result.err, cases):
        verb = "READ" if access in LOADS else "WRITE"
        report = re.search(rf"ERROR: AddressSanitizer.*\n{verb} of size 4 (?s:.*)", text)
        assert report and first_mark(report[0]) == access, text
        if level == "off":
            assert "functrace: " not in text
            continue
        story = re.search(r"functrace: (.*)\. Its history:\n((?s:.*))", report[0])
        assert story, text
        message, history = story.groups()
        is_freed = name.startswith("freed")
        index = (count - is_freed) if end == "last" else (is_freed - 1)
        assert f"[{index}]" in message and ("loaded" in message) == (access in LOADS), text
        assert f'f32[{count}] "victim"' in history, text
        assert first_mark(history.partition(" create array")[2]) == "made", text
        assert ("after it was freed" in message) == is_freed, text
        if is_freed:
            assert first_mark(history.partition(" free array")[2]) == "freed", text


@pytest.mark.parametrize("level", ["leaks", "full"])
def test_the_history_needs_no_kept_trace(product, with_asan, level):
    result = product.execute(with_asan, *words(FAULTS[:1], "faulty"), env={"FUNCTRACE": level})
    history = result.err.partition("Its history:")[2]
    assert result.status == 1 and first_mark(history) == "made", result.err


@LEVELS
def test_asan_passes_the_twins(product, with_asan, level):
    assert_silent(under_asan(product, with_asan, level, TWINS, "correct"))


@LEVELS
def test_valgrind_reports_each_access(product, level):
    assert_valgrind_reports(product, level, share(level))


def test_valgrind_still_sees_the_bounds_after_a_fork(product):
    assert_valgrind_reports(product, "check", [IN_CHILD])


@LEVELS
def test_valgrind_passes_the_twins(product, level):
    (product.folder / "supp").write_text(
        f"{{\nomp\nMemcheck:Leak\n...\nobj:{LEAKS_AFTER_FORK}\n}}\n"
    )
    flags = ("--leak-check=full", "--suppressions=supp")
    assert_silent(under_valgrind(product, level, TWINS, "correct", *flags))
