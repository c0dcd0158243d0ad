"""An edit keeps all that belongs to a file, and never leaves a part of it."""

import pytest

from harness import shell
from harness.core.fix import Action
from harness.core.preambles import without_preambles
from harness.programs.edits import Edit, command, script_of
from tests import roots

ALL_ABOUT = "stat -c %i:%h:%U:%G:%a /srv/a; getfattr --absolute-names -d -m - /srv/a"


def setting(line):
    return script_of([Edit("Set it.", (command("replace_lines", "^key ", line, "/srv/link"),))])


@pytest.fixture
def root(tmp_path):
    with roots.overlay("trixie", tmp_path / "image") as root:
        (root / "srv/link").symlink_to("a")
        yield root


@pytest.mark.parametrize("line", ["key 1", f"key {'1' * 9000}"], ids=["shorter", "longer"])
def test_a_file_keeps_its_links_attributes_and_label(root, line):
    (root / "fix").write_text(setting(line))
    (root / "srv/a").write_bytes(b"key 12345\nother \0\xe9")
    script = f"""set -e; cd /srv; ln a b; chown bin:adm a; chmod 440 a; setfacl -m u:sys:r a
    setfattr -n user.own -v 1 a; setfattr -n security.selinux -v system_u:object_r:etc_t:s0 a
    {ALL_ABOUT}; echo ==; bash /fix; {ALL_ABOUT}"""
    before, after = roots.run_isolated(root, script, check=True).stdout.split("==\n")
    assert before == after and "user.own" in after and "etc_t" in after and "posix_acl" in after
    assert (root / "srv/b").read_bytes() == line.encode() + b"\nother \0\xe9"
    assert list((root / "tmp").iterdir()) == []


@pytest.mark.parametrize("full", ["/srv", "/tmp"])
def test_a_full_disk_leaves_the_file_as_it_was(root, full):
    (root / "fix").write_text(setting(f"key {'1' * 9000}"))
    script = f"""mount -t tmpfs -o size=64k tmpfs {full}; ln -sf a /srv/link; printf 'key 2\nlast' >/srv/a
    cat /dev/zero >{full}/filler; bash /fix; echo $?; cat /srv/a"""
    code, text = roots.run_isolated(root, script).stdout.split("\n", 1)
    assert (code != "0", text) == (True, "key 2\nlast")


def test_the_script_is_still_read_as_an_edit():
    script = setting("key 1")
    assert [(each.action, each.subject) for each in shell.changes_of(script)] == [(Action.EDIT, "/srv/link")]
    assert "truncate" in script and "truncate" not in without_preambles(script)
    assert shell.approach_of(script).fingerprint != shell.approach_of(setting("key 2")).fingerprint
