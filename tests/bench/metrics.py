"""A whole run of `hpcmd 0 metrics` with 200 agents beside one with a single agent.

Each fleet has a pid and a network namespace of its own, so it needs root. The figures are medians
of the time from starting the command to its exit, taken inside the namespace.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from statistics import median

from support.measure import HOSTS, HPCMD, Failure, Host, Row, started, timed

AGENTS = 200
ROUNDS = 21


def serve(agents: int) -> None:
    """Inside the namespace: times one run for each line of input."""
    with ExitStack() as hosts:
        for _ in range(agents):
            hosts.enter_context(started(HPCMD, "run", "--", HOSTS / "idle"))
        print("ready", flush=True)
        for _ in sys.stdin:
            elapsed, output = timed(HPCMD, 0, "metrics")
            if output.count("\nhpcmd_heap_in_use_bytes{") != agents:
                raise Failure(f"not all of {agents} agents answered")
            print(elapsed, flush=True)


def fleet(agents: int) -> AbstractContextManager[Host]:
    return started(
        *"unshare --pid --net --fork --kill-child --mount-proc".split(),
        *(sys.executable, "-B", Path(__file__).resolve(), agents),
    )


def run() -> Iterator[Row]:
    if os.geteuid() != 0:
        raise Failure("it needs root")
    many, single = [], []
    with fleet(AGENTS) as large, fleet(1) as small:
        for _ in range(ROUNDS):
            many.append(float(large.ask("")))
            single.append(float(small.ask("")))
    yield Row(f"metrics of {AGENTS} agents", median(many), "of one", median(single), at_most=25)


if __name__ == "__main__":
    serve(int(sys.argv[1]))
