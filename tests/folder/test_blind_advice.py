"""The advice does not blame a worker for a fix that was in force."""

import json
from pathlib import Path

import pytest

from tests import nights
from tests.command import spawn

RULE = {"name": "root", "file": "/etc/ssh/sshd_config", "pattern": r"^PermitRootLogin (\w+)$", "value": "no"}


@pytest.mark.parametrize("root", ["trixie"], indirect=True)
@pytest.mark.parametrize(("value", "advice"), [("no", "CONTENT_FIX"), ("yes", "FINE_TUNE")])
def test_only_a_worker_whose_fixes_were_wrong_is_to_be_tuned(root, value, advice):
    nights.content(RULE)
    nights.configure(nights.folder_target(root), "gap.threshold = 2")
    for name in ("one", "two"):
        path = f"etc/ssh/sshd_config.d/{name}.conf"
        (root / path).write_text(f"PermitRootLogin {value}\n")
        Path("fix.sh").write_text(f"echo 'PermitRootLogin {value}' >/{path}")
        attempt = spawn("evaluate", "--scan", "--json", rule="root", fix="fix.sh").json
    advised = spawn("advise", "--json", rule="root", target="image").json
    assert (attempt["reengagement"]["intervention"]["type"], advised["type"]) == (advice, advice)
    assert spawn("advise", "--json", report="-", stdin=json.dumps(advised["report"]).encode()).json == advised
