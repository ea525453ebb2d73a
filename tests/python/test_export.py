"""`functrace export`, read back with Python's own json and sqlite3."""

import gzip
import json
import re
import resource
import shutil
import sqlite3
import struct
from collections import Counter
from contextlib import closing
from urllib.parse import unquote

import numpy as np
import pytest
from conftest import ROOT, marks

FORMATS = pytest.mark.parametrize("form", ["perfetto", "folded", "sqlite", "sarif"])
DATA = ROOT / "examples/data"
CONTEXT, CREATE, VIEW, FREE, LABEL, OP_BEGIN, OP_END = 0, 1, 2, 3, 5, 13, 14


def record(product, *words, flags=(), **options):
    return product.run(*words, flags=("-o", "t", *flags), **options).report


def export(product, form, *flags, trace="t"):
    result = product("export", trace, "--format", form, "-o", "out", *flags)
    assert result.status == 0, result.err
    return result


def written(product):
    return (product.folder / "out").read_bytes().decode()


def timeline(product):
    export(product, "perfetto")
    return json.loads(written(product))["traceEvents"]


def of(events, category):
    return [event for event in events if event.get("cat") == category]


def counter(events):
    return [event["args"]["bytes"] for event in events if event["ph"] == "C"]


def folded(product, *flags):
    export(product, "folded", *flags)
    lines = [line.rsplit(" ", 1) for line in written(product).splitlines()]
    assert len(dict(lines)) == len(lines)
    return {tuple(stack.split(";")): int(count) for stack, count in lines}


def query(product, statement):
    with closing(sqlite3.connect(product.folder / "out")) as database:
        return database.execute(statement).fetchall()


def sarif(product):
    export(product, "sarif")
    log = json.loads(written(product))
    assert log["version"] == "2.1.0"
    (run,) = log["runs"]
    return run


def leb128(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + leb128(number >> 7)


def make_trace(path, threads, names=(), command=b"made", start=(0, 0)):
    """Each thread's events are (microseconds, kind, arguments...). Names count from 1."""

    def extent(kind, used, body):
        return struct.pack("<IIQQ104x", kind, 0, 4096, used) + body.ljust(4096 - 128, b"\0")

    journal = b"".join(
        struct.pack("<II", 1, len(name) + 1) + name + bytes(8 - len(name) % 8) for name in names
    )
    body = extent(2, len(journal), journal)
    for serial, (thread, events) in enumerate(threads.items(), 1):
        block, before = b"", 0
        for time, kind, *arguments in [(0, CONTEXT, thread, 0, 0), *events]:
            block += bytes([kind | len(arguments) << 5])
            block += b"".join(map(leb128, [(time - before) % 2**64, 0, *arguments]))
            before = time
        body += extent(3, 0, struct.pack("<64x4Q", serial, start[1], 0, len(block)) + block)
    fields = (b"FTRTRACE", 1, 1, 77, 2, 0, 0, 0, *start, 10**6, 0, 4096 + len(body), command)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(struct.pack("<8s6I6Q256s", *fields).ljust(4096, b"\0") + body)


def test_the_timeline_agrees_with_the_report(product):
    report = record(product, "faulty", DATA)
    (process,) = report["processes"]
    events = timeline(product)
    assert {event["pid"] for event in events} == {process["pid"]}
    assert len(of(events, "op")) == process["ops_run"]
    assert [event["args"]["step"] for event in of(events, "step")] == list(range(process["steps"]))
    assert max(counter(events)) == process["peak_bytes"]
    assert counter(events)[-1] == process["live_bytes"]
    findings = of(events, "finding")
    assert [event["name"] for event in findings] == [item["kind"] for item in report["findings"]]
    culprit = next(event for event in of(events, "op") if event["name"] == "standardize")
    assert culprit["ts"] <= findings[0]["ts"] <= culprit["ts"] + culprit["dur"]
    assert re.fullmatch(r'\d+ f32\[32, 64\] "batch"', *culprit["args"]["inputs"])
    assert "faulty.c:" in culprit["args"]["at"] and culprit["args"]["scope"] == "train"


def test_each_thread_has_its_ops_and_transfers(product):
    (process,) = record(product, "threads_and_processes", "crowd", "correct")["processes"]
    events = timeline(product)
    assert len({event["tid"] for event in of(events, "op")}) >= 64
    assert len(of(events, "op")) == process["ops_run"]
    transfers = Counter(event["name"] for event in of(events, "transfer"))
    assert transfers == {"upload": process["uploads"], "download": process["downloads"]}
    assert counter(events)[-1] == process["live_bytes"]
    export(product, "sqlite")
    times = query(product, "SELECT seconds FROM events ORDER BY id")
    assert times == sorted(times)
    assert query(product, "SELECT count(*) FROM arrays WHERE (freed IS NULL) != live") == [(0,)]


@pytest.mark.parametrize("joined", [False, True])
def test_live_bytes_follow_other_threads_and_views(product, joined):
    consumer = [(2, FREE, 1), (4, VIEW, 3, 0, 2), (7, FREE, 3)]
    producer = [(1, CREATE, 1, 0, 100, 1, 0), (3, CREATE, 2, 0, 30, 1, 0), (5, FREE, 2)]
    wrapper = [(6, CREATE, 4, 0, 999, 2, 0)]
    blocks = (
        {10: [*consumer, (7, CONTEXT, 11), *producer]} if joined else {10: consumer, 11: producer}
    )
    make_trace(product.folder / "t/1.ftr", blocks | {12: wrapper})
    events = timeline(product)
    assert [event["ts"] for event in events if event["ph"] == "C"] == [1, 2, 3, 7]
    assert counter(events) == [100, 0, 30, 0]
    assert sum(folded(product).values()) == 130


def test_ops_that_nest_or_lack_an_end(product):
    calls = [(1, OP_END, 1), (2, OP_BEGIN, 1), (3, OP_BEGIN, 2), (5, OP_END, 2, 64), (9, FREE, 1)]
    make_trace(product.folder / "t/1.ftr", {10: calls}, [b"outer", b"inner"])
    slices = [(op["name"], op["ts"], op["dur"], op["args"]) for op in of(timeline(product), "op")]
    assert slices == [
        ("inner", 3, 2, {"step": 0, "bytes": 64}),
        ("outer", 2, 7, {"step": 0, "unfinished": True}),
    ]


def test_processes_share_an_axis_but_never_a_pid(product):
    starts = [(100, 5_000_000), (100, 5_250_000), (103, 9 * 10**12)]  # the last on another machine
    for number, start in enumerate(starts):
        make_trace(
            product.folder / f"t/{number}.ftr", {1: [(1, OP_BEGIN, 0), (2, OP_END, 0)]}, start=start
        )
    ops = of(timeline(product), "op")
    assert len({op["pid"] for op in ops}) == 3
    assert sorted(round(op["ts"]) for op in ops) == [1, 250_001, 3_000_001]


def test_a_folder_of_processes(product):
    report = record(product, "lifetimes", "forked", "faulty")
    processes = report["processes"]
    assert len(processes) == 2
    events = timeline(product)
    for process in processes:
        own = [event for event in events if event["pid"] == process["pid"]]
        assert counter(own)[-1] == process["live_bytes"]
    live = sum(process["live_bytes"] for process in processes)
    assert sum(folded(product, "--bytes", "live").values()) == live
    export(product, "sqlite")
    assert query(
        product,
        "SELECT pid, sum(live) FROM arrays JOIN processes ON processes.id = process"
        " GROUP BY process",
    ) == [(process["pid"], process["live_arrays"]) for process in processes]


def test_folded_stacks(product):
    record(product, "lifetimes", "long_life", "correct", 0)
    assert sum(folded(product).values()) == 16 and folded(product, "--bytes", "live") == {}
    shutil.rmtree(product.folder / "t")
    (process,) = record(product, "lifetimes", "leaks", "faulty")["processes"]
    live = folded(product, "--bytes", "live")
    assert sum(live.values()) == process["live_bytes"]
    made_by_exp = [stack for stack in live if stack[-1] == "exp (op)"]
    assert sum(live[stack] for stack in made_by_exp) == 40
    names = [frame.split(" (")[0] for frame in made_by_exp[0]]
    assert names[0] == "lifetimes" and names.index("main") < names.index("leaks")


def test_the_database_agrees_with_the_report(product):
    report = record(product, "faulty", DATA)
    (process,) = report["processes"]
    allocated = sum(folded(product).values())
    export(product, "sqlite")
    assert query(product, "PRAGMA integrity_check") == [("ok",)]
    assert query(product, "PRAGMA foreign_key_check") == []
    assert [json.loads(*row) for row in query(product, "SELECT json FROM processes")] == [process]
    findings = [json.loads(*row) for row in query(product, "SELECT json FROM findings")]
    assert findings == report["findings"]
    assert query(product, "SELECT count(*), sum(live), sum(bytes * NOT wrapped) FROM arrays") == [
        (process["arrays_created"], process["live_arrays"], allocated)
    ]
    assert query(product, "SELECT sum(event = 'op-end'), max(live_bytes) FROM events") == [
        (process["ops_run"], process["peak_bytes"])
    ]
    ((count, file, line),) = query(
        product,
        "SELECT count(*), file, line FROM findings JOIN finding_stacks ON finding = findings.id"
        " JOIN arrays ON created_stack = stack JOIN stacks ON stacks.id = stack"
        " WHERE kind = 'leak' AND live",
    )
    assert (count, marks([{"file": file, "line": line}])) == (40, ["leak"])
    array = report["findings"][0]["array"]
    statement = f"SELECT event FROM events WHERE array = {array} ORDER BY id"
    history = product.json("history", "t", array)["events"]
    assert query(product, statement) == [(e["event"],) for e in history if e["array"] == array]
    assert "INDEX" in query(product, f"EXPLAIN QUERY PLAN {statement}")[0][3]


def test_the_manuals_queries_run(product):
    record(product, "faulty", DATA)
    export(product, "sqlite")
    (block,) = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/exports.md").read_text(), re.S)
    assert all(query(product, statement) for statement in block.split("\n\n"))


def test_sarif(product):
    report = record(product, "faulty", DATA)
    done = product.execute(
        *("env", "-C", ROOT, product.command, "export", product.folder / "t"),
        *("--format", "sarif", "-o", "-"),
    )
    (run,) = json.loads(done.out)["runs"]
    assert unquote(run["originalUriBaseIds"]["SRCROOT"]["uri"]) == f"file://{ROOT}/"
    planted = {"input-mutated": ("at", "store"), "leak": ("created", "leak")}
    for result, finding in zip(run["results"], report["findings"], strict=True):
        rule = run["tool"]["driver"]["rules"][result["ruleIndex"]]
        assert rule["id"] == result["ruleId"] == finding["kind"]
        assert (result["level"], result["occurrenceCount"]) == (
            finding["severity"],
            finding["count"],
        )
        assert result["message"]["text"] == finding["message"]
        assert len(result["stacks"]) == len(finding["stacks"])
        if finding["kind"] in planted:
            stack, mark = planted.pop(finding["kind"])
            place = result["locations"][0]["physicalLocation"]
            assert place["artifactLocation"] == {"uri": "examples/faulty.c", "uriBaseId": "SRCROOT"}
            frame = {"file": ROOT / "examples/faulty.c", "line": place["region"]["startLine"]}
            assert marks([frame]) == [mark]
            assert len(result["stacks"][0]["frames"]) == len(finding["stacks"][stack])
    assert not planted
    elsewhere = sarif(product)["results"][0]["locations"][0]["physicalLocation"]
    assert unquote(elsewhere["artifactLocation"]["uri"]) == f"file://{ROOT}/examples/faulty.c"


@pytest.mark.parametrize(
    ("scenario", "kind"), [("steady_growth", "growth"), ("pinned", "pinned-buffer")]
)
def test_warnings_of_no_thread_and_a_rank(product, scenario, kind):
    (process,) = record(product, "memory_use", scenario, "faulty", RANK=3)["processes"]
    events = timeline(product)
    assert events[0]["args"]["name"] == f"memory_use, rank 3 on {process['host']}"
    assert [(event["name"], event["s"]) for event in of(events, "finding")] == [(kind, "p")]
    (result,) = sarif(product)["results"]
    assert (result["ruleId"], result["level"]) == (kind, "warning") and result["locations"]
    export(product, "sqlite")
    assert query(product, "SELECT kind, thread, rank FROM findings, processes") == [(kind, None, 3)]


def test_fingerprints_differ_between_findings_and_not_between_runs(product):
    prints = []
    for label in ("one", "another"):
        record(product, "lifetimes", "leaks", "faulty", label)
        results = sarif(product)["results"]
        prints.append([result["partialFingerprints"]["stackHash/v1"] for result in results])
        shutil.rmtree(product.folder / "t")
    assert prints[0] == prints[1] and len(set(prints[0])) == len(prints[0]) >= 3
    record(product, "lifetimes", "leaks", "correct")
    assert sarif(product)["results"] == []


@pytest.mark.parametrize(
    ("raw", "text", "frame"),
    [
        ("#é\"';\\%n\n 5".encode(), "#é\"';\\%n\n 5", "\\x23é\"'\\x3b\\%n\\x0a 5"),
        (b"caf\xe9", "caf\\xe9", "caf\\xe9"),
    ],
)
def test_names_stay_text(product, raw, text, frame):
    events = [(1, CREATE, 1, 0, 8, 1, 1), (2, LABEL, 1, 1), (3, OP_BEGIN, 1), (4, OP_END, 1)]
    make_trace(product.folder / "t/1.ftr", {1: events}, [raw], command=raw)
    assert of(timeline(product), "op")[0]["name"] == text
    assert folded(product) == {(frame, "? (?)", f"{frame} (op)"): 8}
    export(product, "sqlite")
    assert query(product, "SELECT arrays.label, op, command FROM arrays, processes") == [
        (text, text, text)
    ]


def test_an_ops_name_is_no_markup_in_sarif(product):
    (product.folder / "t").mkdir()
    path = product.folder / "t" / "1.ftr"
    data = gzip.decompress((ROOT / "tests" / "traces" / "1-raw.ftr.gz").read_bytes())
    for name, shown in [("{\n}", '"{{\\x0a}}"'), ("]('", '"] (\'"')]:
        path.write_bytes(data.replace(b"standardize", name.encode().ljust(11, b"\0")))
        result = sarif(product)["results"][0]
        assert shown in result["message"]["text"] and result["properties"]["op"] == name


def contents(product, form):
    if form == "sqlite":
        return str(query(product, "SELECT message FROM notes UNION SELECT kind FROM findings"))
    return str(json.loads(written(product)))


@FORMATS
def test_missing_events_are_told(product, form):
    record(product, "lifetimes", "long_life", "faulty", 50_000, flags=("--trace-limit", "128K"))
    (path,) = (product.folder / "t").iterdir()
    for reason in ("dropped", "damaged"):
        assert reason in export(product, form).err
        if form == "folded":
            assert sum(folded(product, "--bytes", "live").values()) == 16
        else:
            assert reason in contents(product, form) and "'leak'" in contents(product, form)
        path.write_bytes(path.read_bytes()[:-100])


def test_folded_stacks_of_the_peak(product):
    product.run("memory_use", "peak", "correct", flags=("-o", "t"))
    stacks = folded(product, "--bytes", "peak")
    assert sorted(stacks.values()) == [100 << 10, 300 << 10, 400 << 10]
    assert max(stacks, key=stacks.get)[-1] == "abs (op)"


def test_level_leaks_gives_the_live_arrays(product):
    (process,) = record(product, "lifetimes", "leaks", "faulty", level="leaks")["processes"]
    assert "under trace" in export(product, "sqlite").err
    assert query(product, "SELECT sum(live), sum(bytes), count(created) FROM arrays") == [
        (process["live_arrays"], process["live_bytes"], 0)
    ]
    assert counter(timeline(product)) == [process["live_bytes"]]


@FORMATS
def test_damage_never_breaks_the_format(product, form):
    record(product, "faulty", DATA)
    (path,) = (product.folder / "t").iterdir()
    data, rng = np.frombuffer(path.read_bytes(), np.uint8), np.random.default_rng(0)
    telling = np.flatnonzero(data)[12:]
    for _ in range(6):
        damaged = data.copy()
        damaged[rng.choice(telling, 100)] = rng.integers(256, size=100)
        path.write_bytes(damaged.tobytes())
        export(product, form)
        folded(product) if form == "folded" else contents(product, form)


@FORMATS
def test_a_failed_export_leaves_the_file(product, form):
    record(product, "faulty", DATA)
    out = product.folder / "out"
    out.write_text("before")
    out.chmod(0o640)
    files = set(product.folder.iterdir())
    result = product(
        *("export", "t", "--format", form, "-o", "out"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2048, 2048)),
    )
    assert result.status == 2 and "cannot write out" in result.err
    assert product("export", "missing", "--format", form, "-o", "out").status == 2
    assert out.read_text() == "before" and set(product.folder.iterdir()) == files
    (product.folder / "link").symlink_to("out")
    assert product("export", "t", "--format", form, "-o", "link").status == 0
    assert out.read_bytes() != b"before" and out.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--format sarif -o out", "Usage"),
        ("t -o out", "give a --format"),
        ("t --format sarif", "with -o"),
        ("t --format xml -o out", "not perfetto, folded"),
        ("t --format folded --bytes most -o out", "--bytes is allocated"),
        ("t --format sarif --bytes live -o out", "for the format folded"),
        ("t --format sqlite -o -", "regular file"),
        ("t --format sarif -o t/1.ftr", "the trace itself"),
        ("t --format sarif -o t", "Is a directory"),
        ("t --format sarif -o nowhere/out", "No such file"),
    ],
)
def test_wrong_calls(product, words, message):
    make_trace(product.folder / "t/1.ftr", {})
    result = product("export", *words.split())
    assert result.status == 2 and message in result.err
    assert not (product.folder / "out").exists()


def test_the_help_has_an_example(product):
    assert "functrace export traces --format perfetto" in product("export", "--help").out
