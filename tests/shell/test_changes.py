import pytest

from harness import process
from harness.core.fix import Action, Change
from harness.shell import changes_of
from tests.installed import installed


@pytest.mark.parametrize(
    ("script", "change"),
    [
        ("echo 'A no' | sudo tee -a /f", Change(Action.APPEND, "tee", "/f", ("A no",))),
        ("cat > /f <<E\na\n\nb\nE", Change(Action.WRITE, "cat", "/f", ("a", "", "b"))),
        ("sed -i 's|^#\\?A.*|A /x|' /f", Change(Action.EDIT, "sed", "/f", ("A /x",))),
        ("sed -i -e '1i a' -e '/x/c\\  b' -e '$a\\' /f", Change(Action.EDIT, "sed", "/f", ("a", "  b"))),
        ("sed 's/^A.*/A no/' /f > /tmp/t; mv /tmp/t /f", Change(Action.WRITE, "mv", "/f", ("A no",))),
        ("t=$(mktemp); echo a >$t; echo b >>$t; cat $t >>/f", Change(Action.APPEND, "cat", "/f", ("a", "b"))),
        ("cd /etc; rm -f a/*.conf", Change(Action.DELETE, "rm", "/etc/a/*.conf")),
        ("cp /a/b /etc/x.d", Change(Action.WRITE, "cp", "/etc/x.d/b")),
        ("touch /f", Change(Action.CREATE, "touch", "/f")),
        ("chmod 600 /f", Change(Action.MODE, "chmod", "/f", value="0600")),
        ("chgrp adm /f", Change(Action.OWNER, "chgrp", "/f", value=":adm")),
        ("dnf -y erase a", Change(Action.PACKAGE, "dnf", "a", value="remove")),
        ("service a restart", Change(Action.UNIT, "service", "a", value="restart")),
        ("sysctl -w a.b=1", Change(Action.SYSCTL, "sysctl", "a.b", value="1")),
        ("echo 1 > /proc/sys/a/b", Change(Action.SYSCTL, "echo", "a.b", value="1")),
        ("mount -o remount,nodev /tmp", Change(Action.MOUNT, "mount", "/tmp", value="nodev,remount")),
        ("augenrules --load", Change(Action.OTHER, "augenrules", value="--load")),
    ],
)
def test_a_change_is_read_from_the_text(script, change):
    assert changes_of(script) == (change,)


@pytest.mark.parametrize(
    "script",
    [
        'echo "A $(hostname)" >> /f',
        'echo "A $UNSET" >> /f',
        "if [ -f /a ]; then v=1; else v=2; fi; echo $v >> /f",
        "v=1; grep -q a /a && v=2; echo $v >> /f",
        "v=1; ((v++)); echo $v >> /f",
        "v=1; read v; echo $v >> /f",
        "v=1; unset v; echo $v >> /f",
        "declare -A m=([a]=1); echo ${m[@]} >> /f",
        "echo a | tr a b >> /f",
        "printf '%05d\\n' 1 >> /f",
        "sed -i 's/yes/no/' /f",
        "sed -i 's/^\\(A\\).*/\\1 no/' /f",
        "sed -i 's/^A.*/#&/' /f",
        "echo a > /tmp/t; sed -i s/a/b/ /tmp/t; mv /tmp/t /f",
    ],
)
def test_a_line_that_the_text_does_not_settle_is_left_out(script):
    assert [(change.subject, change.lines) for change in changes_of(script)] == [("/f", ())]


def test_a_computed_path_is_no_subject():
    assert changes_of("echo a >> $(ls /etc)/f") == (Change(Action.APPEND, "echo", None, ("a",)),)


@pytest.mark.parametrize("script", ["cp /f /f.bak; sed -i /a/d /f", "sed -i.bak /a/d /f"])
def test_a_backup_that_is_left_behind_is_a_change(script):
    assert [(c.action, c.subject) for c in changes_of(script)] == [
        (Action.WRITE, "/f.bak"),
        (Action.EDIT, "/f"),
    ]


def test_a_backup_that_is_removed_again_is_no_change():
    assert [change.subject for change in changes_of("sed -i.bak /a/d /f; rm /f.bak")] == ["/f"]


def test_a_staged_file_brings_its_mode_along():
    assert changes_of("echo a > /f.new; chmod 600 /f.new; mv /f.new /f") == (
        Change(Action.WRITE, "mv", "/f", ("a",)),
        Change(Action.MODE, "chmod", "/f", value="0600"),
    )


def test_another_language_tells_no_changes():
    assert changes_of("#!/usr/bin/python3\nrm = 1") == ()


@pytest.mark.parametrize(
    "script",
    [
        r"""echo a\ b "c\"d\$e\n" 'f\g' it\'s $'h\ti\'' $ "$" a$ \# x#y {a,b}c '{d,e}' {f} > f""",
        r"""echo -e 'a\tb\nc\\d\101\0101' > f""",
        r"""printf '%s=%-4s|%3d%%\n' a b 1 c d 2 > f""",
        """v='a  b'; e=; echo $v "$v" $e "$e" ${e:-c d} "${v/a/x}" ${v^^} "${v#a}" > f""",
        """p=/a/b.c.d; echo ${p##*/} ${p%.*} ${p%%.*} $(basename $p) "`dirname $p`" > f""",
        """a=(x 'y z'); a+=(w); n=(); printf '<%s>\\n' "${a[@]}" "${a[*]}" ${a[1]} "${n[@]}" > f""",
        """v=1; cat > f <<E\n  $v "q" \\" 'r' \\$v \\\\ \\n $(echo "x") a\\\nb\n\n# é $v\n$v\nE""",
        """v=1; cat <<-'E' | tee f\n\t$v \\\n\t  `x`\n\tE""",
        """v=1; echo "a\n\n  $v\n $v $v\n" > f""",
        """v=g; w() { local v=$1; echo "$v $# $2" >> f; }; w a 'b c'; w d; echo $v >> f""",
        """for k in a b; do for v in 1 2; do sh -c 'echo "$1" >> f' _ "$k=$v"; done; done""",
        """k=$(sed 's/[\\^=$]*//g' <<< '^a='); printf -v l '%s = /x' $k; sed 's|/|\\\\/|g' <<< "$l" > f""",
        """v=1; (v=2); echo "$(v=3; echo "$v") $v" == [ ] > f""",
        """echo a >> f\necho b >> f # c\n[ -f f ] &&\n  # d\n  echo e |\n  tee -a f""",
    ],
)
def test_the_lines_are_those_that_bash_writes(script, tmp_path):
    installed("bash", "install bash")
    assert process.run(["bash", "-c", script], timeout=10, cwd=tmp_path).ok
    lines = [line for change in changes_of(script) for line in change.lines]
    assert lines == (tmp_path / "f").read_text().splitlines()
