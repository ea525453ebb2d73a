"""The trace file: its limits, damage, and a reader written from docs/trace-format.md alone."""

import gzip
import json
import os
import resource
import shutil
import struct
import subprocess

import numpy as np
import pytest
import zstandard
from conftest import ROOT

FORMS = pytest.mark.parametrize("form", ["raw", "packed"])


@pytest.fixture
def forms(product):
    """One trace as the process left it, and as it was packed afterwards."""
    env = os.environ | {"FUNCTRACE": "full", "FUNCTRACE_OUTPUT": "t", "WAIT": "1"}
    env["ASAN_OPTIONS"] = env.get("ASAN_OPTIONS", "") + ":detect_leaks=0"  # it leaks on purpose
    command = (product.program("lifetimes"), "long_life", "faulty", "20000")
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, env=env, cwd=product.folder, **pipes) as process:
        process.stdout.readline()
        packed = product.folder / "t" / f"{process.pid}.ftr"
        os.link(packed, product.folder / packed.name)
        process.communicate()
    assert list(packed.parent.iterdir()) == [packed]
    return {"raw": product.folder / packed.name, "packed": packed}


@pytest.fixture
def trace(forms, form):
    return forms[form]


def extents(data):
    at = 4096
    while at < len(data):
        kind, _, size, used = struct.unpack_from("<IIQQ", data, at)
        body = data[at + 128 : at + size]
        if kind & 256:
            frame = zstandard.ZstdDecompressor().decompressobj().decompress(body)
            assert len(frame) == used
            body = frame
        yield kind, used, body
        at += size


def event_kinds(encoded, numbers_before_arguments):
    stream = iter(encoded)
    for first in stream:
        yield first & 31
        for _ in range(numbers_before_arguments + (first >> 5)):
            while next(stream) & 0x80:
                pass


@FORMS
def test_the_format_is_as_documented(trace, form):
    data = trace.read_bytes()
    flags = {"raw": 1, "packed": 65}[form]
    assert struct.unpack_from("<8sIIII", data) == (b"FTRTRACE", 1, flags, int(trace.stem), 4)
    assert trace.stat().st_mode & 0o777 == 0o600
    entries, kinds, live = [None], [], []
    for kind, used, body in extents(data):
        at = 0
        while kind % 256 == 2 and at < used:
            size = struct.unpack_from("<I", body, at + 4)[0]
            entries.append(body[at + 8 : at + 8 + size])
            at += 8 + -(-size // 8) * 8
        if kind % 256 == 1:
            records = [body[i : i + 128] for i in range(0, 4096 * 128, 128)]
            live += [record for record in records if record[76] & 1]
        if kind in (3, 4):
            kinds += event_kinds(body[96 : 96 + struct.unpack_from("<Q", body, 88)[0]], 2)
        if kind == 256 + 4:
            kinds += event_kinds(body[8 + struct.unpack_from("<Q", body)[0] :], 1)
    assert (kinds.count(1), kinds.count(2), kinds.count(3)) == (20_001, 1, 20_001)
    (record,) = live
    assert entries[struct.unpack_from("<I", record, 104)[0]] == b"subject\0"
    layout = entries[struct.unpack_from("<I", record, 40)[0]]
    assert struct.unpack("<IIqqqq", layout) == (12, 1, 0, 16, 4, 1)


def test_packing_loses_nothing(product, forms):
    raw, packed = forms.values()
    for verb, *words in (("report", "--peak", "--timeline", "--profile"), ("history", 1)):
        assert product.json(verb, raw, *words) == product.json(verb, packed, *words)
    assert packed.stat().st_size < raw.stat().st_size / 4


@pytest.mark.parametrize("name", ["1-raw.ftr.gz", "1-packed.ftr"])
def test_the_traces_of_every_release_open(product, name):
    data = (ROOT / "tests" / "traces" / name).read_bytes()
    (product.folder / "old.ftr").write_bytes(gzip.decompress(data) if ".gz" in name else data)
    expected = json.loads((ROOT / "tests" / "traces" / "1.json").read_text())
    report = product.json("report", "old.ftr", "--peak", "--profile")
    (process,) = report["processes"]
    assert not any("damaged" in note for note in report["notes"])
    assert expected == {
        "findings": [[f["kind"], f["count"], f.get("label")] for f in report["findings"]],
        "totals": [process[key] for key in ("steps", "arrays_created", "ops_run", "peak_bytes")],
        "peak": [site["bytes"] for site in process["peak"]["sites"]],
        "calls": {row["op"]: row["calls"] for row in process["profile"]},
        "history": [e["event"] for e in product.json("history", "old.ftr", 1)["events"]],
    }


def test_the_size_is_capped_and_the_findings_stay(product):
    flags = ("-o", "t", "--trace-limit", "128K")
    result = product.run("lifetimes", "long_life", "faulty", 500_000, flags=flags)
    assert result.only("leak")["label"] == "subject" and "oldest events" in result.err
    assert next((product.folder / "t").iterdir()).stat().st_size < 1 << 20
    history = product.json("history", "t", result.out.strip())
    assert not history["whole"] and history["events"][0]["event"] == "create"


@FORMS
def test_another_version_is_refused(product, trace):
    data = trace.read_bytes()
    trace.write_bytes(data[:8] + struct.pack("<I", 2) + data[12:])
    result = product("report", trace)
    assert result.status == 2 and "format version 2" in result.err


@FORMS
def test_a_cut_trace_gives_what_is_left(product, trace):
    data = trace.read_bytes()
    for size in (4096, 5000, len(data) // 2, len(data) * 9 // 10, len(data) - 1):
        trace.write_bytes(data[:size])
        report = product.json("report", trace)
        assert "damaged or cut short" in report["notes"][0]
    assert report["findings"][0]["label"] == "subject"
    trace.write_bytes(data[:100])
    assert product("report", trace).status == 2


@FORMS
def test_damage_never_crashes_the_reader(product, trace):
    data, rng = np.frombuffer(trace.read_bytes(), np.uint8), np.random.default_rng(0)
    telling = np.flatnonzero(data[: len(data) // 2])[12:]
    for _ in range(20):
        damaged = data.copy()
        damaged[rng.choice(telling, 300)] = rng.integers(256, size=300)
        trace.write_bytes(damaged.tobytes())
        assert product("report", trace, "-o", "text").status == 0
        assert product("history", trace, 1, "-o", "text").status in (0, 2)


def test_a_changed_byte_in_a_packed_trace_is_noticed(product, forms):
    data = bytearray(forms["packed"].read_bytes())
    data[-100] ^= 1
    forms["packed"].write_bytes(data)
    report = product.json("report", forms["packed"], "--profile")
    assert "damaged" in report["notes"][0] and report["findings"][0]["label"] == "subject"


def test_a_rebuilt_program_gives_no_wrong_symbols(product):
    copy = shutil.copy(product.program("lifetimes"), product.folder)
    product("run", "-o", "t", copy, "leaks", "faulty")
    os.unlink(copy)
    shutil.copy(product.program("mutation"), copy)
    report = product.json("report", "t")
    assert "has changed since it was traced" in report["notes"][0]
    assert set(report["findings"][0]["stacks"]["created"][0]) == {"module", "offset"}


def test_a_folder_that_cannot_be_written(product):
    env = {"FUNCTRACE": "leaks", "FUNCTRACE_OUTPUT": "/dev/null/traces"}
    result = product.alone("lifetimes", "leaks", "faulty", **env)
    assert result.status == 23 and "cannot keep a trace" in result.err and "@many" in result.err


def test_a_trace_that_cannot_grow(product):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    command = (product.program("lifetimes"), "long_life", "correct", 200_000)
    result = product("run", "--level", "trace", *command, preexec_fn=limit)
    assert result.status == 125 and result.out == "1\n"
    assert "cannot write the trace (File too large)" in result.err


def test_a_reused_descriptor_is_left_alone(product):
    result = product.run("lifetimes", "closes_descriptors", "correct", "own", level="trace")
    assert result.status == 125 and "cannot write the trace" in result.err
    assert (product.folder / "own").read_bytes() == b""
