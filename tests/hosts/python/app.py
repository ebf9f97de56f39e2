"""Answers each line with the value of that expression. The functions below plant things."""
import collections
import gc
import json
import os
import sys
import tempfile
import threading
import tracemalloc
import types
import weakref


class Session:
    def __init__(self, number):
        self.name = "user%d" % number
        self.history = [number + i / 7 for i in range(5)]
        self.avatar = bytes(300 + number % 500)


class Point:
    __slots__ = ("label", "place", "__weakref__")

    def __init__(self, number):
        self.label = "%0200d" % number
        self.place = (number * 1000.0, number * 2000.0)


class Node:
    def __init__(self, after):
        self.after = after
        self.text = "n" * 100 + str(id(self))


class Registry:
    by_name = {}

    class Entry(dict):
        pass


class Rows(list):
    pass


class Word(str):
    pass


class Amount(int):
    pass


class Größe(Exception):
    pass


class Reply:
    def __init__(self):
        self.body = bytes(2000)


Pair = collections.namedtuple("Pair", "left right")
SESSIONS = {}
QUEUE = collections.deque()
WATCHED = weakref.WeakValueDictionary()
SEEN = set()
MIXED = []
settings = types.SimpleNamespace()
config = Node(None)
chain = None


def traced(plant):
    tracemalloc.start()
    plant()
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return size


def plant_sessions(count=5000):
    for number in range(count):
        SESSIONS["secret%d" % number] = Session(number)


def plant_others():
    global chain
    QUEUE.extend(Point(number) for number in range(3000))
    WATCHED.update(enumerate(QUEUE))
    Registry.by_name.update((number, "%0300d" % number) for number in range(2000))
    for _ in range(2000):
        chain = Node(chain)
    settings.größe = {"%0400d" % number for number in range(1000)}
    vars(config)["late"] = [bytearray(500) for _ in range(1500)]
    vars(config).update(json.loads('{"secret_of_a_user": "%s"}' % ("s" * 100000)))
    for number in range(700):
        MIXED.extend([Registry.Entry(a=number), Rows([int, str]), Word(number), Amount(number)])
        MIXED.extend([Größe(), Pair(number, Word), [float, float], bytes(600 + number)])


def hold_in_a_thread():
    def work():
        batch = [bytes(1000) for _ in range(3000)]
        filled.set()
        threading.Event().wait()
        return batch

    filled = threading.Event()
    threading.Thread(target=work, daemon=True).start()
    filled.wait()


def make_cycles(count):
    gc.disable()
    for _ in range(count):
        node = Node(None)
        node.after = collections.deque([node, Reply()])


def forget(count):
    """Each reply passes through things that keep a pointer to it, and no reference."""
    import forgetful

    def make():
        reply = Reply()
        WATCHED[id(reply)] = reply
        SEEN.add(id(reply))
        MIXED.extend([(reply, reply, reply), reply])
        del MIXED[-2:]
        return reply

    for _ in range(count):
        forgetful.call(make)


def thin_out(count, step):
    global survivors
    survivors = [Point(number) for number in range(count)][::step]


def churn():
    def work():
        while True:
            sessions = {str(number): Session(number) for number in range(2000)}
            sessions["self"] = sessions
            rows = json.loads(json.dumps([vars(Node(None)) for _ in range(500)]))
            sorted(collections.deque(Point(number) for number in range(len(rows))), key=id)

    threading.Thread(target=work, daemon=True).start()


def census():
    """Python makes and drops objects of the other classes as it answers."""
    gc.collect()
    counts = collections.Counter(type(each) for each in gc.get_objects())
    names = collections.Counter()
    for kind, count in counts.items():
        if kind.__module__ not in ("builtins", "_io") or kind in (set, types.ModuleType, property):
            names[repr(kind)[8:-2] if type(kind) is type else ""] += count
    return json.dumps({name: count for name, count in names.items() if name.startswith(
        ("app.", "collections.deque", "set", "module", "property", "weakref.KeyedRef", "re."))})


def pooled_bytes():
    with tempfile.TemporaryFile("w+") as report:
        saved = os.dup(2)
        os.dup2(report.fileno(), 2)
        sys._debugmallocstats()
        os.dup2(saved, 2)
        report.seek(0)
        line = next(line for line in report if "bytes in allocated blocks" in line)
    return int(line.split("=")[1].replace(",", ""))


def serve():
    print("ready", flush=True)
    for line in sys.stdin:
        print(eval(line), flush=True)
