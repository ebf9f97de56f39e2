"""Usage: seeds.py HPCMD HOST CORED_HOST STATIC_HOST FOLDER

Fills FOLDER/TARGET/ with sound inputs for each fuzz target, taken from a real agent and CLI.
"""

import gzip
import json
import random
import re
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

HERE = Path(__file__).resolve().parent


def relay(source: socket.socket, target: socket.socket, record: bytearray) -> None:
    while data := source.recv(65536):
        record += data
        target.sendall(data)
    target.shutdown(socket.SHUT_WR)


def record_exchange(hpcmd: str, work: Path, words: list[str]) -> tuple[bytes, bytes]:
    """Runs a command through a relay, and returns what each side sent after the hello."""
    requests, replies = bytearray(), bytearray()
    (work / "relay.sock").unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(work / "relay.sock"))
        listener.listen()
        listener.settimeout(30)
        with subprocess.Popen([hpcmd, "./relay.sock", *words, "--overwrite"], cwd=work,
                              stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
            # The CLI's first connection only finds out who listens.
            while not requests:
                with listener.accept()[0] as client, socket.socket(socket.AF_UNIX) as agent:
                    agent.connect(str(work / "agent.sock"))
                    upward = threading.Thread(target=relay, args=(client, agent, requests))
                    upward.start()
                    relay(agent, client, replies)
                    upward.join()
    return bytes(requests).partition(b"\n")[2], bytes(replies).partition(b"\n")[2]


def take_core(command: list[str], path: Path) -> bytes:
    """Small stacks keep it small. gcore works whatever the kernel's core_pattern is."""
    with subprocess.Popen(["prlimit", "--stack=131072", *command], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as process:
        assert process.stdout is not None and process.stdout.readline()
        subprocess.run(["gcore", "-o", path, str(process.pid)], check=True, capture_output=True)
    return Path(f"{path}.{process.pid}").rename(path).read_bytes()


def main(hpcmd: str, host: str, cored_host: str, static_host: str, folder: Path) -> None:
    def save(target: str, name: str, data: bytes) -> None:
        (folder / target).mkdir(parents=True, exist_ok=True)
        # Reading libc's symbols would take most of the time, so build ids and paths are spoilt.
        data = re.sub(rb"[0-9a-f]{40}", b"0" * 40, data)
        (folder / target / f"seed-{name}").write_bytes(data.replace(b"-linux-gnu/", b"-linux-not/"))

    commands = (HERE / "reply.commands").read_text().splitlines()
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        with subprocess.Popen([hpcmd, "run", "socket=agent.sock,profile=0,timeline=1s", "--", host],
                              cwd=work, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            assert process.stdout is not None and process.stdout.readline()
            record_exchange(hpcmd, work, ["native_stats", "--baseline"])
            for number, command in enumerate(commands):
                requests, replies = record_exchange(hpcmd, work, command.split())
                save("reply", str(number), bytes([number]) + replies)
                save("request", str(number), requests.partition(b"\n")[0])
                save("options", str(number), command.replace(" ", "\0").encode())
        save("dump", "fresh", (work / "out.hprof").read_bytes())
    for number, stored in enumerate(sorted((HERE.parent / "data/evidence1").iterdir())):
        save("evidence", stored.name, bytes([number]) + stored.read_bytes())
    for stored in sorted((HERE.parent / "data").glob("format*.hprof.gz")):
        save("dump", stored.name, gzip.decompress(stored.read_bytes()))
    capture = (HERE.parent / "data/capture2/heap.capture").read_bytes()
    save("dump", "capture2", capture)
    save("evidence", "capture2", bytes([0]) + capture)
    save("request", "nested", json.dumps({"jsonrpc": "2.0", "id": "a", "params": [[{}]]}).encode())
    save("options", "agent", b"socket=a%p.sock, children,profile=1MiB,log=x,dump_at=90%")
    save("script", "all", "\n".join(["# all", "", 'heap_dump "a b" \\"', *commands]).encode())
    save("google_tcmalloc", "at-rest", bytes(44))
    save("google_tcmalloc", "busy", bytes(45))
    save("heap", "edit", bytes(44))
    save("jemalloc", "edit", bytes(44))
    save("mimalloc", "edit", bytes(44))
    save("python", "edit", bytes(44))
    save("walkers", "tcmalloc", bytes(44))
    save("walkers", "musl", bytes(45))
    for number, words in enumerate([[cored_host], [static_host], [hpcmd, "run", "--", host]]):
        core = take_core(words, folder / f"sample-{number}.core")
        for request in range(8):
            save("core", f"{number}-{request}", bytes([number, request]) + random.Random(request).randbytes(64))
        if words == [static_host]:
            save("core", "gzip", gzip.compress(core))
            save("core", "zstd", subprocess.check_output(["zstd"], input=core))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3], sys.argv[4], Path(sys.argv[5]))
