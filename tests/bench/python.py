"""holders on Python's objects, beside as many blocks from malloc.

The objects are instances with two attributes in a dict, and the blocks those of many_blocks.c that
point to each other at random. Each figure is a median of the processor time of hpcmd and the snapshot.
"""

import json
import resource
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from analysis import ROUNDS, start_heap
from support.measure import HPCMD, Failure, Host, Row, started, timed

OBJECTS = 5_000_000
PROGRAM = f"""
import sys
class Session:
    def __init__(self, number):
        self.name, self.score = str(number), number / 3
SESSIONS = {{-number: Session(number) for number in range({OBJECTS // 4})}}
print("ready", flush=True)
sys.stdin.read()
"""


def processor_seconds(host: Host) -> float:
    """The snapshot is a child of the host."""
    ours = resource.getrusage(resource.RUSAGE_CHILDREN)
    ticks = Path(f"/proc/{host.pid}/stat").read_text().rpartition(")")[2].split()[11:15]
    return ours.ru_utime + ours.ru_stime + sum(map(int, ticks)) / 100


def time_holders(host: Host) -> float:
    before = processor_seconds(host)
    _, output = timed(HPCMD, host.pid, "holders", "--json")
    if sum(owner["blocks"] for owner in json.loads(output)["owners"]) < OBJECTS * 0.99:
        raise Failure(f"holders did not find {OBJECTS} blocks: {output[:2000]}")
    return processor_seconds(host) - before


def run() -> Iterator[Row]:
    with started(HPCMD, "run", "--", "/usr/bin/python3", "-c", PROGRAM) as python:
        for shape in ("list", "random"):
            with start_heap(shape, OBJECTS) as native:
                turns = [(time_holders(python), time_holders(native)) for _ in range(ROUNDS)]
            ours, theirs = map(median, zip(*turns))
            yield Row("holders on 5 million Python objects", ours, f"malloc, {shape}", theirs, 2)
