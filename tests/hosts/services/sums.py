"""Answers each connection to ./socket with a sum that a pool of processes works out."""

import multiprocessing
import socket


def add_up(start: int) -> int:
    return sum(map(int, " ".join(map(str, range(start, start + 10000))).split()))


with multiprocessing.get_context("fork").Pool(2) as pool, socket.socket(socket.AF_UNIX) as server:
    server.bind("socket")
    server.listen()
    while True:
        with server.accept()[0] as client:
            client.sendall(b"%d\n" % sum(pool.map(add_up, range(0, 100000, 10000))))
