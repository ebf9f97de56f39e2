"""Does a turn of work for each line, 30 frames deep, and answers with its CPU time in seconds."""

import ast
import inspect
import json
import sys
import textwrap
import time

SOURCE = inspect.getsource(textwrap)


def work0():
    tree = ast.parse(SOURCE)
    compile(tree, "textwrap", "exec")
    return json.loads(json.dumps([ast.unparse(node).split() for node in tree.body]))


for depth in range(1, 31):
    exec(f"def work{depth}(): return work{depth - 1}()")
print("ready", flush=True)
for line in sys.stdin:
    start = time.thread_time()
    work30()
    print(time.thread_time() - start, flush=True)
