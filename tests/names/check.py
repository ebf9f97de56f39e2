"""Fills programs that were not written for hpcmd, and checks that it names the right owners:
in the live process, in a dump of it, and in its core file.
"""

import argparse
import contextlib
import json
import os
import re
import select
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from programs import PROGRAMS, Failure, Filled, Part

DEPTH = 12
LEAST_SHARE = 0.9
# Without an upper bound, an owner could make up for missing blocks with those of others.
MOST_SHARE = 1.1


def mebibytes(value: int) -> str:
    return f"{value / 2**20:.1f} MiB"


def output_of(*command: str | int | Path) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode != 0:
        output = done.stderr + done.stdout
        raise Failure(f"{' '.join(words)} exited with {done.returncode}: {output}")
    return done.stdout


def ask(*command: str | int | Path) -> Any:
    return json.loads(output_of(*command, "--json"))


def topmost(parent: Any, path: str) -> Iterator[Any]:
    for owner in parent.get("owners", []):
        if re.search(path, owner["path"]):
            yield owner
        else:
            yield from topmost(owner, path)


def print_large_owners(parent: Any, least_bytes: int) -> None:
    for owner in parent.get("owners", []):
        if owner["bytes"] >= least_bytes:
            print(f"        {mebibytes(owner['bytes']):>10}  {owner['path']}")
            print_large_owners(owner, least_bytes)


def report(passed: bool, text: str) -> bool:
    print(f"    {'ok' if passed else 'FAILED':6}  {text}")
    return passed


def check_part(source: str, holders: Any, part: Part) -> bool:
    owners = list(topmost(holders, part.path))
    share = sum(owner["bytes"] for owner in owners) / part.bytes
    paths = ", ".join(owner["path"] for owner in owners[:3]) or f"any path like {part.path}"
    return report(
        LEAST_SHARE <= share <= MOST_SHARE,
        f"{source:4}  {part.what}: {share:.1%} of {mebibytes(part.bytes)} under {paths}",
    )


def check_parts(source: str, parts: list[Part], *command: str | int | Path) -> bool:
    holders = ask(*command, "--depth", DEPTH)
    results = [check_part(source, holders, part) for part in parts]
    if not all(results):
        print_large_owners(holders, min(part.bytes for part in parts) // 10)
    return all(results)


def check(hpcmd: Path, filled: Filled) -> bool:
    pid = filled.pid
    output_of("gcore", "-o", "core", pid)
    output_of(hpcmd, pid, "heap_dump", "heap.hprof")
    results = [
        check_parts("live", filled.parts, hpcmd, pid, "holders"),
        check_parts("dump", filled.parts, hpcmd, "analyze", "heap.hprof"),
        check_parts("core", filled.parts, hpcmd, f"core.{pid}", "holders"),
    ]
    findings = ask(hpcmd, pid, "diagnose")["findings"]
    paths = [each["path"] for each in findings if each["kind"] == "holder" and "path" in each]
    named = any(re.search(filled.finding, path) for path in paths)
    return report(named, f"diagnose names {', '.join(paths) or 'no path'}") and all(results)


def hold(filled: Filled) -> None:
    for part in filled.parts:
        print(f"    {part.what}: {part.bytes} bytes ({mebibytes(part.bytes)}) under {part.path}")
    print(f"    Process {filled.pid} runs until it or this script is ended.")
    select.select([os.pidfd_open(filled.pid)], [], [])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hold", action="store_true", help="check nothing; leave it running")
    parser.add_argument("hpcmd", type=Path)
    parser.add_argument("programs", type=Path, nargs="+", help=f"files named {', '.join(PROGRAMS)}")
    arguments = parser.parse_args()
    if unknown := [path for path in arguments.programs if path.name not in PROGRAMS]:
        parser.error(f"cannot fill {unknown[0]}; there are: {' '.join(PROGRAMS)}")
    if arguments.hold and len(arguments.programs) > 1:
        parser.error("--hold takes one program")
    # An exit unwinds the stack, and so ends the program.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    hpcmd = arguments.hpcmd.absolute()
    passed = True
    for program in map(Path.absolute, arguments.programs):
        print(f"  NAMES   {program.name}")
        with contextlib.ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            stack.enter_context(contextlib.chdir(folder))
            try:
                filled = PROGRAMS[program.name](stack, program)
                if arguments.hold:
                    hold(filled)
                else:
                    passed &= check(hpcmd, filled)
            except (Failure, OSError) as failure:
                passed = report(False, str(failure))
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
