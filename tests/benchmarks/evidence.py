"""Peak memory and time of `export evidence`, for fleets of several sizes. The scans are copies of one ARF."""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

from harness.readers.source import read_bytes
from harness.scap.xml import SIZE_LIMIT
from tests.benchmarks.scans import MB, write_scans
from tests.command import HARNESS


def measure(*arguments):
    """CPU seconds, and the peak resident memory in bytes."""
    process = subprocess.Popen([*HARNESS, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("arf")
    parser.add_argument("--hosts", type=int, nargs="+", default=[3, 31])
    options = parser.parse_args()
    arf = read_bytes(options.arf, limit=SIZE_LIMIT, code="results_unreadable")
    for hosts in options.hosts:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "scans").mkdir()
            write_scans(arf, folder / "scans", hosts, 1)
            history = ["--config", os.devnull, "--db", folder / "history.db"]
            measure("import", folder / "scans", *history)
            seconds, peak = measure("export", "evidence", "--out", folder / "out", *history)
            print(
                f"{hosts} hosts of {len(arf) / MB:.0f} MB each: {peak / MB:,.0f} MB, {seconds:.0f} s of CPU"
            )


if __name__ == "__main__":
    main()
