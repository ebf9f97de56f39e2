"""The longest that a host's thread waits for malloc's lock, beside the same under glibc's own call.

The heaps have 3 million free chunks that were freed in a random order: chunks of 208 bytes between
live blocks for the readers, and for the trim small ones that merge into whole pages. Each figure is
the median of three hosts.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median

from support.measure import HOSTS, HPCMD, Failure, Host, Row, started, timed

ROUNDS = 3
SCATTERED = "holes 3000000 200 200 1"
MERGEABLE = "holes 3000000 24 120 3000"
READERS = ["malloc_info", "native_stats", "sample", "metrics", "trim --dry-run"]


def stall_during(host: Host, action: Callable[[], object]) -> float:
    host.ask("stall")
    action()
    time.sleep(0.05)
    return int(host.ask("stall")) / 1e6


def command(host: Host, words: str) -> str:
    return timed(HPCMD, host.pid, *words.split())[1]


def run_job(host: Host, option: str, is_done: str) -> None:
    command(host, f"set {option}")
    for _ in range(600):
        if is_done in command(host, "set --json"):
            return
        time.sleep(0.05)
    raise Failure(f"{option} never ran")


def measure_trim(action: Callable[[Host], object]) -> float:
    with started(HPCMD, "run", "--", HOSTS / "fragmented") as host:
        host.ask(MERGEABLE)
        host.ask("knock 0")
        return stall_during(host, partial(action, host))


def run() -> Iterator[Row]:
    stalls: dict[str, list[float]] = defaultdict(list)
    for _ in range(ROUNDS):
        with started(HPCMD, "run", "--", HOSTS / "fragmented") as host:
            host.ask(SCATTERED)
            host.ask("knock 0")
            stalls["mallinfo"].append(stall_during(host, partial(host.ask, "mallinfo 0")))
            for words in READERS:
                stalls[words].append(stall_during(host, partial(command, host, words)))
            timeline = partial(run_job, host, "timeline=1h", '"samples":2,')
            stalls["timeline"].append(stall_during(host, timeline))
        stalls["malloc_trim"].append(measure_trim(lambda host: host.ask("trim 0")))
        stalls["trim"].append(measure_trim(lambda host: command(host, "trim")))
        stalls["automatic trim"].append(
            measure_trim(lambda host: run_job(host, "trim_interval=100ms", '"auto_trims":1,'))
        )
    for peer, names in (("mallinfo", [*READERS, "timeline"]), ("malloc_trim", ["trim", "automatic trim"])):
        for name in names:
            yield Row(f"stall in {name}", median(stalls[name]), peer, median(stalls[peer]), at_most=1 / 20)
