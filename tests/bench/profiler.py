"""What the heap profiler costs, beside heaptrack, jemalloc's prof and gperftools.

The loop's figures are thread CPU time over many short turns: the least on one thread, and the median
on two, where the least would be a turn in which they did not overlap. Real programs differ by less
than a clock can tell, so theirs are user-space instructions of the whole run, the profiler's start
included, as counted by valgrind's cachegrind.
"""

import json
import re
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from support.measure import BUILD, HPCMD, PROGRAMS, Failure, Host, Row, started, timed

LIBRARIES = Path("/usr/lib/x86_64-linux-gnu")
AGENT = f"LD_PRELOAD={BUILD}/libhpcmd.so"
JEMALLOC = f"LD_PRELOAD={LIBRARIES}/libjemalloc.so.2"
TCMALLOC = f"LD_PRELOAD={LIBRARIES}/libtcmalloc.so.4"
TURNS = 120
MANY, FEW = 200_000, 4_000

# Each side's environment, and the pairs in one of its turns.
SIDES = {
    "glibc": ([], MANY),
    "idle": ([AGENT], MANY),
    "sampling": ([AGENT, "HPCMD_OPTIONS=profile"], MANY),
    "everything": ([AGENT, "HPCMD_OPTIONS=profile=0"], FEW),
    "heaptrack": (
        ["LD_PRELOAD=/usr/lib/heaptrack/libheaptrack_preload.so", "DUMP_HEAPTRACK_OUTPUT=trace"],
        FEW,
    ),
    "gperftools": ([TCMALLOC, "HEAPPROFILE=gperf", "HEAP_PROFILE_ALLOCATION_INTERVAL=0"], FEW // 20),
    "jemalloc prof": ([JEMALLOC, "MALLOC_CONF=prof:true,abort_conf:true"], MANY),
    "over jemalloc": ([f"{JEMALLOC}:{BUILD}/libhpcmd.so", "HPCMD_OPTIONS=profile"], MANY),
}

SQL = """
create table t as with recursive n(i) as (select 1 union all select i + 1 from n limit 50000)
    select i, i * 7919 % 1000 g, printf('%.*c', i % 100, 'x') || i s from n;
create index by_text on t(s);
select count(*) from (select g, group_concat(upper(s)) from t group by g);
"""
PYTHON = """
import ast, inspect, json, argparse
for _ in range(3):
    tree = ast.parse(inspect.getsource(argparse))
    compile(tree, "argparse", "exec")
    json.loads(json.dumps([ast.unparse(node).split() for node in tree.body]))
"""


def nanoseconds(value: float) -> str:
    return f"{value:.1f} ns"


def instructions(value: float) -> str:
    return f"{value / 1e6:.1f} M instr"


def check_recorded(host: Host, side: str) -> None:
    dump = json.loads(timed(HPCMD, host.pid, "profile_dump", "--json")[1])
    expected = 3 * TURNS * SIDES[side][1]
    if abs(dump["allocated_blocks"] / expected - 1) > 0.1 or dump["cut_stack_bytes"] > 0:
        raise Failure(f"{side} saw {dump['allocated_blocks']} of {expected} blocks, or cut stacks")


def time_loops() -> dict[tuple[str, int], float]:
    costs: dict[tuple[str, int], list[float]] = {}
    with ExitStack() as stack:
        hosts = {
            side: stack.enter_context(started("env", *settings, PROGRAMS / "malloc_loop"))
            for side, (settings, _) in SIDES.items()
        }
        for threads in [1, 2] * TURNS:
            for side, host in hosts.items():
                cost = float(host.ask(f"{threads} {SIDES[side][1]}"))
                costs.setdefault((side, threads), []).append(cost)
        for side in "sampling", "everything", "over jemalloc":
            check_recorded(hosts[side], side)
    if Path("trace").stat().st_size < TURNS * FEW:
        raise Failure("heaptrack recorded too little")
    return {key: min(turns) if key[1] == 1 else median(turns) for key, turns in costs.items()}


def loop_rows() -> Iterator[Row]:
    cost = time_loops()
    comparisons = [
        ("idle", "glibc", 1.03),  # the same instructions run; the rest is the clock's noise
        ("sampling", "glibc", 1.12),
        ("over jemalloc", "jemalloc prof", None),
        ("everything", "heaptrack", 1 / 1.5),
        ("everything", "gperftools", None),
    ]
    for threads, label in (1, "1 thread"), (2, "2 threads"):
        for ours, peer, at_most in comparisons:
            what = f"malloc+free, {label}, {ours}"
            yield Row(what, cost[ours, threads], peer, cost[peer, threads], at_most, nanoseconds)


def counted(name: str, options: str) -> list[str]:
    """The words to put before a command, to count it into the file `name`."""
    settings = [AGENT, f"HPCMD_OPTIONS={options}", "PYTHONMALLOC=malloc", "PYTHONHASHSEED=0"]
    counter = ["--tool=cachegrind", "--cache-sim=no", f"--cachegrind-out-file={name}"]
    return ["env", *settings, "valgrind.bin", f"--log-file={name}.log", *counter]


def run_sqlite(prefix: list[str], name: str) -> None:
    timed(*prefix, "sqlite3", ":memory:", SQL)


def run_python(prefix: list[str], name: str) -> None:
    timed(*prefix, "/usr/bin/python3", "-c", PYTHON)


def is_listening(path: str) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(path) == 0


def run_redis(prefix: list[str], name: str) -> None:
    path = f"{name}.socket"
    command = [*prefix, "redis-server", "--port", "0", "--unixsocket", path, "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None and not is_listening(path):
                time.sleep(0.05)
            load = "-c 1 -P 16 -n 24000 -r 10000 -t set,get,lpush,hset,zadd".split()
            timed("redis-benchmark", "-s", path, *load)
            server.terminate()
            server.wait(30)
        finally:
            server.kill()


def count(work: Callable[[list[str], str], None], options: str) -> int:
    name = f"{work.__name__}-{options}"
    work(counted(name, options), name)
    report = Path(name).read_text()
    total = re.search(r"^summary: (\d+)", report, re.MULTILINE)
    if total is None or ("fn=unwinder_capture" in report) != (options == "profile"):
        raise Failure(f"{name} was not counted, or not profiled as asked")
    return int(total[1])


def run() -> Iterator[Row]:
    yield from loop_rows()
    programs = {"sqlite3": run_sqlite, "python3 on malloc": run_python, "redis": run_redis}
    with ThreadPoolExecutor(2) as pool:
        for name, work in programs.items():
            ours, idle = pool.map(count, [work, work], ["profile", ""])
            what = f"{name}, added by sampling"
            yield Row(what, ours - idle, "not profiled", idle, 0.02, instructions, as_percent=True)
