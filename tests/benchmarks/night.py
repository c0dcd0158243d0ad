"""A whole run beside `oscap --remediate`, each on a fresh copy of one image.

Neither is taken at its word. A plain scan with the whole content judges both, on a VM after a reboot.
To repeat only the run, delete `run` in the --out folder and give the same flags again.
"""

import json
import re
import shlex
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import click
import msgspec

from harness import config
from harness.core.evidence import Health, Result
from harness.core.names import short_name
from harness.lab import content, folder
from harness.scap.results import read_results
from harness.scap.slicing import DataStream
from harness.target import probes
from harness.target.target import open_target

FOLDER_CONFIG = """
target.root = "image"
scan = {{content = {content}, profile = "{profile}"}}
worker = [{{kind = "vendor"}}, {{kind = "derive"}}]
health.check = [{{command = "sshd -t"}}, {more_checks}]
"""
NGINX_CHECKS = '{command = "nginx -t"}, {unit = "nginx"}'
CONTENT = "/var/tmp/content.xml"
HOURS = 4 * 3600


@contextmanager
def fresh(place, root, choices):
    """Gives the config of a new lab, or of a new copy of the root folder."""
    place.mkdir(parents=True)
    if root:
        subprocess.run(["cp", "-a", root, place / "image"], check=True)
        text = FOLDER_CONFIG.format(
            content=json.dumps(choices["content"]),
            profile=choices["profile"],
            more_checks=NGINX_CHECKS if (root / "etc/nginx").exists() else "",
        )
        (place / "harness.toml").write_text(text)
        yield place / "harness.toml"
        return
    try:
        yield folder.up(place, print, **choices).config
    finally:
        folder.down(place)


@contextmanager
def opened(file):
    settings = config.load(file)
    with open_target(settings.target, settings.health, settings.scan, in_run=True) as target:
        yield settings, target


def plain_scan(target, keep):
    keep.write_bytes(target.scanner.arf())
    return read_results(keep).by_rule


def faults(host, old_load_errors):
    checks = [*host.check_health(None), *probes.load_checks(old_load_errors, host.load_errors(None))]
    return [check.summary for check in Health.of(checks).failures]


def remediate(file):
    """The scan before, the one after, the seconds, and what is broken."""
    with opened(file) as (settings, target):
        host = target.host
        load_errors = host.load_errors(None)
        began = time.monotonic()
        assert not host.boots or host.reboot()
        before = plain_scan(target, file.with_name("before.xml"))
        confirming = time.monotonic() - began
        stream = DataStream(settings.scan.content).whole.content
        oscap = [
            "oscap",
            "xccdf",
            "eval",
            "--remediate",
            "--progress",
            "--profile",
            settings.scan.profile,
            CONTENT,
        ]
        script = f"cat >{CONTENT}; DEBIAN_FRONTEND=noninteractive {shlex.join(oscap)}; rm {CONTENT}"
        began = time.monotonic()
        if host.boots:
            done = host.connection.run(
                ["sh", "-c", script], stdin=stream, timeout=HOURS, root=True, once=True
            )
        else:
            done = host.connection.change(["sh", "-c", script], stdin=stream, timeout=HOURS)
        fixing = time.monotonic() - began
        file.with_name("remediate.log").write_text(done.output)
        if host.boots and not host.reboot():
            own_report = dict(line.split(":") for line in done.text.splitlines() if line.startswith("xccdf_"))
            after = {rule: Result(result) for rule, result in own_report.items()}
            broken = ["no login, so the results are its own, and the reboot and scan are timed beforehand"]
            return before, after, fixing + confirming, broken
        after = plain_scan(target, file.with_name("after.xml"))
        return before, after, time.monotonic() - began, faults(host, load_errors)


def remediate_once(place, root, choices):
    """What `remediate` gives, measured only if the folder lacks it, since it does not depend on our code."""
    record = place / "measured.json"
    if not record.exists():
        with fresh(place, root, choices) as file:
            record.write_bytes(msgspec.json.encode(remediate(file)))
    by_rule = dict[str, Result]
    return msgspec.json.decode(record.read_bytes(), type=tuple[by_rule, by_rule, float, list[str]])


def peak_memory(process):
    """Waits for its end. What wait(2) reports would include the memory of this process."""
    peak = 0
    while process.poll() is None:
        if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
            peak = int(found[1]) >> 10
        time.sleep(0.5)
    return peak


def print_phases(history):
    command = [sys.executable, "-m", "harness", "report", "loop", "--db", history]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    print(next(table for table in report.split("\n\n") if table.startswith("STAGE")))


def run(file):
    with opened(file) as (_, target):
        load_errors = target.host.load_errors(None)
    began = time.monotonic()
    with file.with_name("run.log").open("w") as log:
        command = [
            sys.executable,
            "-m",
            "harness",
            "run",
            "--config",
            file,
            "--db",
            file.with_name("history.db"),
        ]
        with subprocess.Popen(command, stdout=log, stderr=log) as process:
            peak = peak_memory(process)
    seconds = time.monotonic() - began
    assert process.returncode == 0, f"the run failed; see {log.name}"
    print(f"the run's peak memory: {peak} MB")
    print_phases(file.with_name("history.db"))
    with opened(file) as (_, target):
        assert not target.host.boots or target.host.reboot()
        return plain_scan(target, file.with_name("after.xml")), seconds, faults(target.host, load_errors)


def summarise(name, before, after, seconds, broken):
    failing = [rule for rule, result in before.items() if result.failing]
    fixed = {rule for rule in failing if rule in after and after[rule].passing}
    lost = [rule for rule in after if before[rule].passing and after[rule].failing]
    passing = sum(result.passing for result in after.values())
    print(f"{name}: {len(fixed)} of {len(failing)} fixed, {passing} pass, {seconds / 60:.1f} min")
    print(f"  lost: {names(lost)}\n  broken: {'; '.join(broken) or 'nothing'}", flush=True)
    return fixed


def names(rules):
    return " ".join(sorted(map(short_name, rules))) or "none"


@click.command(help=__doc__)
@click.option("--out", type=Path, required=True, help="A folder for the logs, scans and history.")
@click.option("--root", type=Path, help="A root folder with sshd, in place of a lab.")
@click.option("--release")
@click.option("--content", "stream", type=Path)
@click.option("--profile", default=content.DEFAULT_PROFILE)
def main(out, root, release, stream, profile):
    flags = {"release": release, "content": stream and str(stream.resolve()), "profile": profile}
    choices = {name: value for name, value in flags.items() if value}
    before, *remediated = remediate_once(out.resolve() / "remediate", root, choices)
    theirs = summarise("oscap --remediate", before, *remediated)
    with fresh(out.resolve() / "run", root, choices) as file:
        ran = run(file)
    ours = summarise("harness run", before, *ran)
    print(f"the run took {ran[1] / remediated[1]:.2f} times as long")
    print(f"only by --remediate: {names(theirs - ours)}\nonly by the run: {names(ours - theirs)}")


if __name__ == "__main__":
    main()
