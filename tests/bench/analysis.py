"""leaks beside gcore, and analyze beside VisualVM's heap library; many_blocks.c describes the heaps.

Times are medians, except VisualVM's, which runs once, in a JVM with its default settings, and
includes the JVM's start. Both read the same dump and compute every block's retained size. The
memory of analyze is its peak resident size.
"""

import json
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from statistics import median
from typing import Any

from support.measure import HPCMD, PROGRAMS, Failure, Host, Row, started, timed

BLOCKS = 10_000_000
VISUALVM_BLOCKS = 1_000_000
ROUNDS = 3
DUMP = Path("heap.hprof")
JAR = "/usr/share/visualvm/visualvm/modules/org-graalvm-visualvm-lib-jfluid-heap.jar"
RETAINED = Path(__file__).parents[1] / "tools" / "Retained.java"


def start_heap(shape: str, blocks: int) -> AbstractContextManager[Host]:
    return started(HPCMD, "run", "--", PROGRAMS / "many_blocks", shape, blocks)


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


def analyze(blocks: int) -> tuple[float, int, Any]:
    """Its seconds, its peak bytes and its result."""
    elapsed, output = timed("time", "-f", "%M", "-o", "peak", HPCMD, "analyze", DUMP, "--json")
    result = json.loads(output)
    if result["held_blocks"] + result["leaked_blocks"] < blocks:
        raise Failure(f"analyze did not account for {blocks} blocks: {output}")
    return elapsed, 1024 * int(Path("peak").read_text()), result


def on_large_heap(shape: str) -> Iterator[Row]:
    with start_heap(shape, BLOCKS) as host:
        leaked = BLOCKS if shape == "leaked" else 0
        rounds = [(time_leaks(host, leaked), time_gcore(host)) for _ in range(ROUNDS)]
        timed(HPCMD, host.pid, "heap_dump", DUMP)
    ours, theirs = map(median, zip(*rounds))
    yield Row(f"leaks, {shape}", ours, "gcore", theirs, at_most=2)
    elapsed, peak, _ = analyze(BLOCKS)
    DUMP.unlink()
    yield Row(f"analyze, {shape}: time", elapsed, "gcore", theirs)
    yield Row(f"analyze, {shape}: memory a block", peak / BLOCKS, "the limit", 100, 1, in_bytes)


def in_bytes(value: float) -> str:
    return f"{value:.0f} B"


def beside_visualvm(shape: str) -> Row:
    with start_heap(shape, VISUALVM_BLOCKS) as host:
        timed(HPCMD, host.pid, "heap_dump", DUMP)
    runs = [analyze(VISUALVM_BLOCKS) for _ in range(ROUNDS)]
    theirs, output = timed("java", "-cp", f"{JAR}:.", "Retained", DUMP, "global.head")
    DUMP.unlink()
    shutil.rmtree(f"{DUMP}.hwcache", ignore_errors=True)
    # A stale pointer of the thread into the heap makes VisualVM's figure the smaller.
    holder = runs[0][2]["holders"][0]
    if holder["name"] != "head" or not 0 < int(output) <= holder["retained_bytes"]:
        raise Failure(f"VisualVM says that head retains {output} bytes, and analyze: {holder}")
    ours = median(elapsed for elapsed, _, _ in runs)
    return Row(f"analyze, {shape}: 1M blocks", ours, "VisualVM", theirs, at_most=1 / 5)


def run() -> Iterator[Row]:
    for shape in ("list", "random", "leaked"):
        yield from on_large_heap(shape)
    timed("javac", "-cp", JAR, "-d", ".", RETAINED)
    yield beside_visualvm("list")
