"""Starts each program in the current folder, and fills it through its own interface.

How much went in comes from the program's statistics or, where it has none, from the kernel.
"""

import fcntl
import getpass
import re
import select
import socket
import subprocess
import termios
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PATIENCE_SECONDS = 120


class Failure(Exception):
    """A program could not be filled or examined."""


@dataclass(frozen=True)
class Part:
    what: str
    path: str  # a regular expression that the path of its owners must contain
    bytes: int


@dataclass(frozen=True)
class Filled:
    pid: int
    finding: str  # the same for the path of one of diagnose's findings
    parts: list[Part]


def start(stack: ExitStack, *command: str | Path, **streams: Any) -> subprocess.Popen[bytes]:
    """The program runs until the stack closes. What it prints goes to the file "log"."""
    log = stack.enter_context(open("log", "ab"))
    streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log} | streams
    process = stack.enter_context(subprocess.Popen(command, env={}, **streams))
    stack.callback(process.terminate)
    return process


def wait_for(process: subprocess.Popen[bytes], condition: Callable[[], Any]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if process.poll() is not None or time.monotonic() > deadline:
            raise Failure(f"the program ended or hangs: {Path('log').read_text()[-2000:]}")
        time.sleep(0.02)


def connect(stack: ExitStack, process: subprocess.Popen[bytes]) -> socket.socket:
    client = stack.enter_context(socket.socket(socket.AF_UNIX))
    client.settimeout(PATIENCE_SECONDS)
    wait_for(process, lambda: client.connect_ex("socket") == 0)
    return client


def exchange(client: socket.socket, request: str, end: str) -> str:
    client.sendall(request.encode())
    reply = ""
    while not reply.endswith(end):
        if not (piece := client.recv(65536)):
            raise Failure(f"the program hung up after: {reply[-2000:]}")
        reply += piece.decode()
    return reply


def figure(pattern: str, text: str) -> int:
    if (match := re.search(pattern + r"\s*(\d+)", text)) is None:
        raise Failure(f"no '{pattern}' in: {text[:2000]}")
    return int(match[1])


def data_bytes(pid: int) -> int:
    """Unlike the resident size, this counts a vector's unused capacity, as an owner does."""
    return 1024 * figure("VmData:", Path(f"/proc/{pid}/status").read_text())


def redis_commands(keys: int) -> Iterable[str]:
    """Hashes and sorted sets come in both encodings: one packed block, and a table."""
    for i in range(keys):
        yield f"SET string:{i} {i:0200}"
        yield f"HSET small-hash:{i // 10} field:{i} {i:x<40}"
        yield f"HSET large-hash:{i // 1000} field:{i} {i:x<100}"
        yield f"RPUSH list:{i // 500} {i:x<150}"
        yield f"ZADD small-set:{i // 20} {i} member:{i}"
        yield f"ZADD large-set:{i // 2000} {i} {i:x<80}"


def fill_redis(stack: ExitStack, program: Path) -> Filled:
    # Rehashing in the background would free tables after they were counted.
    options = "--port 0 --unixsocket socket --activerehashing no --save".split()
    process = start(stack, program, *options, "")
    client = connect(stack, process)

    def used_memory() -> int:
        return figure("used_memory:", exchange(client, "INFO memory\r\n", "\r\n\r\n"))

    parts = []
    for number, keys in ((0, 50_000), (3, 20_000)):
        before = used_memory()
        commands = [f"SELECT {number}", *redis_commands(keys)]
        for first in range(0, len(commands), 1000):
            batch = "\r\n".join([*commands[first : first + 1000], "PING", ""])
            if "-" in (reply := exchange(client, batch, "+PONG\r\n")):
                raise Failure(f"redis refused a command: {reply[reply.index('-'):][:200]}")
        path = rf"^server\.db\[{number}\]"
        parts.append(Part(f"database {number}", path, used_memory() - before))
    return Filled(process.pid, r"^server\.db\b", parts)


def fill_memcached(stack: ExitStack, program: Path) -> Filled:
    process = start(stack, program, "-u", getpass.getuser(), "-s", "socket", "-m", "256")
    client = connect(stack, process)
    for size, items in ((100, 60_000), (1000, 40_000), (10_000, 2_000)):
        for i in range(items):
            client.sendall(f"set {size}:{i:06} 0 0 {size} noreply\r\n{i:x<{size}}\r\n".encode())
    slabs = exchange(client, "stats slabs\r\n", "END\r\n")
    pages = {number: int(count) for number, count in re.findall(r"(\d+):total_pages (\d+)", slabs)}
    if len(pages) != 3:
        raise Failure(f"the items are not in three slab classes: {slabs}")
    page_bytes = figure("total_malloced", slabs) // sum(pages.values())
    parts = [
        Part(f"slab class {number}", rf"^slabclass\[{number}\]", count * page_bytes)
        for number, count in pages.items()
    ]
    return Filled(process.pid, r"^slabclass\b", parts)


NGINX_SETTINGS = """
daemon off;
pid pid;
events {{ worker_connections 512; }}
http {{
    access_log off;
    client_body_temp_path bodies;
    client_header_buffer_size 256k;
    client_header_timeout 1d;
    server {{ listen unix:{folder}/socket; }}
}}
"""


def fill_nginx(stack: ExitStack, program: Path) -> Filled:
    """Each client leaves its request unfinished, so the worker keeps it in the buffer that
    ngx_http_wait_request_handler() gave the connection."""
    Path("nginx.conf").write_text(NGINX_SETTINGS.format(folder=Path.cwd()))
    process = start(stack, program, "-p", Path.cwd(), "-c", "nginx.conf", "-e", "stderr")
    request = b"GET / HTTP/1.1\r\nHost: localhost\r\nCookie: ".ljust(255 * 1024, b"x")
    clients = [connect(stack, process) for _ in range(200)]
    for client in clients:
        client.sendall(request)
    for client in clients:
        wait_for(process, lambda: not any(fcntl.ioctl(client, termios.TIOCOUTQ, bytes(4))))
    if select.select(clients, [], [], 0)[0]:
        raise Failure(f"nginx did not wait for the rest of a request: {Path('log').read_text()}")
    worker = int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text())
    path = r"^ngx_cycle->connections\b"
    return Filled(worker, path, [Part("unfinished requests", path, len(clients) * len(request))])


def start_ninja(stack: ExitStack, program: Path, folders: int) -> int:
    """The manifest is in pieces, since the heap would keep the room that one large text took."""
    Path("common.h").touch()
    manifest = "rule cc\n command = cc $flags $in -o $out\n"
    manifest += f"rule wait\n command = : >waiting{folders} && exec /bin/sleep 1d\n"
    manifest += "build job: wait common.h\n"
    for folder in range(folders):
        stem = "component/" * 12 + str(folder)
        edges = (
            f"build out/{stem}/{i}.o: cc {stem}/{i}.c | {stem}/local.h common.h\n"
            f" flags = {f'-I{stem} ' * 6}-DUNIT={i}\n"
            for i in range(100)
        )
        Path(f"{folder}.ninja").write_text("".join(edges))
        manifest += f"include {folder}.ninja\n"
    Path("build.ninja").write_text(manifest)
    process = start(stack, program, "job")
    wait_for(process, Path(f"waiting{folders}").exists)
    return process.pid


def fill_ninja(stack: ExitStack, program: Path) -> Filled:
    with ExitStack() as briefly:
        empty_bytes = data_bytes(start_ninja(briefly, program, 0))
    pid = start_ninja(stack, program, 300)
    path = r"\bninja\.state_\b"
    return Filled(pid, path, [Part("the build graph", path, data_bytes(pid) - empty_bytes)])


def fill_xml_analyze(stack: ExitStack, program: Path) -> Filled:
    """The document never ends. main() has a HashSet of all the namespaces that it has seen, and
    the parser a Vec of BTreeMaps with those of the open elements. Both hold the text that is sent.
    """
    process = start(stack, program, stdin=subprocess.PIPE)
    assert process.stdin is not None
    seen = [f"urn:{i}:".ljust(1000, "x") for i in range(25_000)]
    # A String doubles as it grows, so this length leaves none of it unused.
    bound = ["urn:".ljust(4096, "x")] * 3000
    document = "<root>" + "".join(f'<closed xmlns="{name}"/>' for name in seen)
    document += "<open" + "".join(f' xmlns:p{i}="{name}"' for i, name in enumerate(bound)) + ">"
    # The spaces are more than the pipe and the program's buffer take, so all else has been parsed.
    process.stdin.write(document.encode() + b" " * 100_000)
    process.stdin.flush()
    parts = [
        Part("namespaces seen", r"\bnamespaces\b", sum(map(len, seen))),
        Part("namespaces in scope", r"\biter\.reader\.parser\.nst\b", sum(map(len, bound))),
    ]
    return Filled(process.pid, r"\bnamespaces\b", parts)


PROGRAMS = {
    "redis": fill_redis,
    "memcached": fill_memcached,
    "nginx": fill_nginx,
    "ninja": fill_ninja,
    "xml-analyze": fill_xml_analyze,
}
