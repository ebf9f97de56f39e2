"""leaks on a core file beside leaks through the agent, on 10 million blocks with random pointers.

Times are medians, with the core in the page cache. Memory is the peak RSS of the largest of hpcmd's
processes.
"""

import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from support.measure import HPCMD, PROGRAMS, Failure, Row, Word, mebibytes, started, timed

BLOCKS = 10_000_000
ROUNDS = 3


def leaks(target: Word) -> float:
    elapsed, output = timed(HPCMD, target, "leaks", "--json")
    result = json.loads(output)
    if result["leaked_blocks"] != 0 or result["heaps"][0]["blocks"] < BLOCKS:
        raise Failure(f"leaks on {target} did not find {BLOCKS} live blocks: {output}")
    return elapsed


def peak_bytes(*command: Word) -> int:
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise Failure(f"{command} failed")
    return usage.ru_maxrss * 1024


def run() -> Iterator[Row]:
    with started(HPCMD, "run", "--", PROGRAMS / "many_blocks", "random", BLOCKS) as host:
        timed("gcore", "-o", "core", host.pid)
        core = Path(f"core.{host.pid}").resolve()
        rounds = [(leaks(core), leaks(host.pid)) for _ in range(ROUNDS)]
    ours, agents = map(median, zip(*rounds))
    peak, size = peak_bytes(HPCMD, core, "leaks"), core.stat().st_size
    core.unlink()
    yield Row("leaks on a core", ours, "the agent", agents, at_most=3)
    yield Row("leaks on a core: memory", peak, "the core", size, 0.25, mebibytes, True)
