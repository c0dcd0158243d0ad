"""passwd, shadow, group and gshadow."""

from harness.target.programs.base import Program


class AccountFiles(Program):
    name = "accounts"
    files = ("/etc/passwd", "/etc/shadow", "/etc/group", "/etc/gshadow")
    # Only entries that cannot be read: a missing home or shell harms nobody else. Both programs go on to
    # quote the line, which may have a hash.
    load_script = """
need pwck
{ pwck --read-only --quiet; grpck --read-only; } 2>&1 | grep -E '^(invalid|duplicate|no matching) ' || true
"""
