"""Import a fleet's scans, and open and filter its page. It reads /proc, and so needs Linux.

The scans are copies of one ARF, each with another host or night, and with some of its failures made passes.
"""

import argparse
import random
import re
import resource
import shutil
import statistics
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from playwright.sync_api import sync_playwright

from harness.readers.source import read_bytes
from harness.scap.xml import SIZE_LIMIT
from tests.command import HARNESS

MB = 1e6
FIXED_ON_A_HOST = 0.6
CHANGED_IN_A_NIGHT = 0.002
PAGE_LOADS = 5
# From an input to the frame after it, in milliseconds.
SET = """async ([id, value]) => {
    const frame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    await frame();
    const began = performance.now();
    const control = document.getElementById(id);
    control.value = id === "target" && value ? control.options[value].value : value;
    control.dispatchEvent(new Event("input", {bubbles: true}));
    await frame();
    return performance.now() - began;
}"""
OPENED = "new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"
STEPS = [
    *(("search", "sshd"[:length]) for length in range(1, 5)),
    ("search", ""),
    ("severity", "high"),
    ("severity", ""),
    ("target", 1),
    ("target", ""),
]


def write_scans(arf, folder, hosts, nights):
    pieces = arf.split(b"<result>fail</result>")
    chance = random.Random(0)
    for host in range(hosts):
        fixed = [chance.random() < FIXED_ON_A_HOST for _ in pieces[1:]]
        for night in range(1, nights + 1):
            scan = [pieces[0]]
            for is_fixed, piece in zip(fixed, pieces[1:], strict=True):
                scan += [b"<result>pass</result>" if is_fixed else b"<result>fail</result>", piece]
            text = re.sub(rb"<target>[^<]*", b"<target>host%03d" % host, b"".join(scan))
            text = re.sub(rb'end-time="[^"]*"', b'end-time="2020-01-%02dT03:00:00"' % night, text)
            (folder / f"host{host:03}-{night}.xml").write_bytes(text)
            fixed = [is_fixed != (chance.random() < CHANGED_IN_A_NIGHT) for is_fixed in fixed]


def memory_of(pid):
    """Of a process and its children, with a page that they share counted once."""
    total = 0
    with suppress(OSError, TypeError):  # It may end at any time.
        total += 1024 * int(re.search(r"Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())[1])
        total += sum(map(memory_of, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))
    return total


def measure(*arguments):
    def processor_time():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    began, used = time.monotonic(), processor_time()
    samples = []
    with subprocess.Popen([*HARNESS, *map(str, arguments)], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            samples.append(memory_of(process.pid))
            time.sleep(0.1)
    assert process.returncode == 0
    seconds = time.monotonic() - began
    quarter = len(samples) // 4 + 1
    peaks = [round(max(samples[start : start + quarter]) / MB) for start in range(0, len(samples), quarter)]
    print(
        f"{arguments[0]} {arguments[1]}: {seconds:.1f} s, {processor_time() - used:.1f} s of processor time"
    )
    print(f"  peak memory in each quarter of that time: {peaks} MB", flush=True)


def visit(browser, file):
    """For opening the page and for each step: the time by the clock, and that of the page's own thread."""
    page = browser.new_context(offline=True).new_page()
    tools = page.context.new_cdp_session(page)
    tools.send("Performance.enable", {"timeDomain": "threadTicks"})

    def worked():
        metrics = tools.send("Performance.getMetrics")["metrics"]
        return 1000 * next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")

    page.goto(file.absolute().as_uri())
    times = [(page.evaluate(OPENED), worked())]
    page.locator("#matrix").scroll_into_view_if_needed()
    for step in STEPS:
        page.wait_for_timeout(300)
        before = worked()
        times.append((page.evaluate(SET, step), worked() - before))
    page.close()
    return times


def measure_page(file):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        visits = [visit(browser, file) for _ in range(PAGE_LOADS)]
    print(f"page: {file.stat().st_size / MB:.1f} MB; medians of {PAGE_LOADS} visits")
    for step, times in zip(["open", *STEPS], zip(*visits, strict=True), strict=True):
        by_clock, of_thread = (statistics.median(each) for each in zip(*times, strict=True))
        print(f"  {step}: {by_clock:.0f} ms, {of_thread:.0f} ms of processor time")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("arf")
    parser.add_argument("--hosts", type=int, default=100)
    parser.add_argument("--nights", type=int, default=2)
    parser.add_argument("--keep", type=Path, help="A new folder in which to leave the history and the page.")
    options = parser.parse_args()
    arf = read_bytes(options.arf, limit=SIZE_LIMIT, code="results_unreadable")
    count = options.hosts * options.nights
    with tempfile.TemporaryDirectory() as scratch:
        scans = Path(scratch, "scans")
        scans.mkdir()
        out = options.keep or Path(scratch, "out")
        out.mkdir()
        write_scans(arf, scans, options.hosts, options.nights)
        print(f"{count} scans of {len(arf) / MB:.1f} MB", flush=True)
        database = out / "history.db"
        measure("import", scans, "--db", database)
        print(f"history: {database.stat().st_size / count / MB:.2f} MB a scan")
        measure("import", scans, "--db", database)
        measure("report", "drift", "--db", database)
        measure("report", "html", "--db", database, "--out", out / "page.html")
        measure_page(out / "page.html")


if __name__ == "__main__":
    main()
