import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
from binding import Library, RefusedError

ROOT = Path(__file__).resolve().parents[2]


GUARDED = pytest.mark.parametrize("level", ["check", "full"])
DEVICES = pytest.mark.parametrize("on", ["cpu", "sim"])


def pytest_addoption(parser):
    parser.addoption("--command", help="the functrace command in the build tree")
    parser.addoption("--library", help="libfunctrace.so in the build tree")
    parser.addoption("--build", help="the build tree")
    parser.addoption("--device", default="cpu")


@dataclass
class Result:
    status: int
    out: str
    err: str
    report: dict | None = None

    @property
    def findings(self):
        return self.report["findings"]

    @property
    def kinds(self):
        return [finding["kind"] for finding in self.findings]

    def only(self, kind):
        assert (self.status, self.kinds) == (23, [kind]), self.err
        return self.findings[0]

    def assert_clean(self):
        assert (self.status, self.findings) == (0, []), self.err


class Product:
    def __init__(self, config, folder):
        self.command = config.getoption("command")
        self.build = Path(config.getoption("build"))
        self.folder = folder

    def program(self, name):
        return self.build / ("examples" if name in ("digits", "faulty") else "tests") / name

    def execute(self, *command, env=None, **options):
        clean = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("FUNCTRACE", "LD_PRELOAD"))
        }
        if "faulty" in map(os.path.basename, map(str, command)) or "forked" in command:
            # These leak on purpose.
            clean["ASAN_OPTIONS"] = clean.get("ASAN_OPTIONS", "") + ":detect_leaks=0"
        done = subprocess.run(
            [word if isinstance(word, bytes) else str(word) for word in command],
            env=clean | {name: str(value) for name, value in (env or {}).items()},
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=200,
            **options,
        )
        return Result(done.returncode, done.stdout, done.stderr)

    def __call__(self, *words, **options):
        return self.execute(self.command, *words, **options)

    def alone(self, name, *words, **env):
        """A program without `functrace run`."""
        return self.execute(self.program(name), *words, env=env)

    def run(self, name, *words, level="full", flags=(), **env):
        path = self.folder / "report.json"
        result = self(
            *("run", "--level", level, "--json", path, *flags, "--", self.program(name), *words),
            env=env,
        )
        result.report = json.loads(path.read_text() or "null")
        return result

    def json(self, *words):
        result = self(words[0], "--format", "json", *words[1:])
        assert result.status == 0, result.err
        return json.loads(result.out)


@pytest.fixture
def product(request, tmp_path):
    return Product(request.config, tmp_path)


@pytest.fixture
def device(request):
    return request.config.getoption("device")


@pytest.fixture
def library(request, device):
    loaded = Library(request.config.getoption("library"))
    loaded.call("device_use", device.encode())
    return loaded


def pytest_sessionstart(session):
    option = session.config.getoption
    if option("device") == "cuda":
        try:
            Library(option("library")).call("device_use", b"cuda")
        except RefusedError as reason:
            pytest.exit(f"skipped: {reason}", returncode=77)


def marks(frames):
    """The @marks on the source lines of a stack's frames, innermost first."""
    found = []
    for frame in frames:
        if Path(frame.get("file", "")).is_relative_to(ROOT):
            line = Path(frame["file"]).read_text().splitlines()[frame["line"] - 1]
            found.append("".join(re.findall(r"/\* (?:@|the planted )(\w+) \*/", line)))
    return found


def mark(finding, stack):
    """The mark on the innermost line of the project's own code."""
    return marks(finding["stacks"][stack])[0]
