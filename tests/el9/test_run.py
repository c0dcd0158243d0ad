"""A whole run on a folder that is laid out like RHEL 9, and the undo of what it did."""

import os
from pathlib import Path

from harness.changes.undo import HostNow, plan
from harness.core.delta import Delta, FileDelta, FileRecord, FileType
from harness.programs.rpm import Rpm
from tests import nights, roots
from tests.command import spawn
from tests.nights import enable, switch

STACK = "/etc/pam.d/system-auth"
KEYS = "/etc/apt/trusted.gpg.d/debian-archive-trixie"
LIST_KEYS = "rpm --query gpg-pubkey"


def rule(name, file, pattern, fix):
    return {"name": name, "file": file, "pattern": pattern, "fix": fix}


def shell(root, script):
    return roots.run_isolated(root, script, check=True).stdout


def test_a_run_keeps_what_holds_asks_about_fips_and_can_be_undone(el9):
    shell(
        el9,
        f"""set -e; rpm --import {KEYS}-stable.asc; useradd -m -p '*' ann; mkdir ~ann/.ssh
        ssh-keygen -q -t ed25519 -N '' -f /run/key; cp /run/key.pub ~ann/.ssh/authorized_keys""",
    )
    os.setxattr(el9 / "etc/authselect/authselect.conf", "security.selinux", b"system_u:object_r:etc_t:s0")
    keys, stack = shell(el9, LIST_KEYS), shell(el9, f"cat {STACK}")
    by_hand = f"sed -i --follow-symlinks '/^password.*pam_unix/s/$/ rounds=7/' {STACK}"
    nights.content(
        rule(
            "flush",
            "/etc/audit/auditd.conf",
            "^flush = (?i)s",
            "echo flush = somtimes >>/etc/audit/auditd.conf",
        ),
        rule("fips", "/etc/crypto-policies/config", "^FIPS", "update-crypto-policies --set FIPS"),
        rule("faillock", STACK, "pam_faillock", "authselect enable-feature with-faillock"),
        rule("history", STACK, "pam_pwhistory", "authselect enable-feature with-pwhistory"),
        rule("rounds", STACK, "rounds=7", by_hand),
        switch("key", fix=enable("key") + f"rpm --import {KEYS}-automatic.asc"),
    )
    nights.configure(nights.folder_target(el9), workers=["vendor"])
    outcomes = nights.outcomes(nights.run())
    assert {name for name, outcome in outcomes.items() if outcome == "fixed"} == {
        "faillock",
        "history",
        "key",
    }
    reasons = " ".join(attempt["reason"] for attempt in nights.attempts())
    assert "Option somtimes not found" in reasons
    assert "behind its back" in reasons
    questions = spawn("questions", "--json").json["questions"]
    assert any("ann" in each["question"] for each in questions), questions

    # Not the last first, so that authselect has written its files again since.
    for name in ("faillock", "key"):
        undone = spawn("undo", rule=name)
        assert undone.code == 0, undone.err
    assert shell(el9, "authselect check >&2 && authselect current --raw") == "sssd with-pwhistory\n"
    assert spawn("undo", rule="history").code == 0
    assert (shell(el9, LIST_KEYS), shell(el9, f"cat {STACK}")) == (keys, stack)


def record(data=None, size=1, modified="1"):
    return FileRecord(FileType.FILE, 0o600, 0, 0, size, modified, data=data)


def test_selinux_s_store_is_built_again_from_the_old_local_files(el9):
    store = "/var/lib/selinux/targeted/active"
    kept = b"/srv/a  system_u:object_r:etc_t:s0\n"
    added = b"/var/log/fail\\.lock(/.*)?  system_u:object_r:faillog_t:s0\n"
    large = (f"{store}/policy.kern", f"{store}/modules/100/ssh/cil", "/etc/selinux/targeted/policy/policy.33")
    files = [FileDelta(path, record(), record(modified="2")) for path in large]
    compiled = el9 / "etc/selinux/targeted/contexts/files/file_contexts.local.bin"
    compiled.parent.mkdir(parents=True)
    compiled.touch()
    files.append(FileDelta(f"/{compiled.relative_to(el9)}", None, record()))
    files.append(FileDelta(f"{store}/file_contexts.local", record(kept), record(kept + added)))
    undo = plan(Delta(files=files), HostNow({file.path: file.after for file in files}, {}, {}, {}, ()), [])
    assert undo.obstacles == []

    for name in ("semodule", "restorecon"):  # They would need a policy, and a kernel that has loaded it.
        (el9 / "usr/sbin" / name).write_text(f'#!/bin/sh\necho {name} "$@"\n')
        (el9 / "usr/sbin" / name).chmod(0o755)
    calls = shell(el9, f"mkdir -p {store} /var/log/fail.lock; touch {files[-1].path}\n{undo.script}")
    assert Path(f"{el9}{files[-1].path}").read_bytes() == kept
    assert not compiled.exists()
    assert calls.splitlines() == [
        f"restorecon -i -- {files[-1].path}",
        "semodule --build --noreload",
        "restorecon -i -R -- /var/log/fail.lock",
    ]


def test_versions_that_stand_side_by_side_are_taken_back_one_by_one():
    packages = {"kernel": ("1-1", "1-1 2-1"), "gpg-pubkey": ("aa-1 bb-1", "bb-1")}
    now = HostNow({}, {"kernel": "1-1 2-1 3-1", "gpg-pubkey": "bb-1"}, {}, {}, (), Rpm())
    undo = plan(Delta(packages=packages), now, [])
    assert "remove kernel-2-1" in undo.undone
    assert "removed the key aa-1" in undo.obstacles[0]
