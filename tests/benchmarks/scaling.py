"""A night with ten times the rules on a root folder, and an attempt on a guest with ten times the files."""

import contextlib
import statistics
import tempfile
import time
from pathlib import Path

import click

from harness.config.target import HealthSettings
from harness.lab import folder
from harness.target.target import open_target
from tests import nights, roots
from tests.command import spawn

FEW = 15
ATTEMPTS = 6
MORE_FILES = """
have=$(find / -xdev | wc -l); mkdir /usr/share/more; cd /usr/share/more
for folder in $(seq $((have * 9 / 1000))); do mkdir $folder; (cd $folder; seq 1000 | xargs touch); done
"""


@contextlib.contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as place, contextlib.chdir(place):
        yield Path(place)


def night_on_a_folder(rules):
    with scratch() as place, roots.overlay("bookworm", place / "image") as root:
        nights.content(*(nights.switch(f"rule{number}") for number in range(rules)))
        nights.configure(nights.folder_target(root), workers=["vendor"])
        began = time.monotonic()
        outcomes = nights.outcomes(nights.run())
        assert list(outcomes.values()) == ["fixed"] * rules
        print(f"{rules} rules: {time.monotonic() - began:.0f} s", flush=True)


def attempts_on(lab, name):
    """Each alone. The first, which lists every file, is given apart."""
    with scratch():
        nights.content(*(nights.switch(f"{name}{number}") for number in range(ATTEMPTS)))
        nights.configure(nights.target(lab), "run.group = 1", workers=["vendor"])
        nights.run()
        first, *later = [attempt["duration"] for attempt in spawn("history", "--json").json["attempts"]]
    files = on(lab, "find / -xdev | wc -l").strip()
    print(f"{files} files: first attempt {first:.1f} s, then {statistics.median(later):.1f} s", flush=True)


def on(lab, script):
    with open_target(lab.target, HealthSettings(), lab.scan) as target:
        done = target.host.apply(script, 1800)
    assert done.ok, done.error_summary
    return done.text


@click.command(help=__doc__)
@click.argument("what", nargs=-1, type=click.Choice(["rules", "files"]))
def main(what):
    if "rules" in what or not what:
        night_on_a_folder(FEW)
        night_on_a_folder(10 * FEW)
    if "files" in what or not what:
        with scratch() as place:
            try:
                lab = folder.up(place / "lab")
                attempts_on(lab, "few")
                on(lab, MORE_FILES)
                attempts_on(lab, "many")
            finally:
                folder.down(place / "lab")


if __name__ == "__main__":
    main()
