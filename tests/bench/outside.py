"""leaks from outside beside leaks through the agent, on 10 million blocks with random pointers.

Both read the same host in turns, and times are medians. The stall is the longest gap that the host
itself saw between two turns of its loop.
"""

import json
from collections.abc import Iterator

from heap_dump import BLOCKS, ROUNDS, Cost, medians, start_heap, watch
from support.measure import HPCMD, Failure, Host, Row


def leaks(host: Host, *options: str) -> Cost:
    cost, output = watch(host, HPCMD, host.pid, "leaks", "--json", *options)
    result = json.loads(output)
    if result["leaked_blocks"] != 0 or result["coverage"] != "complete":
        raise Failure(f"the heap has no leak: {output}")
    return cost


def run() -> Iterator[Row]:
    with start_heap("random", BLOCKS) as host:
        rounds = [(leaks(host, "--outside"), leaks(host)) for _ in range(ROUNDS)]
    outside, inside = (medians(list(costs)) for costs in zip(*rounds))
    yield Row("leaks --outside: whole", outside.whole_s, "the agent", inside.whole_s, at_most=3)
    yield Row("leaks --outside: stall", outside.stall_s, "the agent", inside.stall_s, at_most=2)
