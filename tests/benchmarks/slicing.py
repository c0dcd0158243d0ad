"""Do sliced scans agree with a full one on every rule, and how much faster are they?

Usage: python tests/benchmarks/slicing.py [LAB_FOLDER]

Without a folder, it boots a lab of its own. It exits 1 if a rule disagrees or the speed-up is below 6.
"""

import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from harness.config.target import HealthSettings
from harness.core.evidence import Result
from harness.core.names import short_name
from harness.lab import folder
from harness.scap.results import read_results
from harness.target.target import open_target

WANTED_SPEED_UP = 6
TIMED_RULES = 12
CONTENT = "/root/benchmark-ds.xml"


def compare(scanner):
    """The profile's rules, and those whose sliced check differs from the full scan."""
    started = time.monotonic()
    full = read_results(scanner.arf())
    rules = {
        id_: found.result for id_, found in full.rules.items() if found.result is not Result.NOT_SELECTED
    }
    print(f"full scan: {time.monotonic() - started:.0f} s, {dict(Counter(map(str, rules.values())))}")
    seconds, differing = {}, []
    for rule, expected in rules.items():
        started = time.monotonic()
        arf = scanner.arf([rule])
        seconds[rule] = time.monotonic() - started
        sliced = read_results(arf)
        same = (sliced.rules[rule].result, sliced.fix_script(rule)) == (expected, full.fix_script(rule))
        if scanner.fallback or not same:
            differing.append(rule)
            print(f"{rule}: {expected} in full, {sliced.rules[rule].result} sliced; {scanner.fallback}")
    print(f"same result and fix script: {len(rules) - len(differing)} of {len(rules)} rules")
    print(f"sliced check: median {statistics.median(seconds.values()):.2f} s")
    return list(rules), differing


def speed_up(host, scanner, lab, rules):
    """Time both in turn. Only the slice is charged for being sent and for fetching its results."""
    host.connection.shell(f"cat >{CONTENT}", stdin=lab.scan.content.read_bytes())
    stock = ["oscap", "xccdf", "eval", "--profile", lab.scan.profile, "--results-arf", f"{CONTENT}.arf"]
    pairs = []
    for rule in rules[:: len(rules) // TIMED_RULES][:TIMED_RULES]:
        whole = host.connection.run([*stock, "--rule", rule, CONTENT], timeout=600, root=True)
        assert whole.code in (0, 2), whole.error_summary
        started = time.monotonic()
        scanner.arf([rule])
        pairs.append((whole.seconds, time.monotonic() - started))
        print(f"  {pairs[-1][0]:5.2f} s {pairs[-1][1]:5.2f} s  {short_name(rule)}")
    host.connection.shell(f"rm {CONTENT} {CONTENT}.arf")
    slow, fast = map(statistics.median, zip(*pairs, strict=True))
    print(f"medians: {slow:.2f} s with --rule, {fast:.2f} s sliced, {slow / fast:.1f} times as fast")
    return slow / fast


def measure(place):
    lab = folder.up(place, print)
    with open_target(lab.target, HealthSettings(), lab.scan) as opened:
        host, scanner = opened.host, opened.scanner
        rules, differing = compare(scanner)
        return int(speed_up(host, scanner, lab, rules) < WANTED_SPEED_UP or bool(differing))


def main():
    if len(sys.argv) > 1:
        return measure(Path(sys.argv[1]))
    with tempfile.TemporaryDirectory() as scratch:
        place = Path(scratch, "lab")
        try:
            return measure(place)
        finally:
            folder.down(place)


if __name__ == "__main__":
    sys.exit(main())
