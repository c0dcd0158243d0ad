"""A delta in the terms of a script's steps, from which explanations say what a fix did."""

from harness.changes.diffs import steps_of
from harness.core.delta import Delta, FileDelta, FileRecord, FileType


def test_what_a_package_manager_writes_by_the_way_is_not_the_fixs_doing():
    noise = ["/var/log/apt/eipp.log.xz", "/var/log/dnf.rpm.log", "/var/lib/rpm/rpmdb.sqlite-shm"]
    own = ["/var/log/sudo.log", "/var/lib/dpkg/status"]
    new = FileRecord(FileType.FILE, 0o644, 0, 0, data=b"x")
    delta = Delta(files=[FileDelta(path, None, new) for path in noise + own])
    assert [step.subject for step in steps_of(delta)] == own
