"""What benchmarks share.

A benchmark is a file in tests/bench with a function `run() -> Iterator[Row]`. It runs in an empty
folder under the build folder. It should check that each side did its work, and let the two sides
take turns, so that a busy machine slows both.
"""

import os
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

BUILD = Path(os.environ["BUILD_DIR"])
HPCMD = BUILD / "hpcmd"
PROGRAMS = BUILD / "tests" / "bench"
HOSTS = BUILD / "tests" / "hosts"

Word = str | int | Path


class Failure(Exception):
    """A benchmark could not take its figures."""


def seconds(value: float) -> str:
    return f"{value:.2f} s" if value >= 1 else f"{value * 1000:.3g} ms"


def mebibytes(value: float) -> str:
    return f"{value / 2**20:.1f} MiB"


@dataclass(frozen=True)
class Row:
    """One comparison. The bound is on ours / theirs; without one the row only informs."""

    what: str
    ours: float
    peer: str
    theirs: float
    at_most: float | None = None
    unit: Callable[[float], str] = seconds
    as_percent: bool = False

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs

    @property
    def missed(self) -> bool:
        return self.at_most is not None and self.ratio > self.at_most


def timed(*command: Word) -> tuple[float, str]:
    """Runs a command, which must succeed. Returns the seconds from start to exit, and its output."""
    words = [str(word) for word in command]
    start = time.perf_counter()
    done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    elapsed = time.perf_counter() - start
    if done.returncode != 0:
        raise Failure(f"{' '.join(words)} exited with {done.returncode}: {done.stdout}{done.stderr}")
    return elapsed, done.stdout


class Host:
    """A program that talks as tests/hosts/host.h describes."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        assert process.stdin is not None and process.stdout is not None
        self.pid = process.pid
        self._input = process.stdin
        self._output = process.stdout

    def read(self) -> str:
        line = self._output.readline()
        if not line:
            raise Failure(f"process {self.pid} ended early")
        return line.rstrip("\n")

    def ask(self, line: str) -> str:
        print(line, file=self._input, flush=True)
        return self.read()


@contextmanager
def started(*command: Word) -> Iterator[Host]:
    """Starts a host, waits for its "ready", and kills it afterwards."""
    words = [str(word) for word in command]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            host = Host(process)
            if (line := host.read()) != "ready":
                raise Failure(f"{words[0]} said {line!r}, not 'ready'")
            yield host
        finally:
            process.kill()
