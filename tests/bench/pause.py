"""A snapshot's pause when one thread is in uninterruptible sleep, beside the pause when none is.

The figures are medians of the pause that the agent reports.
"""

import json
from collections.abc import Iterator
from statistics import median

from support.measure import HOSTS, HPCMD, Row, started, timed

ROUNDS = 7


def pause_seconds(pid: int) -> float:
    _, output = timed(HPCMD, pid, "heap_histogram", "--json")
    return float(json.loads(output)["pause_ms"]) / 1000


def compare(threads: int) -> Row:
    host = (HPCMD, "run", "--", HOSTS / "calling")
    with started(*host, "stuck", threads) as stuck, started(*host, "pipe", threads) as free:
        pauses = [(pause_seconds(stuck.pid), pause_seconds(free.pid)) for _ in range(ROUNDS)]
    ours, theirs = zip(*pauses)
    what = f"pause, {threads} threads and a stuck one"
    return Row(what, median(ours), "none stuck", median(theirs), at_most=1.5)


def run() -> Iterator[Row]:
    for threads in (100, 2000, 10000):
        yield compare(threads)
