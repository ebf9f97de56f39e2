"""What the timeline costs a host that allocates without rest, as a share of the time.

So small a slowdown cannot be timed, so its two causes are: the CPU time of the agent's thread, by
the kernel's count, and the time inside the sampler, which bounds that under the allocator's locks.
The second is by the wall clock, so it needs an idle core.
"""

import json
import time
from collections.abc import Iterator
from pathlib import Path

from support.measure import HPCMD, PROGRAMS, Failure, Row, started, timed

SECONDS = 15


def agent_cpu_seconds(pid: int) -> float:
    for task in Path(f"/proc/{pid}/task").iterdir():
        if (task / "comm").read_text() == "hpcmd-agent\n":
            return int((task / "schedstat").read_text().split()[0]) / 1e9
    raise Failure(f"process {pid} has no agent")


def sampler_seconds(pid: int) -> float:
    return float(json.loads(timed(HPCMD, pid, "set", "--json")[1])["counters"]["sampler_ms"]) / 1000


def measure(interval: str) -> Iterator[Row]:
    with started(HPCMD, "run", f"timeline={interval}", "--", PROGRAMS / "busy_heap") as host:
        time.sleep(1)
        inside = sampler_seconds(host.pid)
        start, cpu, work = time.monotonic(), agent_cpu_seconds(host.pid), int(host.ask(""))
        time.sleep(SECONDS)
        cpu, elapsed = agent_cpu_seconds(host.pid) - cpu, time.monotonic() - start
        inside = sampler_seconds(host.pid) - inside
        samples = json.loads(timed(HPCMD, host.pid, "timeline", "--json")[1])["samples"]
        heaps = [size for size in samples["heap_free_bytes"][:-1] if size is not None and size > 1e6]
        if len(samples["time_ms"]) < SECONDS or len(heaps) < 2 or int(host.ask("")) < work + 1e6:
            raise Failure(f"the host or the sampler did too little: {len(heaps)} readings of the heap")
    for what, cost in ("agent's CPU", cpu), ("sampling", inside):
        yield Row(f"timeline={interval}, {what}", cost, "elapsed", elapsed, at_most=0.002, as_percent=True)


def run() -> Iterator[Row]:
    for interval in "1s", "100ms":
        yield from measure(interval)
