"""Time by the clock, and memory, of `harness evaluate` beside `oscap-report -f JSON`, and of a large file.

make bench [ARGS="ARF [RULE]"]
"""

import copy
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.corpus import CORPUS

BIN = Path(sys.executable).parent
ROUNDS = 11
LARGE_SIZE = 150_000_000
FIX = "echo 'PermitRootLogin no' > /etc/ssh/sshd_config.d/10-hardening.conf\n"


def measure(command, folder):
    """Seconds and peak megabytes. GNU time forks from a small process, so ours does not count."""
    began = time.monotonic()
    done = subprocess.run(
        ["time", "-f", "%M", *command], cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    seconds = time.monotonic() - began
    if done.returncode not in (0, 1, 3):
        raise SystemExit(done.stderr.decode())
    return seconds, float(done.stderr.split()[-1]) / 1000


def enlarged(arf, times):
    """The same scan of content that has `times` as many rules, definitions, tests and items."""
    from lxml import etree

    root = etree.fromstring(arf)
    holders = ("Group", "TestResult", "definitions", "tests", "objects", "states", "variables", "system_data")
    holders += ("collected_objects", "questionnaires", "test_actions", "questions")
    for holder in list(root.iter(*(f"{{*}}{name}" for name in holders))):
        originals = [
            child for child in holder if etree.QName(child).localname not in ("Group", "title", "target")
        ]
        for number in range(1, times):
            for child in map(copy.deepcopy, originals):
                for name in {"id", "idref", "definition_id", "test_id"} & set(child.attrib):
                    child.set(name, f"{child.get(name)}0000{number}")
                holder.append(child)
    return etree.tostring(root)


def main(source=CORPUS / "vm" / "before.xml.xz", rule="sshd_disable_root_login"):
    from harness.readers.source import read_bytes

    if not Path(source).exists():
        raise SystemExit('Name an ARF and a rule that fails in it: make bench ARGS="arf.xml RULE"')
    arf = read_bytes(source, limit=1 << 30, code="results_unreadable")
    times = min(10, round(LARGE_SIZE / len(arf)))  # Ten times a large scan is past the limit on elements.
    with tempfile.TemporaryDirectory() as folder:
        files = {"arf.xml": arf, "large.xml": enlarged(arf, times), "fix.sh": FIX.encode()}
        for name, data in files.items():
            Path(folder, name).write_bytes(data)
        evaluate = [
            BIN / "harness",
            "evaluate",
            "--json",
            "--health",
            "ok",
            "--rule",
            rule,
            "--fix",
            "fix.sh",
        ]
        commands = {
            "oscap-report -f JSON": lambda _: ["oscap-report", "-f", "JSON", "arf.xml"],
            "evaluate": lambda _: [*evaluate, "--results", "arf.xml"],
            "evaluate, new history": lambda round_: [
                *evaluate,
                "--results",
                "arf.xml",
                "--db",
                f"{round_}.db",
            ],
            "evaluate, large file": lambda _: [*evaluate, "--results", "large.xml", "--db", "large.db"],
        }
        # Turn about, so that a busy moment falls on all of them. The first round warms the caches.
        rounds = [
            [measure(command(round_), folder) for command in commands.values()]
            for round_ in range(ROUNDS + 1)
        ]
    medians = [
        [statistics.median(part) for part in zip(*runs, strict=True)]
        for runs in zip(*rounds[1:], strict=True)
    ]
    print(f"Median time of {ROUNDS} runs on {os.cpu_count()} cores; the file has {len(arf) / 1e6:.1f} MB.")
    for name, (seconds, megabytes) in zip(commands, medians, strict=True):
        print(f"{name:<24}{seconds:6.2f} s{megabytes:7.0f} MB")
    (their_time, their_memory), (our_time, our_memory), _, (large_time, _) = medians
    growth = len(files["large.xml"]) / len(arf)
    print(
        f"{their_time / our_time:.2f} times as fast (goal 3), "
        f"in {our_memory / their_memory:.0%} of the memory (goal 60%)."
    )
    print(f"A file {growth:.1f} times the size takes {large_time / our_time:.1f} times as long.")


if __name__ == "__main__":
    main(*sys.argv[1:])
