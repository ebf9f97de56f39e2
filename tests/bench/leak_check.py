"""hpcmd run --leak-check beside valgrind, and recording every allocation beside heaptrack.

Real work is the CPU time of the whole job, with hpcmd's own and its snapshots'. The loop's figure is
the least thread CPU time of many short turns. heaptrack writes its raw trace to a file, so the
processes in which its command interprets and compresses that trace are not counted against it.
"""

import json
import resource
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from profiler import AGENT, PYTHON, SQL, nanoseconds
from support.measure import HPCMD, PROGRAMS, Failure, Row, started, timed

TURNS = 100
PAIRS = 16_000
PERL = 'my %h; $h{$_ * 7919 % 100003} .= "x$_" for 1 .. 600000; print length join ",", sort keys %h'
WORK = {
    "sqlite3": ["sqlite3", ":memory:", SQL.replace("50000", "100000")],
    "python3": ["/usr/bin/python3", "-c", PYTHON.replace("range(3)", "range(6)")],
    "perl": ["perl", "-e", PERL],
}


def cpu_seconds(*command: str | Path) -> tuple[float, subprocess.CompletedProcess[str]]:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, done


def work_rows() -> Iterator[Row]:
    for name, command in WORK.items():
        plain, expected = cpu_seconds(*command)
        ours, checked = cpu_seconds(HPCMD, "run", "--leak-check", "--json", "--", *command)
        theirs, ground = cpu_seconds("valgrind", "--leak-check=full", *command)
        report = json.loads(checked.stderr)
        if report["checked_processes"] != 1 or "HEAP SUMMARY" not in ground.stderr:
            raise Failure(f"{name} was not checked")
        if expected.returncode != 0 or not checked.stdout == ground.stdout == expected.stdout:
            raise Failure(f"{name} did not do the same work each time")
        yield Row(f"run --leak-check, {name}", ours, "valgrind", theirs, 1 / 10)
        yield Row(f"run --leak-check, {name}", ours, "unchecked", plain)


def churn_row(order: str, at_most: float | None) -> Row:
    sides = {
        "ours": [AGENT, "HPCMD_OPTIONS=profile=0"],
        "heaptrack": [
            "LD_PRELOAD=/usr/lib/heaptrack/libheaptrack_preload.so",
            "DUMP_HEAPTRACK_OUTPUT=trace",
        ],
    }
    costs: dict[str, list[float]] = {side: [] for side in sides}
    program = [PROGRAMS / "live_churn", *(["random"] if order == "at random" else [])]
    with ExitStack() as stack:
        hosts = {
            side: stack.enter_context(started("env", *settings, *program))
            for side, settings in sides.items()
        }
        for _ in range(TURNS):
            for side, host in hosts.items():
                costs[side].append(float(host.ask(str(PAIRS))))
        dump = json.loads(timed(HPCMD, hosts["ours"].pid, "profile_dump", "--json")[1])
    depths = {len(site["frames"]) for site in dump["sites"] if site["allocated_blocks"] > PAIRS}
    if dump["allocated_blocks"] < TURNS * PAIRS or dump["live_blocks"] < 7990 or depths != {12}:
        raise Failure(f"we recorded {dump['allocated_blocks']} blocks, at the depths {depths}")
    if Path("trace").stat().st_size < TURNS * PAIRS:
        raise Failure("heaptrack recorded too little")
    what = f"everything, 12 deep among 8,000, {order}"
    ours, theirs = min(costs["ours"]), min(costs["heaptrack"])
    return Row(what, ours, "heaptrack", theirs, at_most, nanoseconds)


def run() -> Iterator[Row]:
    yield churn_row("in turn", 1 / 3)
    yield churn_row("at random", None)
    yield from work_rows()
