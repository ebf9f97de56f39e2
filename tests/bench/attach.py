"""The first answer from an unprepared process beside gdb's, and what an idle agent costs.

The times are medians from starting the command to its exit, each on a new process. The agent's
memory is the growth of the kernel's count over the same program without an agent. An attached agent
also holds its own copy of the library, which a preloaded one shares with the page cache.
"""

import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from support.measure import HOSTS, HPCMD, Failure, Row, Word, started, timed

ROUNDS = 11
IDLE_S = 3
BUDGET_BYTES = 300 * 1024


def kibibytes(value: float) -> str:
    return f"{value / 1024:.0f} KiB"


def time_trim(expected: str, *command: Word) -> float:
    elapsed, output = timed(*command)
    if expected not in output:
        raise Failure(f"{command[0]} did not trim: {output}")
    return elapsed


def compare_first_answers() -> Row:
    gdb = ("gdb", "-nx", "-iex", "set debuginfod enabled off", "-batch")
    ours, theirs = [], []
    for _ in range(ROUNDS):
        with started(HOSTS / "idle") as host:
            ours.append(time_trim("Released", HPCMD, host.pid, "trim"))
        with started(HOSTS / "idle") as host:
            theirs.append(time_trim("$1 = ", *gdb, "-p", host.pid, "-ex", "call (int)malloc_trim(0)"))
    return Row("attach and trim", median(ours), "gdb", median(theirs), at_most=1 / 10)


def anonymous_bytes(pid: int) -> int:
    words = Path(f"/proc/{pid}/smaps_rollup").read_text().split()
    return int(words[words.index("Anonymous:") + 1]) * 1024


def library_copy_bytes(pid: int) -> int:
    mappings = Path(f"/proc/{pid}/maps").read_text().splitlines()
    spans = [line.split()[0].split("-") for line in mappings if "memfd:libhpcmd" in line]
    return sum(int(end, 16) - int(start, 16) for start, end in spans)


def cpu_seconds(pid: int) -> float:
    threads = list(Path(f"/proc/{pid}/task").glob("*/schedstat"))
    if len(threads) != 2:
        raise Failure(f"process {pid} should have its own thread and the agent's")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def measure_idle(way: str, cpu_share: float, *launcher: Word) -> Iterator[Row]:
    with started(HOSTS / "idle") as bare, started(*launcher, HOSTS / "idle") as host:
        timed(HPCMD, host.pid, "malloc_info")
        time.sleep(0.5)
        before = cpu_seconds(host.pid)
        time.sleep(IDLE_S)
        used = cpu_seconds(host.pid) - before
        yield Row(f"idle {way} agent, CPU", used, "elapsed", IDLE_S, cpu_share, as_percent=True)
        grown = anonymous_bytes(host.pid) - anonymous_bytes(bare.pid)
        yield Row(f"idle {way} agent, anonymous", grown, "budget", BUDGET_BYTES, 1, kibibytes)
        if copy := library_copy_bytes(host.pid):
            yield Row("  with its library", grown + copy, "budget", BUDGET_BYTES, unit=kibibytes)


def run() -> Iterator[Row]:
    yield compare_first_answers()
    yield from measure_idle("preloaded", 0, HPCMD, "run", "--")
    # For the minute until it leaves, it looks once a second whether the host gave up capabilities.
    yield from measure_idle("attached", 0.0002)
