"""Suppressions: matching, counting, generating, and files as people save them."""

import re

import pytest
from conftest import ROOT

MUTATION = ("mutation", "one_element", "faulty")


def run(product, text, *words, **options):
    path = product.folder / "known.supp"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return product.run(*words, flags=("--suppressions", "known.supp"), **options)


def counts(result):
    return {item["pattern"]: item["count"] for item in result.report["suppressions"]}


def line_of(name, word):
    lines = (ROOT / "tests" / "programs" / name).read_text().splitlines()
    return 1 + next(i for i, line in enumerate(lines) if word in line)


@pytest.mark.parametrize(
    "pattern",
    [
        "^suspect$",
        "store_one",
        "^one_*nt$",
        "programs/mutation.c$",
        "^mutation.c$",
        f"mutation.c:{line_of('mutation.c', '@store_one')}$",
        "*",
    ],
)
def test_a_match_hides_the_finding_and_its_status(product, pattern):
    result = run(product, f"input-mutated:{pattern}\n", *MUTATION, QUIET=1, FUNCTRACE_HALT=1)
    result.assert_clean()
    assert (
        counts(result) == {pattern: 3} and f"suppressed: 3 by input-mutated:{pattern}" in result.err
    )


@pytest.mark.parametrize(
    "line",
    [
        "leak:suspect",
        "input-mutated:^uspect",
        "input-mutated:suspec$",
        "input-mutated:one*store",
        "input-mutated:mutation.c:1$",
    ],
)
def test_a_near_miss_hides_nothing(product, line):
    result = run(product, line, *MUTATION)
    assert result.only("input-mutated")["count"] == 3 and "1 suppression hid nothing" in result.err


def test_leaks_by_label_op_and_function(product):
    words = ("lifetimes", "leaks", "faulty")
    result = run(product, "leak:^small$\nleak:^exp$\n", *words)
    assert result.only("leak")["views"] == 3 and counts(result) == {"^small$": 1, "^exp$": 5}
    env = {
        "FUNCTRACE": "leaks",
        "FUNCTRACE_SUPPRESSIONS": "known.supp",
        "ASAN_OPTIONS": "detect_leaks=0",
    }
    assert product.alone(*words, **env).status == 23
    run(product, "leak:^leaks$", *words).assert_clean()
    assert product.alone(*words, **env).status == 0


def test_a_call_that_cannot_be_made_still_fails(product):
    result = run(product, "use-after-free:stale", "lifetimes", "use_after_free", "faulty")
    result.assert_clean()
    assert counts(result) == {"stale": 1}


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_files_as_people_save_them(product, end):
    text = end.join(["\ufeff# known", "", "  Input-Mutated : ^suspect$ \t", "leak:a:b"])
    result = run(product, text, *MUTATION, QUIET=1)
    assert counts(result) == {"^suspect$": 3, "a:b": 0}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("leak:a\r\nleaks:b", 'line 2: "leaks" is no kind'),
        ("\n\nscale", "line 3 has no colon"),
        ("leak:", "line 1 has no pattern"),
        ("leak:a".encode("utf-16"), "UTF-16"),
        ("leak:a\n" * 200_000, "larger than 1 MiB"),
    ],
    ids=["kind", "colon", "pattern", "utf-16", "size"],
)
def test_a_bad_file_stops_the_run(product, text, cause):
    (product.folder / "bad.supp").write_bytes(text if isinstance(text, bytes) else text.encode())
    result = product.alone(*MUTATION, FUNCTRACE_SUPPRESSIONS="bad.supp")
    assert result.status == 125 and cause in result.err


def test_a_missing_file_stops_the_run(product):
    result = product("run", "--suppressions", "none.supp", "true")
    assert result.status == 125 and "No such file" in result.err


@pytest.mark.parametrize(
    "words",
    [
        ("faulty", ROOT / "examples" / "data"),
        ("lifetimes", "leaks", "faulty", "two\nlines"),
        ("lifetimes", "double_free", "faulty"),
        ("bounds", "by_plain_code", "faulty"),
        ("pointers", "store_after_free", "faulty"),
        ("contents", "first_infinity", "faulty"),
        ("races", "freeing", "faulty"),
    ],
    ids=lambda words: words[0],
)
def test_generated_suppressions_hide_what_they_came_from(product, words):
    before = product.run(*words, flags=("-o", "t"))
    generated = product("report", "t", "--format", "suppressions").out
    lines = [line for line in generated.splitlines() if not line.startswith("#")]
    assert lines and all(re.fullmatch(r"[a-z-]+:.{4,}", line) for line in lines)
    after = run(product, generated, *words, QUIET=1)
    after.assert_clean()
    assert sum(counts(after).values()) == sum(finding["count"] for finding in before.findings)
    assert product.json("report", "t", "--suppressions", "known.supp")["findings"] == []
