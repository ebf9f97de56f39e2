"""What sampling with Python's and Java's frames adds to a program, beside memray.

The figures are thread CPU time, so the kernel's part counts. One process takes turns with and
without a profile, which rules out the luck of its layout. A round's figure is the median of its
turns, and the row's is the median of the rounds' ratios. memray runs in a process of its own.
The first turns of each profile, in which it learns the unwind rules, are left out.
"""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from support.measure import HOSTS, HPCMD, Failure, Host, Row, started, timed

SCRIPT = Path(__file__).resolve().parents[1] / "hosts" / "runtimes" / "turns.py"
CONDA_PYTHON = Path(os.environ["FRAMES_DIR"]) / "programs" / "bin" / "python"
ROUNDS, WARM_UP, TURNS = 40, 25, 9


def take_turns(host: Host, count: int = TURNS) -> float:
    return median(float(host.ask("work")) for _ in range(count))


def ratio_row(what: str, pairs: list[tuple[float, float]], at_most: float | None) -> Row:
    plain = median(without for _, without in pairs)
    ratio = median(with_it / without for with_it, without in pairs)
    return Row(what, ratio * plain, "not profiled", plain, at_most)


def sampling_row(name: str, language: str, *command: str | Path) -> Row:
    pairs = []
    with started(*command) as host:
        take_turns(host, 8 * WARM_UP)
        for _ in range(ROUNDS):
            before = take_turns(host)
            timed(HPCMD, host.pid, "profile_start")
            take_turns(host, WARM_UP)
            profiled = take_turns(host)
            dump = json.loads(timed(HPCMD, host.pid, "profile_dump", "--json", "--top", 1)[1])
            timed(HPCMD, host.pid, "profile_stop")
            pairs.append((profiled, (before + take_turns(host)) / 2))
    if not any(frame.get("language") == language for frame in dump["sites"][0]["frames"]):
        raise Failure(f"the profile of {name} has no frames of its language")
    return ratio_row(f"{name}, sampling", pairs, 1.02)


def memray_row(*options: str) -> Row:
    tracing = ["-m", "memray", "run", "--quiet", "--force", "--output", "trace", *options]
    with started(CONDA_PYTHON, SCRIPT) as plain, started(CONDA_PYTHON, *tracing, SCRIPT) as traced:
        pairs = [(take_turns(traced), take_turns(plain)) for _ in range(ROUNDS // 4)]
        if Path("trace").stat().st_size < 100_000:
            raise Failure("memray recorded too little")
    return ratio_row(" ".join(["Python 3.13, under memray", *options]), pairs, None)


def run() -> Iterator[Row]:
    yield sampling_row("Python 3.11", "python", "/usr/bin/python3", SCRIPT)
    yield sampling_row("Java", "java", "java", "-XX:-UsePerfData", "-cp", HOSTS / "runtimes", "Turns")
    if not CONDA_PYTHON.exists():
        raise Failure("memray comes from conda-forge, which takes micromamba")
    yield sampling_row("Python 3.13", "python", CONDA_PYTHON, SCRIPT)
    yield memray_row()
    yield memray_row("--native")
