import pytest

from harness.core.login import Login
from harness.fixes import lockouts
from harness.scap.results import read_results
from tests.samples import RULE, results

ANN = Login("ann", ("ann", "staff"), True, "(ALL) NOPASSWD: ALL", frozenset(["pam_unix.so"]))
ROOT = Login("root", ("root",))
SSHD = "echo '{}' >> /etc/ssh/sshd_config"


@pytest.mark.parametrize(
    ("script", "locked_out"),
    [
        (SSHD.format("PermitRootLogin no"), [ROOT]),
        (SSHD.format("PermitRootLogin prohibit-password"), []),
        (SSHD.format("PasswordAuthentication no"), []),
        (SSHD.format("PubkeyAuthentication=no"), [ANN, ROOT]),
        (SSHD.format("AuthenticationMethods publickey,password"), [ANN, ROOT]),
        (SSHD.format("AllowGroups sta*"), [ROOT]),
        (SSHD.format("AllowUsers root@10.0.0.1 bob"), [ANN]),
        (SSHD.format("DenyUsers ann"), [ANN]),
        (SSHD.format("PermitRootLogin no # comment"), [ROOT]),
        (SSHD.format('PermitRootLogin "no"'), [ROOT]),
        (SSHD.format("PubkeyAuthentication No"), [ANN, ROOT]),
        (SSHD.format("# PubkeyAuthentication no"), []),
        (SSHD.format("AllowUsers bob\nAllowUsers ann"), [ROOT]),
        (SSHD.format("Match User backup\n  PubkeyAuthentication no"), []),
        (SSHD.format("Match User backup") + ";" + SSHD.format("PubkeyAuthentication no"), []),
        (SSHD.format("Match Group staff\n  PubkeyAuthentication no"), [ANN]),
        (SSHD.format("Match User *,!ann\n  PubkeyAuthentication no"), [ROOT]),
        (SSHD.format("Match User backup\nMatch all\nPubkeyAuthentication no"), [ANN, ROOT]),
        (SSHD.format("PubkeyAuthentication no\nMatch User ann\nPubkeyAuthentication yes"), [ROOT]),
        (SSHD.format("PermitRootLogin no\nMatch Address 10.9.0.0/16\nPermitRootLogin yes"), [ROOT]),
        (SSHD.format("Match Address 10.9.0.0/16\nPermitRootLogin no"), [ROOT]),
        (
            f"{SSHD.format('PermitRootLogin yes')}; sed -i /PermitRoot/d /etc/ssh/sshd_config; "
            + SSHD.format("PermitRootLogin no"),
            [ROOT],
        ),
        ("echo 'Defaults:bob requiretty' >> /etc/sudoers", []),
        ("echo 'Defaults:bob,ann noexec' >> /etc/sudoers", [ANN]),
        ("sed -i '/NOPASSWD/d' /etc/sudoers.d/*", [ANN]),
        ("sed -i '/!authenticate/d' /etc/sudoers", []),
        ("echo 'Defaults requiretty' > /etc/sudoers.d/tty", [ANN]),
        ("echo 'Defaults !requiretty, use_pty' >> /etc/sudoers", []),
        ("apt-get purge -y sudo", [ANN]),
        ("systemctl mask --now ssh", [ANN, ROOT]),
        ("systemctl restart ssh", []),
        ("echo 'auth required pam_gone.so' >> /etc/pam.d/common-auth", [ANN]),
        ("echo 'auth required pam_gone.so' >> /etc/pam.d/su", []),
        ("iptables -P INPUT DROP", [ANN, ROOT]),
        ("ufw allow 22/tcp; ufw --force enable", []),
    ],
)
def test_a_script_locks_out_only_those_who_get_in_that_way(script, locked_out):
    assert [login for login in (ANN, ROOT) if lockouts.by_script(script, login)] == locked_out


def test_a_rule_with_no_script_goes_by_what_its_check_wants():
    scan = read_results(results("before"))
    assert "PermitRootLogin no" in lockouts.by_rule(scan, scan.find(RULE), None, ROOT)
    assert lockouts.by_rule(scan, scan.find(RULE), None, ANN) is None
