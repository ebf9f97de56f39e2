"""Each allocator's walker beside glibc's, on 10 million blocks.

The command is heap_histogram without types, which lists the blocks and does little else. Times are
medians: from start to exit, and of the CPU that the host, its snapshot and the CLI used. musl's
heap is in a static program, so it and its peer are read from outside. Google's tcmalloc is that of
mongod, and is measured if make test-mongodb has fetched one, or MONGODB names its folder.
"""

import json
import os
import resource
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from support.measure import BUILD, HPCMD, Failure, Host, Row, Word, started, timed

BLOCKS = 10_000_000
ROUNDS = 5
ROOT = Path(__file__).resolve().parent.parent.parent
MONGOD = Path(os.environ.get("MONGODB", BUILD / "conda" / "mongodb")) / "bin" / "mongod"
LIBRARIES = {
    "jemalloc": "libjemalloc.so.2",
    "tcmalloc": "libtcmalloc_minimal.so.4",
    "mimalloc": "libmimalloc.so.2",
}


def build(compiler: str, *flags: Word) -> None:
    source = ROOT / "tests/hosts/walked_heap.c"
    timed(compiler, "-O1", "-D_GNU_SOURCE", f"-I{ROOT}", source, "-pthread", *flags)


def cpu_seconds(host: Host) -> float:
    fields = Path(f"/proc/{host.pid}/stat").read_text().rpartition(")")[2].split()
    ours = resource.getrusage(resource.RUSAGE_CHILDREN)
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK") + ours.ru_utime + ours.ru_stime


def walk(host: Host, allocator: str, way: list[str]) -> tuple[float, float]:
    before = cpu_seconds(host)
    elapsed, output = timed(HPCMD, host.pid, "heap_histogram", "--no-types", "--json", *way)
    heap = json.loads(output)["heaps"][0]
    if heap["allocator"] != allocator or not BLOCKS <= heap["blocks"] < BLOCKS * 1.01:
        raise Failure(f"{allocator}'s {BLOCKS} blocks were not listed: {output}")
    time.sleep(0.5)  # a snapshot's time counts once it has ended
    return elapsed, cpu_seconds(host) - before


def fill(stack: ExitStack, *command: Word) -> Host:
    host = stack.enter_context(started(*command))
    host.ask(f"many {BLOCKS}")
    return host


def compare(glibc: Host, allocator: str, way: list[str], *command: Word) -> Iterator[Row]:
    with ExitStack() as stack:
        host = fill(stack, *command)
        rounds = [(*walk(host, allocator, way), *walk(glibc, "glibc", way)) for _ in range(ROUNDS)]
    whole, cpu, peer_whole, peer_cpu = map(median, zip(*rounds))
    name = " ".join(["walk,", allocator, *way])
    yield Row(f"{name}: whole command", whole, "glibc", peer_whole, at_most=2)
    if not way:  # from outside, the work is in a process that nobody here waits for
        yield Row(f"{name}: CPU", cpu, "glibc", peer_cpu, at_most=2)


def run() -> Iterator[Row]:
    build("cc", "-o", "host")
    # A snapshot from outside borrows the code that returns from a signal handler.
    build("musl-gcc", "-static", "-u", "sigaction", "-o", "musl")
    with ExitStack() as stack:
        glibc = fill(stack, "./host")
        yield from compare(glibc, "musl", ["--outside"], "./musl")
        for allocator, library in LIBRARIES.items():
            yield from compare(glibc, allocator, [], "env", f"LD_PRELOAD={library}", "./host")
        if not MONGOD.exists():
            print(f"google-tcmalloc is left out, since there is no {MONGOD}")
            return
        other_main = ROOT / "tests/conda/other_main.c"
        build("cc", "-shared", "-fPIC", "-Dmain=other_main", other_main, "-o", "host.so")
        yield from compare(glibc, "google-tcmalloc", [], "env", "LD_PRELOAD=./host.so", MONGOD)
