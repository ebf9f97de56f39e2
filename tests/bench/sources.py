"""leaks on a core file beside leaks through the agent, on 10 million blocks with random pointers.

Times are medians, with the core in the page cache. Memory is the sum of the peak RSS of hpcmd's
processes.
"""

import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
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


def family_of(pid: int) -> Iterator[int]:
    yield pid
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        yield from family_of(int(child))


def high_water_bytes(pid: int) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return 1024 * sum(int(line.split()[1]) for line in lines if line.startswith("VmHWM:"))


def peak_bytes(*command: Word) -> int:
    peaks: dict[int, int] = {}
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(FileNotFoundError, ProcessLookupError):
                for pid in family_of(process.pid):
                    peaks[pid] = max(peaks.get(pid, 0), high_water_bytes(pid))
            time.sleep(0.005)
    if process.returncode != 0:
        raise Failure(f"{command} failed")
    return sum(peaks.values())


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
