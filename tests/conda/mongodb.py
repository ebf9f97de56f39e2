"""Usage: mongodb.py MONGOD [OPTION...]. Starts a server on loopback, fills it, and talks as a host.

pid    the server's
bytes  what its allocator counts as in use
load   threads insert, change, read and delete from now on
steps  how many rounds they have made, or 0 if one has failed
"""

import os
import socket
import subprocess
import sys
import threading

import pymongo

steps = 0


def work(collection):
    global steps
    while True:
        collection.insert_many([{"i": i, "text": "y" * (i * 37 % 9000)} for i in range(200)])
        collection.update_many({"i": {"$lt": 50}}, {"$set": {"more": "z" * 300}})
        list(collection.aggregate([{"$sort": {"text": 1}}, {"$limit": 20}]))
        collection.delete_many({})
        steps += 1


def serve(server, client):
    client.test.data.insert_many({"i": i, "text": "x" * (100 + i % 1500)} for i in range(100_000))
    client.admin.command("fsync")
    threads = []
    print("ready", flush=True)
    for line in sys.stdin:
        answer = server.pid
        if line == "bytes\n":
            status = client.admin.command("serverStatus")
            answer = status["tcmalloc"]["generic"]["current_allocated_bytes"]
        elif line == "load\n":
            for number in range(3):
                collection = client.test[f"load{number}"]
                threads.append(threading.Thread(target=work, args=(collection,), daemon=True))
                threads[-1].start()
        elif line == "steps\n":
            answer = steps if all(thread.is_alive() for thread in threads) else 0
        print(answer, flush=True)


def main():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    words = ["--dbpath", ".", "--bind_ip", "127.0.0.1", "--port", str(port), "--nounixsocket"]
    server = subprocess.Popen(
        [*sys.argv[1:], *words], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL
    )
    try:
        serve(server, pymongo.MongoClient("127.0.0.1", port))
        has_survived = server.poll() is None
    finally:
        threading.excepthook = lambda _: None
        server.kill()
        server.wait()
    os._exit(0 if has_survived else 1)


main()
