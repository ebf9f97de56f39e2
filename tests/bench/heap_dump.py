"""heap_dump beside gcore and the last release, on 10 million blocks in 1 GiB.

many_blocks.c describes the heaps. Each release has a host of its own with its own agent. Times are
medians. The stall is the longest gap that the host itself saw between two turns of a loop that
sleeps for a millisecond and allocates, so it includes waiting for a core.

The last release knows no types, so the dumps are without them, except in the row that shows what
they add. It does not wait until its file is on the disk either, so one row adds that wait.

Memory is sampled in a dump of its own, since reading smaps slows the walker. The walker's is the
peak of the snapshot process's private pages and page tables.
"""

import json
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

from support.measure import HPCMD, PROGRAMS, Failure, Host, Row, mebibytes, started, timed

BLOCKS = 10_000_000
ROUNDS = 3
EARLIER = Path(os.environ["EARLIER_BUILD"]) / "hpcmd"
DUMP = Path("heap.hprof")


class Cost(NamedTuple):
    stall_s: float
    whole_s: float
    stored_s: float = 0  # until the file is on the disk


def start_heap(shape: str, blocks: int, hpcmd: Path = HPCMD) -> AbstractContextManager[Host]:
    return started(hpcmd, "run", "--", PROGRAMS / "many_blocks", shape, blocks)


def watch(host: Host, *command: str | int | Path) -> tuple[Cost, str]:
    host.ask("stall")
    elapsed, output = timed(*command)
    return Cost(int(host.ask("stall")) / 1e9, elapsed), output


def dump_command(host: Host, hpcmd: Path, with_types: bool = False) -> list[str]:
    options = [] if with_types or hpcmd == EARLIER else ["--no-types"]
    return [str(hpcmd), str(host.pid), "heap_dump", str(DUMP), "--json", *options]


def dump(host: Host, blocks: int, hpcmd: Path = HPCMD, with_types: bool = False) -> Cost:
    cost, output = watch(host, *dump_command(host, hpcmd, with_types))
    cost = cost._replace(stored_s=cost.whole_s + timed("sync", DUMP)[0])
    DUMP.unlink()
    if not blocks <= json.loads(output)["blocks"] < blocks + 100:
        raise Failure(f"the dump does not hold {blocks} blocks: {output}")
    return cost


def gcore(host: Host, heap_bytes: int) -> Cost:
    cost, output = watch(host, "gcore", "-o", "core", host.pid)
    core = Path(f"core.{host.pid}")
    if core.stat().st_size < heap_bytes:
        raise Failure(f"the core file is smaller than the heap: {output}")
    core.unlink()
    return cost


def kernel_bytes(pid: int, file: str, *keys: str) -> int:
    lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    return 1024 * sum(int(line.split()[1]) for line in lines if line.split(":")[0] in keys)


def snapshots_of(host: Host) -> Iterator[int]:
    for children in Path(f"/proc/{host.pid}/task").glob("*/children"):
        for child in children.read_text().split():
            if Path(f"/proc/{child}/comm").read_text() == "hpcmd-snapshot\n":
                yield int(child)


def peak_memory(host: Host, hpcmd: Path = HPCMD) -> tuple[int, int]:
    """The bytes of the walker, and of the CLI."""
    walker = cli = 0
    with subprocess.Popen(dump_command(host, hpcmd), stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(FileNotFoundError, ProcessLookupError):
                cli = max(cli, kernel_bytes(process.pid, "status", "VmHWM"))
                for pid in snapshots_of(host):
                    private = kernel_bytes(pid, "smaps_rollup", "Private_Dirty", "SwapPss")
                    walker = max(walker, private + kernel_bytes(pid, "status", "VmPTE"))
            time.sleep(0.005)
    if process.returncode != 0 or walker == 0:
        raise Failure("the dump failed, or its snapshot process was never seen")
    DUMP.unlink()
    return walker, cli


def medians(costs: list[Cost]) -> Cost:
    return Cost(*map(median, zip(*costs)))


def compare(shape: str) -> Iterator[Row]:
    with start_heap(shape, BLOCKS) as host, start_heap(shape, BLOCKS // 10) as tenth:
        heap_bytes = int(host.ask("bytes"))
        rounds = [
            (dump(host, BLOCKS), dump(tenth, BLOCKS // 10), gcore(host, heap_bytes))
            for _ in range(ROUNDS)
        ]
        walker, cli = peak_memory(host)
    ours, small, theirs = (medians(list(costs)) for costs in zip(*rounds))
    name = f"heap_dump, {shape}:"
    yield Row(f"{name} longest stall", ours.stall_s, "gcore", theirs.stall_s, at_most=1 / 30)
    yield Row(f"{name} whole dump", ours.whole_s, "gcore", theirs.whole_s, at_most=2)
    # "About ten times": the larger heap fits the caches less well.
    yield Row(f"{name} 10x the blocks", ours.whole_s, "1M blocks", small.whole_s, at_most=13)
    yield Row(f"{name} walker's memory", walker, "the heap", heap_bytes, 0.05, mebibytes, True)
    yield Row(f"{name} CLI's memory", cli, "the heap", heap_bytes, None, mebibytes, True)


def beside_earlier(shape: str) -> Iterator[Row]:
    with start_heap(shape, BLOCKS) as host, start_heap(shape, BLOCKS, EARLIER) as other:
        rounds = [(dump(host, BLOCKS), dump(other, BLOCKS, EARLIER)) for _ in range(2 * ROUNDS - 1)]
        typed = medians([dump(host, BLOCKS, with_types=True) for _ in range(ROUNDS)])
        walkers = peak_memory(host)[0], peak_memory(other, EARLIER)[0]
    ours, theirs = (medians(list(costs)) for costs in zip(*rounds))
    name = f"heap_dump, {shape}:"
    peer = "the last release"
    yield Row(f"{name} whole dump", ours.whole_s, peer, theirs.whole_s, at_most=1 / 1.7)
    yield Row(f"{name} until on the disk", ours.stored_s, peer, theirs.stored_s)
    yield Row(f"{name} with types", typed.whole_s, "--no-types", ours.whole_s)
    yield Row(f"{name} longest stall", ours.stall_s, peer, theirs.stall_s)
    yield Row(f"{name} walker's memory", walkers[0], peer, walkers[1], 1.05, mebibytes)


def run() -> Iterator[Row]:
    for shape in ("list", "random", "leaked"):
        yield from compare(shape)
    yield from beside_earlier("random")
