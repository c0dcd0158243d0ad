"""A real sshd, sudo and pam_faillock in a scratch root folder. Each login gets namespaces of its own."""

import shlex
import subprocess
from pathlib import Path

from harness.config.target import TargetSettings
from tests import roots

PASSWORD = ' tr0ub4dor\'s \\ "$(id)" %s ü '
_SET_UP = rf"""
useradd -m -s /bin/bash ann; printf '%s\n' {shlex.quote(f"ann:{PASSWORD}")} | chpasswd -c SHA512 -s 1000
install -D -m 644 /key.pub ~ann/.ssh/authorized_keys; mkdir /var/lib/tally
echo 'ann ALL=(ALL) ALL' >/etc/sudoers.d/ann
printf '%s\n' 'dir = /var/lib/tally' 'deny = 50' nodelay >/etc/security/faillock.conf
printf 'auth %s\n' 'required pam_faillock.so preauth' '[success=1 default=bad] pam_unix.so nodelay' \
    '[default=die] pam_faillock.so authfail' 'required pam_permit.so' >/etc/pam.d/common-auth
printf '%s\n' 'account required pam_unix.so' 'session required pam_unix.so' >/etc/pam.d/sshd
echo '127.0.0.1 image' >/etc/hosts
"""
_SERVE = "mkdir /run/sshd; mount -t tmpfs -o noexec tmpfs /tmp; exec /usr/sbin/sshd -i"


class SshHost:
    """The user `ann` logs in by key, and needs PASSWORD for sudo. /tmp is noexec."""

    def __init__(self, root):
        self.root, self.ssh_config = root, Path("ssh_config").absolute()
        key, proxy = Path("key").absolute(), Path("proxy").absolute()
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
        (root / "key.pub").write_text(Path("key.pub").read_text())
        self.sh(_SET_UP)
        proxy.write_text(f"exec {shlex.join(map(str, roots.isolated(root, _SERVE)))}\n")
        host_key = (root / "etc/ssh/ssh_host_ed25519_key.pub").read_text()
        Path("known_hosts").write_text(f"* {host_key}")
        self.ssh_config.write_text(
            f"ProxyCommand sh {proxy}\nIdentityFile {key}\nUser ann\nKexAlgorithms curve25519-sha256\n"
            f"UserKnownHostsFile {Path('known_hosts').absolute()}\n"
        )

    def sh(self, script):
        return roots.run_isolated(self.root, f"set -e\n{script}", check=True).stdout

    def sudoers(self, *lines):
        (self.root / "etc/sudoers.d/ann").write_text("".join(f"{line}\n" for line in lines))

    def tally(self):
        """How many failures faillock has counted. No success clears them here."""
        return sum(line.endswith(" V") for line in self.sh("faillock --user ann").splitlines())

    def settings(self, password=PASSWORD):
        return TargetSettings(host="scratch", ssh_config=self.ssh_config).with_sudo_password(password)
