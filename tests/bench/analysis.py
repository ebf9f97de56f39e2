"""leaks beside gcore, and holders and analyze beside the last release and VisualVM's heap library.

many_blocks.c describes the heaps. Times are medians, except VisualVM's, which runs once, in a JVM
with its default settings, and includes the JVM's start. Each release reads its own dump of one host.
For holders, each has a host of its own with its own agent. The memory is the CLI's peak resident
size.
"""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from support.measure import HPCMD, PROGRAMS, Failure, Host, Row, Word, started, timed

BLOCKS = 10_000_000
VISUALVM_BLOCKS = 1_000_000
ROUNDS = 3
EARLIER = Path(os.environ["EARLIER_BUILD"]) / "hpcmd"
DUMP = Path("heap.hprof")
EARLIER_DUMP = Path("earlier.hprof")
JAR = "/usr/share/visualvm/visualvm/modules/org-graalvm-visualvm-lib-jfluid-heap.jar"
RETAINED = Path(__file__).parents[1] / "tools" / "Retained.java"


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_bytes: int
    result: Any


def start_heap(shape: str, blocks: int, hpcmd: Path = HPCMD) -> AbstractContextManager[Host]:
    return started(hpcmd, "run", "--", PROGRAMS / "many_blocks", shape, blocks)


def time_leaks(host: Host, expected: int) -> float:
    elapsed, output = timed(HPCMD, host.pid, "leaks", "--json")
    if abs(json.loads(output)["leaked_blocks"] - expected) > (100 if expected else 0):
        raise Failure(f"leaks did not find {expected} blocks: {output}")
    return elapsed


def time_gcore(host: Host) -> float:
    elapsed, output = timed("gcore", "-o", "core", host.pid)
    core = Path(f"core.{host.pid}")
    if core.stat().st_size < int(host.ask("bytes")):
        raise Failure(f"the core file is smaller than the heap: {output}")
    core.unlink()
    return elapsed


def measure(blocks: int, *command: Word) -> Run:
    elapsed, output = timed("time", "-f", "%M", "-o", "peak", *command, "--json")
    result = json.loads(output)
    if result["held_blocks"] + result.get("leaked_blocks", 0) < blocks:
        raise Failure(f"{command} did not account for {blocks} blocks: {output}")
    return Run(elapsed, 1024 * int(Path("peak").read_text()), result)


def beside_earlier(what: str, shape: str, ours: list[Word], theirs: list[Word]) -> Iterator[Row]:
    # The last release knows no types, and names.py measures what they add.
    ours = [*ours, "--no-types"]
    rounds = [(measure(BLOCKS, *ours), measure(BLOCKS, *theirs)) for _ in range(ROUNDS)]
    new, old = (run.result for run in rounds[0])
    # Two snapshots differ in their threads, so only their largest holders can be compared.
    if new["holders"][0] != old["holders"][0] or (
        what == "analyze" and any(new[key] != old[key] for key in ("types", "groups"))
    ):
        raise Failure(f"{what} gives {new}, but the last release gives {old}")
    times = [median(run.seconds for run in side) for side in zip(*rounds)]
    peaks = [median(run.peak_bytes for run in side) / BLOCKS for side in zip(*rounds)]
    # A list's holders were always quick to find, and the last release makes no tree of owners.
    most_time = {"random": 1 / 2.5, "list": 1.5, "leaked": 1}[shape]
    most_memory = 1 / 2 if shape == "random" else 1
    peer = "the last release"
    yield Row(f"{what}, {shape}: time", times[0], peer, times[1], most_time)
    yield Row(f"{what}, {shape}: memory a block", peaks[0], peer, peaks[1], most_memory, in_bytes)


def on_large_heap(shape: str) -> Iterator[Row]:
    with start_heap(shape, BLOCKS) as host:
        leaked = BLOCKS if shape == "leaked" else 0
        rounds = [(time_leaks(host, leaked), time_gcore(host)) for _ in range(ROUNDS)]
        ours, theirs = map(median, zip(*rounds))
        yield Row(f"leaks, {shape}", ours, "gcore", theirs, at_most=2)
        if shape == "random":
            with start_heap(shape, BLOCKS, EARLIER) as other:
                yield from beside_earlier(
                    "holders", shape, [HPCMD, host.pid, "holders"], [EARLIER, other.pid, "holders"]
                )
        timed(HPCMD, host.pid, "heap_dump", DUMP, "--no-types")
        timed(EARLIER, host.pid, "heap_dump", EARLIER_DUMP)
    yield from beside_earlier(
        "analyze", shape, [HPCMD, "analyze", DUMP], [EARLIER, "analyze", EARLIER_DUMP]
    )
    DUMP.unlink()
    EARLIER_DUMP.unlink()


def in_bytes(value: float) -> str:
    return f"{value:.0f} B"


def beside_visualvm(shape: str) -> Row:
    with start_heap(shape, VISUALVM_BLOCKS) as host:
        timed(HPCMD, host.pid, "heap_dump", DUMP, "--no-types")
    runs = [measure(VISUALVM_BLOCKS, HPCMD, "analyze", DUMP) for _ in range(ROUNDS)]
    theirs, output = timed("java", "-cp", f"{JAR}:.", "Retained", DUMP, "global.head")
    DUMP.unlink()
    shutil.rmtree(f"{DUMP}.hwcache", ignore_errors=True)
    # A stale pointer of the thread into the heap makes VisualVM's figure the smaller.
    holder = runs[0].result["holders"][0]
    if holder["name"] != "head" or not 0 < int(output) <= holder["retained_bytes"]:
        raise Failure(f"VisualVM says that head retains {output} bytes, and analyze: {holder}")
    ours = median(run.seconds for run in runs)
    return Row(f"analyze, {shape}: 1M blocks", ours, "VisualVM", theirs, at_most=1 / 5)


def run() -> Iterator[Row]:
    for shape in ("list", "random", "leaked"):
        yield from on_large_heap(shape)
    timed("javac", "-cp", JAR, "-d", ".", RETAINED)
    yield beside_visualvm("list")
