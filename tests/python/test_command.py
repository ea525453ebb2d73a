"""The functrace command, the environment variables and the text that people read."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from conftest import ROOT, marks

DATA = ROOT / "examples" / "data"


def test_the_status_of_run(product):
    assert product.run("lifetimes", "own_status", "faulty").status == 7
    assert product.alone("lifetimes", "own_status", "faulty", FUNCTRACE="full").status == 7
    leaky = f"{product.program('lifetimes')} leaks faulty"
    assert product("run", "sh", "-c", f"{leaky} && echo its own status").out == "its own status\n"
    assert product("run", "sh", "-c", leaky).status == 23
    assert product("run", "false").status == 1


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["run", "--", "true"], 125, "nothing was traced"),
        (["run", "--", "./missing"], 125, "cannot run ./missing"),
        (["run", "--level", "ful", "--", "true"], 125, "off, leaks, trace, check or full"),
        (["run", "--json", "no/such.json", "--", "true"], 125, "cannot write no/such.json"),
        (["run", "--levle", "full"], 2, "unrecognized option"),
        (["run"], 2, "Usage"),
        ([], 2, "history"),
        (["walk"], 2, 'no verb "walk"'),
        (["report"], 2, "Usage"),
        (["report", "missing"], 2, "No such file"),
        (["report", "."], 2, "no trace"),
        (["report", "/dev/null"], 2, "regular file"),
        (["report", ROOT / "README.md"], 2, "not a functrace trace"),
        (["report", ".", "--format", "xml"], 2, "text or json"),
        (["history", ".", "1x"], 2, "not an array's id"),
        (["ops", "-o", "/dev/full"], 2, "No space left"),
    ],
)
def test_wrong_calls(product, words, status, message):
    result = product(*words)
    assert result.status == status and message in result.err


@pytest.mark.parametrize(
    ("variable", "value", "allowed"),
    [
        ("FUNCTRACE", "1", "off, leaks, trace, check or full"),
        ("FUNCTRACE_CHECKS", "-leaks", "growth and pinned-buffer"),
        ("FUNCTRACE_LOG", "arrays,all", "arrays, ops, shapes and stacks"),
        ("FUNCTRACE_HALT", "yes", "0 or 1"),
        ("FUNCTRACE_TRACE_LIMIT", "-1", "64K or more"),
        ("FUNCTRACE_TRACE_LIMIT", "99999999999G", "64K or more"),
    ],
)
def test_a_bad_value_stops_the_process(product, variable, value, allowed):
    result = product.alone("lifetimes", "freed_late", "correct", **{variable: value})
    assert (result.status, result.out) == (125, "")
    assert variable in result.err and allowed in result.err


def test_loose_spellings_and_unknown_names(product):
    env = {"FUNCTRACE": "Full", "FUNCTRACE_CHECKS": "-Leak, +double-free", "FUNCTRACE_LEVEL": "x"}
    result = product.alone("lifetimes", "leaks", "faulty", FUNCTRACE_LOG="", **env)
    assert result.status == 0 and "warning: FUNCTRACE_LEVEL is no option" in result.err


def test_options_set_from_c(product):
    assert product.alone("lifetimes", "set_in_c", "faulty").status == 23


def test_the_guide_lists_the_options_as_the_table_has_them(product):
    guide = (ROOT / "docs" / "functrace.md").read_text()
    rows = [
        f"| `{o['variable']}` | `--{o['name']}` | {o['help']} | {o['values']} | {o['default']} |"
        for o in product.json("options")
    ]
    assert "\n".join(rows) in guide, "\n".join(rows)


def test_ops_lists_the_contracts(product):
    ops = {op["name"]: op for op in product.json("ops")}
    assert ops["softmax"]["attributes"] == {"axis": {"type": "int", "default": -1}}
    assert (ops["lu"]["outputs"], ops["exp"]["dtypes"]) == (2, ["f16", "bf16", "f32", "f64"])
    assert "sum(x, axes=[], keep_dims=false)" in product("ops").out


def test_the_text_report(product):
    text = product.run("faulty", DATA).err
    assert text.index("error: input-mutated, 40 times") < text.index("error: leak")
    assert re.search(r"\d+ \| x\[i\] -= mean; /\* the planted store \*/", text)
    assert "/* the planted leak */" in text and "functrace: 2 errors" in text
    assert len(text.splitlines()) < 40 and "\33" not in text and "_start" not in text


def test_colour_on_a_terminal(product):
    product.run("faulty", DATA, flags=("-o", "traces"))

    def on_terminal(**env):
        ours, theirs = pty.openpty()
        command = [product.command, "report", product.folder / "traces"]
        env = os.environ | {"TERM": "xterm", "NO_COLOR": ""} | env
        with subprocess.Popen(command, stdout=theirs, env=env):
            os.close(theirs)
            text = os.read(ours, 200)
        os.close(ours)
        return text

    assert on_terminal().startswith(b"\33[1;31merror")
    assert on_terminal(NO_COLOR="1").startswith(b"error")


def test_a_label_stays_text(product):
    result = product.run("lifetimes", "leaks", "faulty", 'é"\\%n\33[2J\n'.encode())
    assert result.findings[2]["label"] == 'é"\\%n\33[2J\n'
    assert '"é"\\%n\\x1b[2J\\x0a"' in result.err
    broken = product.run("lifetimes", "leaks", "faulty", b"caf\xe9")
    assert broken.findings[2]["label"] == "caf\\xe9"


def test_kept_traces_give_the_same_report(product):
    older = product.run("lifetimes", "double_free", "faulty", flags=("-o", "a/b"))
    assert product.json("report", "a/b") == older.report
    newer = product.run("lifetimes", "double_free", "faulty", flags=("-o", "a/b"))
    assert newer.only("double-free")["count"] == 1
    (merged,) = product.json("report", "a/b")["findings"]
    assert merged["count"] == len(merged["pids"]) == 2
    ambiguous = product("history", "a/b", merged["array"])
    assert ambiguous.status == 2 and "several processes" in ambiguous.err
    assert product("history", "a/b", f"{merged['pids'][0]}:{merged['array']}").status == 0


def test_run_ignores_old_files_and_a_closed_pipe(product):
    (product.folder / "t").mkdir()
    (product.folder / "t" / "1.ftr").touch()
    os.utime(product.folder / "t" / "1.ftr", (0, 0))
    product.run("lifetimes", "leaks", "correct", flags=("-o", "t")).assert_clean()
    run = f"{product.command} run --json r.json {product.program('lifetimes')} leaks faulty"
    assert product.execute("bash", "-o", "pipefail", "-c", f"{run} 2>&1 | true").status == 23
    assert json.loads((product.folder / "r.json").read_text())["findings"]


def test_run_leaves_no_files(product):
    program = product.program("lifetimes")
    assert product("run", program, "leaks", "faulty", env={"TMPDIR": product.folder}).status == 23
    assert list(product.folder.iterdir()) == []


def test_run_passes_a_signal_on_and_still_reports(product):
    script = f"{product.program('lifetimes')} leaks faulty; echo ready; exec sleep 60"
    command = [product.command, "run", "sh", "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as run:
        run.stdout.readline()
        run.terminate()
        assert b"error: leak" in run.stderr.read()
    assert run.returncode == 128 + signal.SIGTERM


def test_history(product):
    result = product.run("lifetimes", "long_life", "correct", level="trace", flags=("-o", "t"))
    history = product.json("history", "t", result.out.strip())
    events = history["events"]
    assert [event["event"] for event in events] == [
        *("create", "write", "label", "view", "upload", "input", "input", "output"),
        *("download", "read", "free", "free", "release"),
    ]
    assert [event["step"] for event in events] == [0] * 4 + [1] * 9
    assert [event.get("scope") for event in events] == ["life"] * 10 + [None] * 3
    assert events[-2]["array"] != events[-3]["array"] == history["array"]
    assert {event["thread"] for event in events} == {history["pid"]}
    times = [event["seconds"] for event in events]
    assert times == sorted(times) and 0 < times[0] < times[-1] < 60
    lines = [marks(event["stack"])[0] for event in events]
    assert [lines[0], *lines[3:8]] == ["made", "viewed", *["added"] * 4]
    assert all("main" in [frame.get("function") for frame in e["stack"]] for e in events)
    text = product("history", "t", result.out.strip()).out
    assert 'f32[4] "subject"' in text and 'as input 1 of op "add"' in text
    assert "no array 99999" in product("history", "t", 99999).err


def test_history_shows_a_mutation(product):
    result = product.run("mutation", "one_element", "faulty", flags=("-o", "t"))
    events = product.json("history", "t", result.findings[0]["array"])["events"]
    assert [marks(e["stack"])[0] for e in events if e["event"] == "mutation"] == ["store_one"] * 3


def test_the_log(product):
    def log(value):
        result = product.alone("lifetimes", "long_life", "correct", FUNCTRACE_LOG=value)
        assert result.status == 0
        return re.sub(r"functrace: \[.*?\] ", "", result.err).splitlines()

    arrays = log("arrays")
    assert arrays[0] == "create array 1 f32[4], 16 bytes" and len(arrays) == 10
    assert 'free array 1: f32[4] "subject"' in arrays
    assert log("ops") == ['op-begin "add"']
    assert log("shapes")[1] == 'input array 1 as input 0 of op "add": f32[4] "subject"'
    assert re.fullmatch(r" +/.*/lifetimes\+0x[0-9a-f]+", log("ops,stacks")[1])


def test_a_report_from_inside_the_process(product):
    report = json.loads(
        product.alone("lifetimes", "report_now", "x", "json", FUNCTRACE="leaks").out
    )
    assert (report["processes"][0]["state"], report["findings"]) == ("running", [])
    assert report["live"][0]["bytes"] == 100
    text = product.alone("lifetimes", "report_now", "x", "text", FUNCTRACE="leaks").out
    assert "1 array holding 100 bytes" in text and "still running" in text


def test_without_the_command_the_report_has_offsets(product, request):
    hooks = Path(request.config.getoption("library")).with_name("libfunctrace-hooks.so.0")
    (product.folder / "a" / "b").mkdir(parents=True)
    shutil.copy(hooks, product.folder / "a" / "b")
    folders = f"a/b:{os.environ.get('LD_LIBRARY_PATH', '')}"
    result = product.alone("foreign_pool", "faulty", FUNCTRACE="full", LD_LIBRARY_PATH=folders)
    assert result.status == 23 and "module offsets" in result.err
    assert re.search(r"error: leak: array 2 f64\[16\]\n  made at\n.*foreign_pool\+0x", result.err)
