"""Keeps objects for each line, and answers with the size of the interpreter's arenas."""
import os
import re
import sys
import tempfile

KEPT = []
print("ready", flush=True)
for line in sys.stdin:
    KEPT.extend([str(i) * 40 for i in range(10, 10000)] for _ in range(50))
    with tempfile.TemporaryFile("w+") as report:
        os.dup2(report.fileno(), 2)
        sys._debugmallocstats()
        report.seek(0)
        size = re.search(r"bytes/arena\s+=\s+([\d,]+)", report.read())[1]
    print(size.replace(",", ""), flush=True)
