"""Runs each bug of planted.c, and its correct twin, under each tool, and tabulates the reports."""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

REPORTED, MISSED, FALSE_ALARM = "yes", "-", "twin too"


@dataclass
class Outcome:
    process: subprocess.CompletedProcess[str]
    complains: bool
    kinds: list[str] | None = None  # the peers have names of their own, so any report counts


Tool = Callable[[str, str], Outcome]


def execute(*command: str | Path) -> subprocess.CompletedProcess[str]:
    settings = ("FUNCTRACE", "ASAN_", "LSAN_", "VALGRIND_OPTS")
    env = {name: value for name, value in os.environ.items() if not name.startswith(settings)}
    with tempfile.TemporaryDirectory() as folder:  # for core files
        return subprocess.run(
            command, env=env, cwd=folder, capture_output=True, text=True, timeout=120
        )


def functrace(build: Path, level: str, *words: str) -> Outcome:
    with tempfile.NamedTemporaryFile() as file:
        command = (build / "bin" / "functrace", "run", "--level", level, "--json", file.name)
        done = execute(*command, "--", build / "bench" / "planted", *words)
        report = Path(file.name).read_text()
    if not report:
        sys.exit(f"functrace gave no report on {' '.join(words)}:\n{done.stderr}")
    kinds = [finding["kind"] for finding in json.loads(report)["findings"]]
    return Outcome(done, bool(kinds), kinds)


def asan(build: Path, *words: str) -> Outcome:
    done = execute(build / "bench" / "planted-asan", *words)
    return Outcome(done, bool(re.search(r"ERROR: (Address|Leak)Sanitizer", done.stderr)))


def valgrind(build: Path, *words: str) -> Outcome:
    done = execute("valgrind", "--leak-check=full", build / "bench" / "planted-malloc", *words)
    summary = re.search(r"ERROR SUMMARY: (\d+)", done.stderr)
    if not summary:
        sys.exit(f"Valgrind gave no summary on {' '.join(words)}:\n{done.stderr}")
    return Outcome(done, int(summary[1]) > 0)


def verdict(name: str, kind: str, tool: Tool) -> str:
    twin = tool(name, "correct")
    if twin.complains:
        return FALSE_ALARM
    if twin.process.returncode:
        sys.exit(f"the twin of {name} failed:\n{twin.process.stderr}")
    bug = tool(name, "faulty")
    return REPORTED if bug.complains and (bug.kinds is None or kind in bug.kinds) else MISSED


def print_row(what: str, kind: str, cells: Iterable[object]) -> None:
    print(f"  {what:37} {kind:19}", *(f"{cell:>8}" for cell in cells), flush=True)


def print_table(build: Path) -> None:
    build = build.resolve()
    tools: dict[str, Tool] = {
        "check": partial(functrace, build, "check"),
        "full": partial(functrace, build, "full"),
        "ASan": partial(asan, build),
        "Valgrind": partial(valgrind, build),
    }
    listing = execute(build / "bench" / "planted")
    listing.check_returncode()
    bugs = [line.split(maxsplit=2) for line in listing.stdout.splitlines()]

    def verdicts(bug: list[str]) -> list[str]:
        return [verdict(bug[0], bug[1], tool) for tool in tools.values()]

    print_row("bug", "functrace's kind", tools)
    rows = []
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for (_, kind, description), row in zip(bugs, pool.map(verdicts, bugs), strict=True):
            print_row(description, kind, row)
            rows.append(row)
    columns = list(zip(*rows, strict=True))
    print_row("correct twins reported: no credit", "", (c.count(FALSE_ALARM) for c in columns))
    print_row(f"bugs reported, of {len(bugs)}", "", (c.count(REPORTED) for c in columns))
