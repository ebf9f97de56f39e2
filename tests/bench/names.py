"""What types add to holders: on many blocks, and on a program with much debug information.

That program is Debian's ceph-mon, as the only monitor of a cluster on loopback. It and
libceph-common have over 500 MiB of DWARF in compressed, separate files. Figures are medians, and
the memory is the CLI's peak resident size.
"""

import json
import os
import socket
import subprocess
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from analysis import BLOCKS, ROUNDS, Run, measure, start_heap
from support.measure import HPCMD, Failure, Row, Word, mebibytes, timed

CEPH = Path(os.environ["CEPH_DIR"])
CEPH_LEAST_BLOCKS = 5_000
CEPH_SETTINGS = """
[global]
fsid = {fsid}
mon_host = [v2:127.0.0.1:{port}]
public_addr = v2:127.0.0.1:{port}
ms_bind_msgr1 = false
auth_cluster_required = none
auth_service_required = none
auth_client_required = none
osd_erasure_code_plugins =
mon_data = {folder}/data
mon_data_avail_crit = 0
run_dir = {folder}
admin_socket =
crash_dir = {folder}
log_file = {folder}/log
mon_cluster_log_file = {folder}/cluster.log
"""


def take_turns(blocks: int, *command: Word) -> tuple[list[Run], list[Run]]:
    typed, untyped = [], []
    for _ in range(ROUNDS):
        typed.append(measure(blocks, HPCMD, *command))
        untyped.append(measure(blocks, HPCMD, *command, "--no-types"))
    return typed, untyped


def count_nodes(run: Run) -> int:
    types = (each for owner in run.result.get("owners", []) for each in owner["types"])
    return sum(each["blocks"] for each in types if each["name"] == "struct node")


def on_many_blocks(shape: str) -> Row:
    with start_heap(shape, BLOCKS) as host:
        typed, untyped = take_turns(BLOCKS, host.pid, "holders")
    counts = count_nodes(typed[0]), count_nodes(untyped[0])
    if counts != (BLOCKS, 0):
        raise Failure(f"with and without types, {counts} of {BLOCKS} blocks are a struct node")
    ours, theirs = (median(run.seconds for run in side) for side in (typed, untyped))
    return Row(f"holders with types, {shape}", ours, "--no-types", theirs, at_most=1.5)


@contextmanager
def start_monitor() -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    settings = CEPH_SETTINGS.format(fsid=uuid.uuid4(), port=port, folder=Path.cwd())
    Path("ceph.conf").write_text(settings)
    libraries = {str(path.parent) for path in CEPH.glob("**/lib*.so.*")}
    command = ["env", "-i", f"LD_LIBRARY_PATH={':'.join(libraries)}", f"{CEPH}/usr/bin/ceph-mon"]
    command += ["--conf", "ceph.conf", "--id", "a"]
    timed(*command, "--mkfs")
    log = Path("log")
    with log.open("a") as output, subprocess.Popen(
        [*command, "-f"], stdin=subprocess.DEVNULL, stdout=output, stderr=output
    ) as monitor:
        try:
            deadline = time.monotonic() + 120
            while "is new leader" not in log.read_text():
                if monitor.poll() is not None or time.monotonic() > deadline:
                    raise Failure(f"ceph-mon did not start: {log.read_text()[-2000:]}")
                time.sleep(0.1)
            yield monitor.pid
        finally:
            monitor.kill()


def names_members(run: Run) -> bool:
    """Without debug information, a step below a global is an offset or an index."""
    tops = (owner for owner in run.result.get("owners", []) if owner["kind"] == "global")
    return any(step["name"].isidentifier() for top in tops for step in top.get("owners", []))


def on_ceph() -> Iterator[Row]:
    with start_monitor() as pid:
        typed, untyped = take_turns(CEPH_LEAST_BLOCKS, pid, "holders", "--sysroot", CEPH)
    lacking = [each["module"] for each in typed[0].result.get("missing_debug_info", [])]
    if any("ceph" in Path(module).name for module in lacking):
        raise Failure(f"holders found no debug information for {lacking}")
    if not names_members(typed[0]) or names_members(untyped[0]):
        raise Failure(f"types do not name ceph-mon's members: {json.dumps(typed[0].result)[:2000]}")
    yield Row("holders on ceph-mon: time", median(run.seconds for run in typed), "budget", 10, 1)
    peak_bytes = median(run.peak_bytes for run in typed)
    yield Row("holders on ceph-mon: memory", peak_bytes, "budget", 500 * 2**20, 1, mebibytes)


def run() -> Iterator[Row]:
    for shape in ("list", "random"):
        yield on_many_blocks(shape)
    yield from on_ceph()
