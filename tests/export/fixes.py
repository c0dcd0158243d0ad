"""Histories of accepted fixes to export, and the playbook's runner."""

import json
import os
import subprocess
from pathlib import Path

from msgspec.structs import replace

from harness import evaluate
from harness.core.attempt import AttemptId, Fix
from harness.store.database import Database
from tests.installed import installed
from tests.samples import tried

BREAKOUTS = (
    "END_OF_FIX\nEND_OF_FIX_\n'\"; touch {0}; $(touch {0}) `touch {0}` \\\n"
    "{{{{ lookup('pipe', 'touch {0}') }}}} {{% raw %}} {{# \n- name: x\n---\n...\n\t: #"
)
CONTROLS = "\r\x01\x7f\x1b[2J\x85\u2028\ufeff\U000e0001 \\n %s é"


def accept(rule, script, *, exit_code=0, rebooted=False, **more):
    """Store an ACCEPT, with the id `id-RULE`."""
    passed = evaluate(**tried("plain", dry_run=True, config=os.devnull, db="unused.db"))
    with Database(".harness/history.db") as database, database.write() as history:
        number = len(history.attempts()) + 1
        values = {
            "target": "web01",
            "rule": rule,
            "attempt": AttemptId(f"id-{rule}", number),
            "fix": Fix(script, exit_code=exit_code, rebooted=rebooted),
        }
        stored = replace(passed, **{**values, **more})
        history.append(stored)
    return stored


def hostile(folder):
    """Store fixes that copy their own text to FOLDER/N, among names that try to create FOLDER/broke-out."""
    texts = [BREAKOUTS.format(folder / "broke-out")]
    texts += [texts[0] + CONTROLS, "trailing blanks \n \n\n"]
    scripts = [f"cat /dev/fd/9 > {folder}/{number}; exit\n{text}" for number, text in enumerate(texts)]
    for number, script in enumerate(scripts):
        accept(f"{number}{texts[1]}", script, title=texts[1], target=texts[1], worker=texts[1])
    return {str(number): script.encode() for number, script in enumerate(scripts)}


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def play(hosts, program="ansible-playbook", **variables):
    """Run rollout.yml on hosts, each a name and its variables."""
    Path("inventory.json").write_text(json.dumps({"all": {"hosts": hosts}}))
    program = installed(program, "`make test` installs it")
    return subprocess.run(
        [program, "-i", "inventory.json", "-e", json.dumps(variables), "rollout.yml"],
        env={**os.environ, "ANSIBLE_HOME": str(Path(".ansible").absolute()), "LC_ALL": "C.UTF-8"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=1500,
    )
