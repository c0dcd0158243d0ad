"""How the commands grow with the history: 10,000 attempts against 100,000, with 100 gaps in each.

python -m tests.benchmarks.history [SMALL [LARGE]]
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from itertools import count, cycle, islice
from pathlib import Path

from msgspec.structs import replace

from harness import evaluate
from harness.core.attempt import AttemptId
from harness.store.database import Database
from tests.command import HARNESS, flags
from tests.samples import NOISY, REJECTED, tried

GAPS = 100
RULES_PER_TARGET = 200
QUICK_ROUNDS = 11
GAP = REJECTED
FIXED = (("plain",), ("drop-in", "plain"), ("drop-in", "quoted", "quoted", "drop-in", "plain"))
SLOW = (("report", "loop"), ("report", "workers"), ("replay",))


def recorded(folder, fixes):
    """One rule's attempts, as the evaluator makes it from real scans."""
    options = {"journal": NOISY, "worker": "agent", "duration": 10, "target": "-".join(fixes)}
    return [evaluate(**tried(name, **options), db=folder / "models.db") for name in fixes]


def copies(folder):
    """Those attempts without end, each time for another rule or target. The gaps come first."""
    gap, *fixed = (recorded(folder, fixes) for fixes in (GAP, *FIXED))
    for index, usual in zip(count(), cycle(fixed)):
        target, rule = divmod(index, RULES_PER_TARGET)
        for attempt in gap if index < GAPS else usual:
            id_ = AttemptId(f"{index}-{attempt.number}", attempt.number)
            yield replace(attempt, target=f"host{target}", rule=f"rule_{rule}", attempt=id_)


def fill(path, attempts):
    with Database(str(path)) as database, database.write() as history:
        for attempt in attempts:
            history.append(attempt)


def measure(db, *arguments):
    """CPU seconds and peak megabytes of the whole process."""
    done = subprocess.run(
        ["time", "-f", "%U %S %M", *HARNESS, *arguments, "--json", "--db", db],
        cwd=db.parent,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    )
    if done.returncode:
        raise SystemExit(done.stderr.decode())
    user, system, kilobytes = map(float, done.stderr.split()[-3:])
    return user + system, kilobytes / 1000


def compare(name, arguments, first, second, *, rounds, goal):
    """Turn about, so that a busy moment falls on both."""
    runs = [[measure(db, *arguments) for db in (first, second)] for _ in range(rounds)]
    (before, _), (after, megabytes) = (
        map(statistics.median, zip(*side, strict=True)) for side in zip(*runs, strict=True)
    )
    print(
        f"{name:<16}{first.stem:>7}: {before:6.2f} s {second.stem:>7}: {after:6.2f} s, {megabytes:4.0f} MB"
        f"  ratio {after / before:5.2f} (goal {goal:g}, {rounds} runs)",
        flush=True,
    )


def main(few=10_000, many=100_000):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        empty, small, large = (folder / f"{size}.db" for size in (0, few, many))
        attempts = copies(folder)
        fill(empty, [])
        fill(small, islice(attempts, few))
        shutil.copy(small, large)
        fill(large, islice(attempts, many - few))
        print(
            f"CPU time on {os.cpu_count()} cores; the large history has {large.stat().st_size / 1e6:.0f} MB."
        )
        compare("report gaps", ("report", "gaps"), small, large, rounds=QUICK_ROUNDS, goal=2)
        judging = ("evaluate", *flags(**tried("plain", target="host0")))
        compare("evaluate", judging, empty, large, rounds=QUICK_ROUNDS, goal=1.1)
        for command in SLOW:
            compare(" ".join(command), command, small, large, rounds=1, goal=many / few)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
