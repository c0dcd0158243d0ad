from harness.changes.undo import HostNow, plan
from harness.core.delta import Delta, FileDelta, FileRecord, FileType


def test_a_log_that_the_fix_began_is_left():
    log = FileRecord(FileType.FILE, 0o600, 0, 0)
    delta = Delta(files=[FileDelta("/var/log/sudo.log", None, log)])
    undo = plan(delta, HostNow({"/var/log/sudo.log": log}, {}, {}, {}, ()), [])
    assert (undo.commands, undo.obstacles) == ([], [])
    assert undo.left == ["/var/log/sudo.log: it is a log, and may have been written to since"]


def test_a_deleted_file_is_not_brought_back_without_its_acl():
    old = FileRecord(FileType.FILE, 0o640, 0, 0, 2, "1", data=b"a\n", attributes="digest")
    undo = plan(Delta(files=[FileDelta("/etc/a", old, None)]), HostNow({}, {}, {}, {}, ()), [])
    assert "ACL" in undo.obstacles[0]
