"""Random correct programs raise nothing, and with one fault planted raise just its finding."""

import json
import random
import signal

import pytest
from conftest import mark
from op_cases import CASES, SEED

LEVELS = ["leaks", "trace", "check", "full"]
# Workers that spin would take the cores from the program's own threads.
THREADS = {"OMP_NUM_THREADS": 2, "OMP_WAIT_POLICY": "passive"}
LIMITS = {"excess-host": ["--host-limit", "1G"], "excess-device": ["--device-limit", "1G"]}

IN = {"op": "suspect", "role": "input", "operand": 0, "@call": "call"}
OUT = IN | {"role": "output"}
STORE = {"@at": "store", "access": "store"}
LOAD = {"@at": "load", "access": "load"}
NO_OP = {"op": None}
DEAD = NO_OP | {"cause": "pointer", "@freed": "close"}
RACE = {"other_op": "suspect", "@other": "call"}
WRITE = RACE | {"cause": "write", "other_role": "input"}
READ = RACE | {"cause": "read", "other_role": "output"}

# A fault's kind, its lowest level, and its fields. @NAME is the mark on that stack's first line.
FAULTS = {
    "crash": ("crash", "leaks", {"op": "suspect", "signal": signal.SIGSEGV, "@at": "store"}),
    "crash-abort": ("crash", "leaks", {"op": "suspect", "signal": signal.SIGABRT, "@at": "abort"}),
    "mutation": ("input-mutated", "check", IN | STORE),
    "mutation-constant": ("input-mutated", "check", IN | STORE),
    "mutation-shape": ("input-mutated", "check", STORE | {"cause": "shape-record"}),
    "mutation-read_pointer": ("input-mutated", "check", NO_OP | STORE),
    "mutation-write_pointer": ("input-mutated", "full", IN | {"compared": "host"}),
    "mutation-wrapped": ("input-mutated", "full", IN | {"compared": "host"}),
    "mutation-device": ("input-mutated", "full", IN | {"compared": "device"}),
    **{
        f"overrun-{side}-{way}": ("out-of-bounds", "check", fields | {"cause": side})
        for side in ("before", "after")
        for way, fields in {
            "output": OUT,
            "input": IN | STORE,
            "read_pointer": NO_OP | STORE,
            "write_pointer": NO_OP,
            "uploaded-input": IN | STORE,
            "uploaded-read_pointer": NO_OP | STORE,
        }.items()
    },
    "stray": ("out-of-bounds", "full", OUT | {"cause": "inside"}),
    "dead_id": ("use-after-free", "trace", {"op": "cast", "@call": "call", "@freed": "free"}),
    "dead_id-twice": ("double-free", "trace", {"@call": "free", "@freed": "free"}),
    "dead_pointer-small": ("use-after-free", "full", DEAD),
    "dead_pointer-small-read": ("use-after-free", "full", DEAD | STORE),
    "dead_pointer-large": ("use-after-free", "full", DEAD | STORE),
    "dead_pointer-large-read": ("use-after-free", "full", DEAD | STORE),
    "dead_pointer-large-load": ("use-after-free", "full", DEAD | LOAD),
    "dead_pointer-large-read-load": ("use-after-free", "full", DEAD | LOAD),
    "race-free": ("race", "check", RACE | {"cause": "free", "@call": "free"}),
    "race-read": ("race", "check", READ | {"op": "cast", "@call": "call"}),
    "race-write": ("race", "check", WRITE | {"op": "cast", "@call": "call"}),
    "race-read_pointer": ("race", "check", READ | {"op": RACE["other_op"]} | {"@call": "ask"}),
    "race-write_pointer": ("race", "check", WRITE | {"op": RACE["other_op"]} | {"@call": "ask"}),
    "stale-load": ("stale-copy", "check", LOAD | {"cause": "device-wrote", "other_op": "cast"}),
    "stale-store": ("stale-copy", "check", STORE | {"cause": "copied"}),
    "overlap": ("overlap", "check", OUT | {"op": "cast", "other_role": "input"}),
    "overlap-broadcast": ("overlap", "check", OUT | {"op": "cast", "other_role": None}),
    "uninitialized": ("uninitialized-read", "full", IN),
    "unwritten": ("unwritten-output", "full", OUT),
    "unwritten-pure": ("unwritten-output", "full", OUT | {"op": "pure_suspect"}),
    "excess-host": ("memory-limit", "leaks", {"op": "suspect", "cause": "host-limit"}),
    "excess-device": ("memory-limit", "leaks", {"op": "suspect", "cause": "device-limit"}),
    "excess-full": ("memory-limit", "leaks", {"op": "suspect", "cause": "host-full"}),
    "leak": ("leak", "leaks", {"op": "maximum", "@created": "leak"}),
    "infinity": ("non-finite", "full", OUT | {"op": "log", "new": "-inf", "severity": "warning"}),
}


def seeds(fault):
    rng = random.Random(f"{SEED} {fault}")
    return [rng.getrandbits(32) for _ in range(max(1, CASES // 75))]


PROGRAMS = [(fault, seed) for fault in FAULTS for seed in seeds(fault)]


def field(finding, name):
    return mark(finding, name[1:]) if name.startswith("@") else finding.get(name)


@pytest.mark.parametrize("seed", [seed for _, seed in PROGRAMS])
def test_a_correct_program_is_clean_and_gives_the_same(product, seed):
    plain = product.alone("random_program", seed, **THREADS)
    assert (plain.status, plain.err) == (0, "")
    for level in ("check", "full"):
        result = product.run("random_program", seed, level=level, **THREADS)
        result.assert_clean()
        assert result.out == plain.out, level


@pytest.mark.parametrize(("fault", "seed"), PROGRAMS)
def test_a_planted_fault_gives_its_finding_alone(product, fault, seed):
    kind, lowest, fields = FAULTS[fault]
    level = random.Random(seed).choice(LEVELS[LEVELS.index(lowest) :])
    flags = LIMITS.get(fault, ())
    result = product.run("random_program", seed, fault, level=level, flags=flags, **THREADS)
    status = 128 + fields["signal"] if kind == "crash" else 0 if kind == "non-finite" else 23
    assert (result.status, result.kinds) == (status, [kind]), f"{level}: {result.err}"
    printed = {name: json.loads(text) for name, text in map(str.split, result.out.splitlines())}
    printed.pop("checksum", None)
    expected = fields | printed | {"count": 1}
    assert {name: field(result.findings[0], name) for name in expected} == expected, result.err
