"""Allocates from many kinds of Python frame, and tells the interpreter's own traceback of each.

Each step is answered with JSON: a list of [bytes, "function file:line;..."], innermost first.
"""

import ctypes
import json
import mmap
import sys
import threading
import time

BYTES_HEADER = sys.getsizeof(b"")
kept = []
truths = []
SESSIONS = {}


def trace(frame):
    text = ""
    while frame is not None:
        name = getattr(frame.f_code, "co_qualname", frame.f_code.co_name)
        text += f"{name} {frame.f_code.co_filename}:{frame.f_lineno};"
        frame = frame.f_back
    return text


def note(size):
    truths.append([size, trace(sys._getframe(1))])


def take(size):
    kept.append((bytes(size - BYTES_HEADER), note(size)))


class Cache:
    def __init__(self, size):
        if size:
            take(size)

    @property
    def größe(self):
        return take(70003)


def generate():
    yield
    yield take(70004)


async def fetch():
    take(70005)


async def serve():
    await fetch()


def calls():
    take(70001)
    for size in [0] * 500 + [70002]:  # by then the call is specialized
        Cache(size)
    Cache(0).größe
    list(generate())
    for _ in serve().__await__():
        pass
    sorted([70006], key=lambda size: [take(each) for each in [size]])
    try:
        raise ValueError
    except ValueError:
        take(70007)
    far = "def 遠い():\n" + "\n" * 700 + " max(0,\n" + "\n" * 300 + " take(70008) or 0)\n"
    exec(compile(far + "list(map(\n" + "\n" * 200 + "lambda _: 遠い(), [0]))", "/é/𝛑 (1).py", "exec"), dict(globals()))


def short_lived():
    """Each code object is gone before the next is made, often at the same address."""
    for i in range(10, 40):
        source = "\n" * i + f"def made{i}(): take({71000 + i})\nmade{i}()\ndel made{i}"
        exec(compile(source, f"made{i}.py", "exec"), {"take": take})


def without_gil():
    libc = ctypes.CDLL(None)

    def work():
        kept.append((libc.malloc(72001), note(72001)))

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


def called_back():
    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    def compare(left, right):
        take(73001)
        return 0

    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, compare)


def deep(depth=300):
    return deep(depth - 1) if depth else take(74001)


def arenas():
    for i in range(300): SESSIONS[i] = [(i, float(each)) for each in range(1000)]; kept.append(0)
    truths.append([0, f"arenas {__file__}:{sys._getframe().f_lineno - 1};"])


def parked():
    """Leaves a thread asleep, with C between two of its frames."""
    def sleep(_):
        time.sleep(3600)

    thread = threading.Thread(target=lambda: sorted([0], key=sleep), daemon=True)
    thread.start()
    wanted = f":{sleep.__code__.co_firstlineno + 1};"
    while wanted not in (text := trace(sys._current_frames()[thread.ident])):
        time.sleep(0.01)
    truths.append([thread.native_id, text])


def lose():
    libc = ctypes.CDLL(None)
    for _ in range(50):
        libc.malloc(75000), note(75000)


def damaged():
    """Allocates while a pointer of the running code object leads nowhere, or to the wrong thing."""
    def victim(word, wrong, size):
        right, word.value = word.value, wrong
        kept.append(bytes(size - BYTES_HEADER))
        word.value = right

    code = victim.__code__
    lines = code.co_linetable if sys.version_info >= (3, 10) else code.co_lnotab
    unmapped = mmap.mmap(-1, 1 << 16)
    unmapped.write(b"\xff" * (1 << 16))
    gone = ctypes.addressof(ctypes.c_char.from_buffer(unmapped))
    words = [ctypes.c_size_t.from_address(id(code) + at) for at in range(16, type(code).__basicsize__, 8)]
    wanted = {id(code.co_filename), id(getattr(code, "co_qualname", code.co_name)), id(lines)}
    words = [word for word in words if word.value in wanted]
    size = 76000
    for wrong in gone, 8, 1 << 63, 2**64 - 8, id(None), "unmap", gone:
        if wrong == "unmap":
            unmapped.close()
            continue
        for word in words:
            size += 1
            victim(word, wrong, size)
            truths.append([size, "nothing"])


def daemons():
    """They go on allocating without the GIL while the interpreter is torn down."""
    import zlib

    def work():
        while True:
            zlib.compress(b"")

    for _ in range(4):
        threading.Thread(target=work, daemon=True).start()


print("ready", flush=True)
for line in sys.stdin:
    truths.clear()
    globals()[line.strip()]()
    print(json.dumps(truths), flush=True)
