"""Runs the benchmarks beside their peers, and prints each figure with its target."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import planted

KIB, MIB = 1 << 10, 1 << 20
Measurement = Callable[[], list[float]]


@dataclass
class Bench:
    build: Path
    rounds: int
    device: str

    def program(self, name: str) -> str:
        return str(self.build / "bench" / name)

    def side_by_side(self, cases: Mapping[str, Measurement]) -> dict[str, list[float]]:
        """The median of each number. The cases take turns, so that noise falls on all alike."""
        rounds = [{name: case() for name, case in cases.items()} for _ in range(self.rounds)]
        return {
            name: [statistics.median(same) for same in zip(*(r[name] for r in rounds), strict=True)]
            for name in cases
        }


def environment(level: str, folder: str, **more: str) -> dict[str, str]:
    """The trace goes to a file, as it does under `functrace run`."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("FUNCTRACE")}
    return kept | {"FUNCTRACE": level, "FUNCTRACE_OUTPUT": folder} | more


def measure(*command: str, level: str = "off", **more: str) -> Measurement:
    def run() -> list[float]:
        with tempfile.TemporaryDirectory() as folder:
            env = environment(level, folder, **more)
            done = subprocess.run(command, env=env, cwd=folder, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
        return [float(line) for line in done.stdout.splitlines() if line[:1].isdigit()]

    return run


def peer(*arguments: str) -> Measurement:
    return measure(sys.executable, str(Path(__file__).resolve().with_name("peers.py")), *arguments)


def peak_pss(*command: str, level: str) -> float:
    """Sampled in a run of its own, because reading it slows the process."""
    peak = 0.0
    with tempfile.TemporaryDirectory() as folder:
        env = environment(level, folder)
        with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None:
                try:
                    rollup = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
                    peak = max(peak, KIB * float(rollup.split("Pss:")[1].split()[0]))
                except (OSError, IndexError):
                    pass  # it has just ended
                time.sleep(0.002)
    return peak


def show(what: str, figures: str, value: float | None = None, most: float | None = None) -> None:
    verdict = ""
    if value is not None and most is not None:
        verdict = f"{value:7.2f}  target {most:.3g}  {'met' if value <= most else 'MISSED'}"
    elif value is not None:
        verdict = f"{value:7.2f}"
    print(f"  {what:42} {figures:34} {verdict}".rstrip(), flush=True)


def lifetime(bench: Bench) -> None:
    """Time added to one small array's creation and free, 20 frames deep, 64 call paths"""
    ours, plain = bench.program("lifetime"), bench.program("lifetime-malloc")
    cases = {level: measure(ours, level=level) for level in ("off", "leaks", "trace", "check")}
    cases |= {n: measure(bench.program(f"lifetime-{n}")) for n in ("malloc", "framed")}
    cases |= {
        "ASan": measure(bench.program("lifetime-asan")),
        "LeakSanitizer": measure(bench.program("lifetime-lsan")),
        "heaptrack": measure("heaptrack", plain),
        "Valgrind": measure("valgrind", "-q", "--num-callers=30", plain),
    }
    ns = {name: numbers[0] for name, numbers in bench.side_by_side(cases).items()}
    show("with no tool: ours / malloc", f"{ns['off']:.0f} / {ns['malloc']:.0f} ns")
    for level, tool, baseline, most in (
        ("trace", "heaptrack", "malloc", 1 / 3),
        ("trace", "ASan", "framed", 1 / 3),
        ("leaks", "LeakSanitizer", "framed", 2 / 3),
        ("check", "Valgrind", "malloc", None),
    ):
        added, theirs = ns[level] - ns["off"], ns[tool] - ns[baseline]
        show(f"{level} / {tool}", f"{added:.0f} / {theirs:.0f} ns", added / theirs, most)


def add(bench: Bench) -> None:
    """z = x + y on f32, with the allocation and free of z"""
    program = bench.program("add")
    cases = {
        "off": measure(program, "cpu", "256"),
        "off, with threads": measure(program, "cpu", "256", BENCH_THREADED="1"),
    }
    small = bench.side_by_side(cases | {"NumPy": peer("add", "256")})
    for name in cases:
        ours, numpy = small[name][0], small["NumPy"][0]
        show(f"64 floats: {name} / NumPy", f"{ours:.0f} / {numpy:.0f} ns", ours / numpy, 0.25)

    sizes = [16 * KIB << 2 * step for step in range(7)]
    command = (program, bench.device, *map(str, sizes))
    cases = {level: measure(*command, level=level) for level in ("off", "trace", "check", "full")}
    ns = bench.side_by_side(cases | {"compare": measure(*command, BENCH_COMPARE="1")})
    ratios = [check / trace for check, trace in zip(ns["check"], ns["trace"], strict=True)]
    for i, size in enumerate(sizes):
        times = " / ".join(f"{ns[level][i] / 1000:.2f}" for level in ("check", "trace", "off"))
        show(f"{size // KIB} KiB: check / trace / off", f"{times} us", ratios[i])
    show("check / trace, geometric mean", "", statistics.geometric_mean(ratios), 1.10)
    for size, full, compare in zip(sizes, ns["full"], ns["compare"], strict=True):
        times = f"{full / 1000:.2f} / {compare / 1000:.2f} us"
        show(f"{size // KIB} KiB: full / copy-and-compare", times, full / compare, 1)


def user_op(bench: Bench) -> None:
    """The same addition as a user's op, on one thread"""
    sizes = [256, 16 * KIB, MIB, 64 * MIB]
    command = (bench.program("add"), "cpu", *map(str, sizes))
    levels = ("full", "check", "off")
    ns = bench.side_by_side({lv: measure(*command, level=lv, BENCH_USER_OP="1") for lv in levels})
    for i, size in enumerate(sizes):
        times = " / ".join(f"{ns[level][i] / 1000:.2f}" for level in levels)
        show(f"{size:,} bytes: full / check / off", f"{times} us")


def views(bench: Bench) -> None:
    """Filling a square f32 matrix with a user's op, for each element: 1 million, then 10 million"""
    command = (bench.program("views"), "1000", "3162")
    ns = bench.side_by_side({level: measure(*command, level=level) for level in ("off", "full")})
    for i, name in enumerate(
        ("rows", "rows, ten times the size", "columns", "columns, ten times the size")
    ):
        full, off = ns["full"][i], ns["off"][i]
        show(f"{name}: full / off", f"{full:.2f} / {off:.2f} ns", full / off)


def fashion_data(bench: Bench) -> Path:
    data = bench.build / "fashion-mnist"
    if not data.exists():
        peer("convert", str(data))()
    return data


def training(bench: Bench) -> None:
    """One epoch of Fashion-MNIST: 784-256-128-10, batch 128, f32"""
    command = (bench.program("fashion"), bench.device, str(fashion_data(bench)))
    cases = {level: measure(*command, level=level) for level in ("off", "check", "full")}
    result = bench.side_by_side(cases | {"PyTorch": peer("fashion", *command[1:])})
    for ours, other, most in (("off", "PyTorch", 1), ("check", "off", 1.1), ("full", "off", 1.5)):
        a, b = result[ours][0], result[other][0]
        show(f"time: {ours} / {other}", f"{a:.3f} / {b:.3f} s", a / b, most)
    a, b = peak_pss(*command, level="check"), peak_pss(*command, level="off")
    show("peak PSS: check / off", f"{a / MIB:.0f} / {b / MIB:.0f} MiB", a / b, 1.25)
    show("test accuracy: ours / PyTorch", f"{result['off'][1]:.1%} / {result['PyTorch'][1]:.1%}")


def memory(bench: Bench) -> None:
    """Memory beyond the arrays' own data (PSS)"""
    program = bench.program("memory")
    for level in ("trace", "check"):
        for count in (10**6, 10**7):
            live = measure(program, "live", str(count), level=level, FUNCTRACE_CHECKS="-leak")
            show(f"{level}: bytes for each of {count:,} live", "", live()[0], 256)
    tenth, whole = measure(program, "churn", str(10**8), level="check")()
    figures = f"{whole / MIB:.1f} / {tenth / MIB:.1f} MiB"
    show("check: after 100 / 10 million lifetimes", figures, whole / tenth, 1.05)


def timed(*command: str) -> Measurement:
    """Seconds, and the peak resident bytes."""

    def run() -> list[float]:
        began = time.perf_counter()
        done = subprocess.run(
            ("time", "-f", "%M", *command), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        )
        done.check_returncode()
        return [time.perf_counter() - began, KIB * float(done.stderr.split()[-1])]

    return run


def reading(bench: Bench) -> None:
    """Reading the creations and frees of `lifetime`; --profile and --peak decode every event"""
    command = str(bench.build / "bin" / "functrace")
    for events in (10**7, 10**8):
        with tempfile.TemporaryDirectory() as folder:
            count, ours = str(events // 2), f"{folder}/ours"
            env = environment("trace", ours, FUNCTRACE_TRACE_LIMIT="8G")
            subprocess.run((bench.program("lifetime"), count), env=env, check=True)
            record = ("heaptrack", "-o", f"{folder}/peer", bench.program("lifetime-malloc"), count)
            subprocess.run(record, capture_output=True, check=True)
            cases = {
                flags: timed(command, "report", ours, *flags.split())
                for flags in ("", "--profile --peak")
            }
            theirs = timed("heaptrack_print", str(next(Path(folder).glob("peer*"))))
            result = bench.side_by_side(cases | {"peer": theirs})
        for flags in cases:
            (seconds, resident), peer_seconds = result[flags], result["peer"][0]
            figures = f"{seconds:.3f} / {peer_seconds:.3f} s"
            show(f"{events:,}: report {flags}", figures, seconds / peer_seconds, 0.5)
            show("    its memory in MiB", "", resident / MIB, 256)


def trace_size(bench: Bench) -> None:
    """The finished trace of the training run"""
    command = str(bench.build / "bin" / "functrace")
    with tempfile.TemporaryDirectory() as folder:
        training = (bench.program("fashion"), bench.device, str(fashion_data(bench)))
        subprocess.run(training, env=environment("trace", folder), capture_output=True, check=True)
        size = next(Path(folder).iterdir()).stat().st_size
        report = subprocess.check_output((command, "report", folder, "--profile", "--format=json"))
    events = json.loads(report)["processes"][0]["events"]
    show("bytes an event", f"{size:,} / {events:,}", size / events, 4)


def bugs(bench: Bench) -> None:
    """Which planted bugs each tool reports"""
    planted.print_table(bench.build)


def main() -> None:
    every = (lifetime, add, user_op, views, training, memory, reading, trace_size, bugs)
    groups = {group.__name__: group for group in every}
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"any of {', '.join(groups)}; by default all")
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--rounds", type=int, default=7, help="runs to take each median from")
    parser.add_argument("--device", default="cpu", choices=("cpu", "cuda"))
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - set(groups):
        parser.error(f"there is no group {', '.join(unknown)}")

    threads = os.environ.setdefault("OMP_NUM_THREADS", str(len(os.sched_getaffinity(0))))
    bench = Bench(arguments.build.resolve(), arguments.rounds, arguments.device)
    probe = subprocess.run(
        [bench.program("add")],
        env=os.environ | {"OPENBLAS_VERBOSE": "2"},
        capture_output=True,
        text=True,
    )
    print(f"{threads} threads on {bench.device}; OpenBLAS says {probe.stderr.strip()!r}")
    for name in arguments.groups or groups:
        print(f"\n{groups[name].__doc__}", flush=True)
        groups[name](bench)


if __name__ == "__main__":
    main()
