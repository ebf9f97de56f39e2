"""Makes and drops code, classes and threads, collects garbage, and checks its own results.

It answers each line with how many rounds and collections it has done, and ends at a wrong result.
"""

import asyncio
import gc
import itertools
import json
import os
import sys
import threading
import zlib

DATA = json.dumps([{"id": i, "name": "x" * (i % 700)} for i in range(300)]).encode()
numbers = itertools.count()
rounds = 0


def check(condition):
    if not condition:
        os._exit(3)


def compress():
    check(zlib.decompress(zlib.compress(DATA)) == DATA)


def make_code():
    """The function "madeN" is in "madeN.py", and allocates on line N % 50 + 1."""
    n = next(numbers)
    source = "\n" * (n % 50) + f"def made{n}(self): return len(bytearray(100000)) + {n}"
    space = {}
    exec(compile(source, f"made{n}.py", "exec"), space)
    check(type("Made", (), {"run": space[f"made{n}"]})().run() == 100000 + n)


def recurse(depth):
    return sum(map(recurse, [depth - 1])) if depth % 7 == 0 else depth < 0 and len(bytes(9000)) or recurse(depth - 1)


async def parse():
    await asyncio.sleep(0)
    check(len(json.loads(DATA)) == 300)


async def gather():
    await asyncio.gather(parse(), parse())


def work():
    global rounds
    while True:
        helper = threading.Thread(target=compress)
        helper.start()
        for _ in range(20):
            make_code()
        check(recurse(rounds % 200) == 9000)
        asyncio.run(gather())
        helper.join()
        gc.collect(rounds % 3)
        rounds += 1


threading.excepthook = lambda failure: check(False)
for _ in range(3):
    threading.Thread(target=work, daemon=True).start()
print("ready", flush=True)
for line in sys.stdin:
    print(rounds, gc.get_stats()[2]["collections"], flush=True)
