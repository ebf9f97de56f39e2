"""An application for gunicorn that loads 48 MiB before its workers are forked."""
import ctypes
import os

libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
CATALOG = [bytes([i % 256]) * 1000 for i in range(50000)]


def app(environ, start_response):
    if environ["PATH_INFO"] == "/leak":
        for _ in range(1024):
            ctypes.memset(libc.malloc(4096), 1, 4096)
    start_response("200 OK", [])
    return [b"%d %d\n" % (os.getpid(), len(CATALOG[7]))]
