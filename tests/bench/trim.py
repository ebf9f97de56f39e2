"""A whole run of `hpcmd PID trim` beside one of jcmd, each on a small idle process.

The figures are medians of the time from starting the command to its exit.
"""

from collections.abc import Iterator
from pathlib import Path
from statistics import median

from support.measure import HOSTS, HPCMD, Failure, Row, started, timed

ROUNDS = 21
IDLE_JAVA = """
class Idle {
    public static void main(String[] arguments) throws Exception {
        System.out.println("ready");
        System.in.read();
    }
}
"""


def time_trim(expected: str, *command: str | int | Path) -> float:
    # jcmd exits with 0 even when the JVM does not know the command.
    elapsed, output = timed(*command)
    if expected not in output:
        raise Failure(f"{command[0]} did not trim: {output}")
    return elapsed


def run() -> Iterator[Row]:
    Path("Idle.java").write_text(IDLE_JAVA)
    timed("javac", "Idle.java")
    ours, theirs = [], []
    with started(HPCMD, "run", "--", HOSTS / "idle") as host, started("java", "Idle") as jvm:
        for _ in range(ROUNDS):
            ours.append(time_trim("Released", HPCMD, host.pid, "trim"))
            theirs.append(time_trim("RSS", "jcmd", jvm.pid, "System.trim_native_heap"))
    yield Row("trim, whole run", median(ours), "jcmd", median(theirs), at_most=1 / 30)
