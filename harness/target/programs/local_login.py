"""Whether a password still works for su and at the console, which a login by SSH key does not show.

It is tried with an account that exists only in a throwaway copy of the host.
"""

from harness.target.programs.base import Asker, Program

# su is the client for both, since login needs a terminal. The account is in every group, so that a rule which
# keeps su for one of them is no fault. With only the real user changed, su is as setuid would start it.
_TRY = r"""
need su; need setpriv; need useradd; need chpasswd
user=harness-probe password=$(head -c 18 /dev/urandom | base64)
groups=$(cut -d : -f 1 /etc/group | grep -v nopasswd | sort -u | paste -sd ,)
rm -rf /etc/shadow-maint # The site's hooks are for real accounts.
useradd --no-log-init --user-group --no-create-home --home-dir / \
    --shell /bin/sh --groups "$groups" "$user" >&2 &&
    echo "$user:$password" | chpasswd --crypt-method SHA512 >&2 || exit
try() { echo "$1" | timeout 20 setpriv --ruid "$user" --rgid "$user" --init-groups su "$user" -c true 2>&1; }
for service in su login; do
    [ -f /etc/pam.d/$service ] || continue
    [ $service = su ] ||
        grep -vE 'pam_(loginuid|selinux|motd|lastlog|mail|keyinit)' /etc/pam.d/login >/etc/pam.d/su
    said=$(try "$password") || echo "$service refuses a right password:" ${said#Password:}
done
sed -i -E '/pam_faildelay/d; s/(auth.*pam_unix\.so)/\1 nodelay/' /etc/pam.d/*
echo 'FAIL_DELAY 0' >>/etc/login.defs
! try wrong >/dev/null || echo "login takes a wrong password"
# Not a random one, which some rule about repeats or classes would now and then refuse.
said=$(echo "$user:qW7#zK2%vB9&xM4@tH6^nR3+cJ8=gL5?" | timeout 20 chpasswd 2>&1) ||
    echo "a password cannot be changed:" $said
"""


class LocalLogin(Program):
    name = "local login"
    files = ("*/pam.d/*", "*/security/*", "/etc/authselect/*", "/etc/nsswitch.conf", "/etc/login.defs")

    def complaints(self, host: Asker) -> list[str]:
        return host.lines_in_a_copy(_TRY)
