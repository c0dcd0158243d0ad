"""The guard's script alone, on a host with no systemd. tests/vm has it with boots and running state."""

import shlex
import subprocess

import pytest

from harness.target.guard import script
from tests import containers, live, roots
from tests.installed import installed

HASH = "$6$salt$0123456789abcdef"


class Guarded:
    def __init__(self, container):
        self.sh, self.root = container.sh, container.root
        self.sh(f"set -- {len(script.text().encode())}\n{script.INSTALL}", script.text())
        self.sh("sh /.remediation-harness/guard.sh open me 300")

    def guard(self, *words, stdin=""):
        return self.sh(shlex.join(["sh", script.PATH, *map(str, words)]), stdin)

    def fix(self, text, needs="", seconds=60):
        self.change = self.guard("begin", "me", stdin=needs).strip()
        said = self.guard("run", self.change, 1, len(text.encode()), seconds, "bash", stdin=text)
        self.guard("seal", self.change)
        return said.partition("\n")[0]

    def roll_back(self):
        outcome, *left = self.guard("roll-back", self.change).splitlines()
        assert outcome == "rolled_back"
        return left

    def describe(self):
        """A folder's time does not come back."""
        found = {}
        for below in ("etc", "opt", "srv", "root", "home", "usr/local", "usr/sbin"):
            found |= roots.describe(self.root, below)
        return {name: (*facts[:3], facts[6] and facts[3], *facts[4:]) for name, facts in found.items()}


@pytest.fixture
def host(root):
    with containers.running(root) as container:
        yield Guarded(container)


def test_every_kind_of_damage_to_files_comes_back_exactly(host):
    host.sh(r"""
        cd /etc; mkdir -p tree/{a,.b} shared
        echo 1 | tee tree/a/x tree/.b/y $'new\nline' '*' caps acl /opt/{app,far}
        printf 'caf\351' >$'caf\351'; ln issue hard; setcap cap_net_raw=ep caps; setfacl -m u:bin:r acl
        setfattr -n user.x -v 1 acl; setfacl -m u:bin:rx shared
        echo open >open; chmod 4777 open; chown 4242 tree/a/x
    """)
    before = host.describe()
    fix = r"""
        cd /etc; rm -r tree caps open; echo 2 | tee -a $'new\nline' '*' caf* issue /opt/app /root/.bashrc
        setfacl -b acl shared; setfattr -x user.x acl; ln -sf passwd os-release; rm motd; mkdir -p motd/in a/b
        rm -r skel; touch skel; chmod 600 /opt/far; chown bin:bin /srv; chmod 2700 /usr/local; touch /opt/new
    """
    assert host.fix(fix, "paths /opt/app\npaths /opt/new\n") == "0 -"
    assert host.sh("find /.remediation-harness ! -type l -perm /6002 -o -nouser") == ""
    assert host.roll_back() == []
    assert host.describe() == before
    assert host.sh("cat /.remediation-harness/changes/*/displaced/opt/app") == "1\n2\n"


def test_what_others_did_stays_and_what_cannot_go_back_is_named(host):
    host.sh("echo 1 | tee /etc/{a,b,machine-id} /srv/data /usr/local/unsaved /var/log/app.log")
    host.fix("echo 2 | tee -a /etc/{a,b,machine-id} /usr/local/unsaved /var/log/app.log; mkdir /etc/new")
    host.sh("echo 3 | tee -a /etc/{b,c,new/theirs} /srv/data")
    assert host.roll_back() == [
        "/etc/b was changed by somebody else since, and stays so",
        "/etc/machine-id was written during the step, and stays so",
        "/usr/local/unsaved was written during the step, and stays so",
        "the new folder /etc/new is not empty",
    ]
    assert host.sh("cat /etc/{a,b,c,new/theirs} /srv/data /var/log/app.log").split() == [*"1123331312"]


def test_no_link_is_followed(host):
    host.sh("mkdir -p /home/ann/app /opt/victim; echo 1 | tee /home/ann/app/conf /opt/victim/{conf,mode}")
    host.sh("touch /home/ann/app/mode; chmod 666 /home/ann/app/mode")
    host.fix("echo 2 >/home/ann/app/conf; chmod 644 /home/ann/app/mode", "paths /home/ann/app/conf\n")
    host.sh("cp -a /home/ann/app/* /opt/victim; rm -r /home/ann/app; ln -s /opt/victim /home/ann/app")
    victim = roots.describe(host.root, "opt/victim")
    assert any("/home/ann/app/conf" in line for line in host.roll_back())
    assert roots.describe(host.root, "opt/victim") == victim


def test_accounts_go_back_by_field(host):
    host.sh(f"for name in ann bob eve; do useradd -G users,adm -p '{HASH}' $name; done")
    before = host.describe()
    fix = (
        "chage -M 9 -d 0 ann; usermod -L -s /bin/false bob; gpasswd -M bin users; groupadd ours; userdel eve"
    )
    host.fix(fix)
    assert host.roll_back() == []
    assert {name: facts for name, facts in host.describe().items() if "shadow" in name} == {
        name: facts for name, facts in before.items() if "shadow" in name
    }

    # Here others' changes come while the fix runs, and so look like its own.
    others = f"usermod -p '{HASH}2' ann; useradd -G users during; userdel bin"
    host.sh("cat >/run/others", others)
    host.fix("chage -M 9 ann; chage -M 9 bob; gpasswd -d eve users; sh /run/others")
    host.sh(f"usermod -p '{HASH}3' bob; useradd -G users after")
    assert "the password of ann was changed during the step, and stays so" in host.roll_back()
    assert (
        host.sh("grep -E '^(ann|bob|bin):' /etc/shadow | cut -d: -f2,5") == f"{HASH}2:99999\n{HASH}3:99999\n"
    )
    assert host.sh("pwck -rq; grpck -r; getent group users").split(":")[3] == "ann,bob,eve,during,after\n"

    host.fix("echo junk >/etc/passwd")
    host.roll_back()
    assert host.sh("pwck -rq; id -un root; id -un after") == "root\nafter\n"


def test_packages_go_back_and_a_removal_that_takes_more_is_refused(host):
    host.sh(live.package("library") + live.package("application", depends="library"))
    assert host.guard("check-packages", "", "library") == (
        "it would also remove the package application, which the plan lacks\n"
    )
    listed = host.sh("dpkg -l")
    host.fix("dpkg --remove application" + live.package("new"), "removals application\n")
    assert (host.roll_back(), host.sh("dpkg -l")) == ([], listed)
    host.sh("rm /var/cache/apt/archives/application*")
    assert "no archive" in host.guard("check-packages", "", "application")
    with pytest.raises(AssertionError, match="no archive of application 1 could be saved"):
        host.fix("true", "removals application\n")


def test_what_a_packages_own_script_changes_on_its_way_out_is_named(host):
    host.sh("mkdir /etc/empty")
    host.fix(live.package("untidy", prerm="rmdir /etc/empty; touch /etc/trace /etc/own") + "touch /etc/own")
    host.sh("touch /etc/theirs")
    assert host.roll_back() == [
        "/etc/empty changed when the packages went back",
        "/etc/trace changed when the packages went back",
    ]


def test_a_fix_that_hangs_or_leaves_a_child_is_ended_but_not_in_a_package_transaction(host):
    assert host.fix("setsid sleep 600 & sleep 600", seconds=1) == "timeout -"
    host.roll_back()
    host.sh(live.package("slow", prerm="sleep 3; touch /run/finished"))
    assert host.fix("dpkg --remove slow; sleep 600", seconds=1) == "timeout -"
    assert (
        host.sh("ls /run/finished; pgrep -cxf 'sleep 600'") == "/run/finished\n1\n"
    )  # Its process 1 has one.


def test_confirmation_and_timeout_have_one_winner(host):
    for seconds in ("0", "0.5", "1.2"):
        host.guard("hold", "me", 300)
        host.fix("touch /etc/new")
        said = host.sh(f"sh {script.PATH} hold me 0; sleep {seconds}; sh {script.PATH} keep {host.change}")
        assert said == ("kept\n" if (host.root / "etc/new").exists() else "rolled_back\n")
        assert host.guard("roll-back", host.change) == said
        host.sh("rm -f /etc/new")
    assert said == "rolled_back\n"


def test_shellcheck_finds_nothing():
    command = [installed("shellcheck", "apt-get install shellcheck"), "--shell=sh", "-"]
    assert subprocess.run(command, input=script.text(), capture_output=True, text=True).stdout == ""
