"""Runs the named benchmarks, or all, and prints one table. Fails if a target is missed."""

import contextlib
import importlib
import os
import sys
import tempfile
from pathlib import Path

from support.measure import BUILD, Failure, Row

HEADINGS = ["Benchmark", "hpcmd", "Against", "", "Ratio", "Target", ""]
ALIGNMENTS = "<><>>><"


def ratio_text(row: Row, ratio: float) -> str:
    if row.as_percent:
        return f"{ratio * 100:.3g}%"
    return f"1/{1 / ratio:.0f}" if 0 < ratio < 0.1 else f"{ratio:.3g}x"


def cells(row: Row) -> list[str]:
    figures = [row.what, row.unit(row.ours), row.peer, row.unit(row.theirs)]
    figures.append(ratio_text(row, row.ratio))
    if row.at_most is None:
        return [*figures, "", ""]
    return [*figures, f"<= {ratio_text(row, row.at_most)}", "MISSED" if row.missed else "met"]


def print_table(rows: list[Row]) -> None:
    lines = [HEADINGS, *map(cells, rows)]
    widths = [max(map(len, column)) for column in zip(*lines)]
    for line in lines:
        padded = (f"{cell:{side}{width}}" for cell, side, width in zip(line, ALIGNMENTS, widths))
        print("  ".join(padded).rstrip())


def main(names: list[str]) -> int:
    known = sorted(path.stem for path in Path(__file__).parent.parent.glob("*.py"))
    if unknown := [name for name in names if name not in known]:
        print(f"no benchmark '{unknown[0]}'; there are: {' '.join(known)}", file=sys.stderr)
        return 2
    load = os.getloadavg()[0]
    rows: list[Row] = []
    failed = False
    for name in names or known:
        print(f"  BENCH   {name}", flush=True)
        benchmark = importlib.import_module(name)
        with tempfile.TemporaryDirectory(dir=BUILD) as folder, contextlib.chdir(folder):
            try:
                rows.extend(benchmark.run())
            except (Failure, OSError) as failure:
                print(f"{name} failed: {failure}", file=sys.stderr)
                failed = True
    print(f"\n{len(os.sched_getaffinity(0))} cores; load average before the run {load:.2f}\n")
    print_table(rows)
    return 1 if failed or any(row.missed for row in rows) else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
