"""Passwords at the console, with su and with passwd, none of which a login by SSH key shows."""

from harness.core.survey import Ability, Setting, Stake
from harness.programs import strictness
from harness.programs.base import Program
from harness.programs.reader import HostReader
from harness.programs.users import ACCOUNT_FILES, PROBE_USER, accounts_to_try, run_trials

HASH = "the hash for new passwords"
HASH_ORDER = strictness.ranked(
    "yescrypt|gost_yescrypt|sha512|blowfish|bcrypt", "sha256", "md5", "des|bigcrypt"
)
_HASH_NAMES = {
    "1": "md5",
    "2b": "blowfish",
    "5": "sha256",
    "6": "sha512",
    "y": "yescrypt",
    "gy": "gost_yescrypt",
}
# Not a random one, which some rule about repeats or classes would now and then refuse.
_NEW_PASSWORD = "qW7#zK2%vB9&xM4@tH6^nR3+cJ8=gL5?"

# su is the client for the console too, since login needs a terminal. The account is in every group, so that a
# rule which keeps su for one of them is no fault.
_VERIFY = rf"""
need su; need setpriv; need chpasswd
add_probe_user --groups "$(cut -d : -f 1 /etc/group | grep -v nopasswd | sort -u | paste -sd ,)"
give_password {PROBE_USER}
log_in() {{ typing "$1" as_user {PROBE_USER} su {PROBE_USER} -c true; }}
[ ! -f /etc/pam.d/su ] || try su log_in "$PASSWORD"
[ ! -f /etc/pam.d/login ] || {{ cat /etc/pam.d/login >/etc/pam.d/su; try login log_in "$PASSWORD"; }}
echo 'FAIL_DELAY 0' >>/etc/login.defs
try wrong log_in wrong
try change typing '{PROBE_USER}:{_NEW_PASSWORD}' timeout 60 chpasswd
try hash sed -n 's/^{PROBE_USER}:\$\([^$]*\).*/\1/p' /etc/shadow
"""
# A password must be a day old before it may be changed.
_TRY_PASSWORDS = rf"""
need su; need setpriv
add_probe_user; give_password {PROBE_USER}
chage --mindays 0 --lastday "$(($(date +%s) / 86400 - 1))" {PROBE_USER}
change() {{
    typing "$PASSWORD
{_NEW_PASSWORD}
{_NEW_PASSWORD}" as_user {PROBE_USER} passwd && ! grep -qF "$HASH" /etc/shadow
}}
try passwd change
for user; do give_password "$user"; done
case " $* " in *" root "*) try "su root" typing "$PASSWORD" as_user {PROBE_USER} su root -c true; esac
[ ! -f /etc/pam.d/login ] || cat /etc/pam.d/login >/etc/pam.d/su
for user; do try "login $user" typing "$PASSWORD" as_user {PROBE_USER} su "$user" -c true; done
"""


class LocalLogin(Program):
    name = "local login"
    files = ("*/pam.d/*", "*/security/*", "/etc/authselect/*", "/etc/nsswitch.conf", "/etc/login.defs")
    editable_files = ()
    depends_on = (*ACCOUNT_FILES, "/etc/sudoers*")
    orders = {HASH: HASH_ORDER}  # noqa: RUF012

    def load_errors(self, host: HostReader) -> list[str]:
        trials = run_trials(host, _VERIFY)
        errors = []
        for service in ("su", "login"):
            if service in trials and not trials[service].ok:
                errors.append(
                    f"{service} refuses a right password: {trials[service].cause.removeprefix('Password: ')}"
                )
        if trials["wrong"].ok:
            errors.append("login takes a wrong password")
        if not trials["change"].ok:
            errors.append(f"a password cannot be changed: {trials['change'].cause}")
        return errors

    def abilities(self, host: HostReader) -> list[Ability]:
        accounts = accounts_to_try(host)
        names = [account.name for account in accounts if account.has_password]
        trials = run_trials(host, _TRY_PASSWORDS, *names)
        abilities = [trials["passwd"].as_ability("a user", "change their password", Stake.SIDE_EFFECT)]
        for name in names:
            if name != "root":
                abilities.append(trials[f"login {name}"].as_ability(name, "log in with a password"))
        # Root's password may go as long as another way is left. Keys and sudo have trials of their own.
        ways = [trials[name].ok for name in ("login root", "su root") if name in trials]
        ways += [account.in_sudoers or (account.is_root and bool(account.keys)) for account in accounts]
        abilities.append(
            Ability("somebody can become root", "take away the last way to become root", any(ways))
        )
        return abilities

    def settings(self, host: HostReader) -> list[Setting]:
        method = new_password_hash(host)
        return [Setting(HASH, method)] if method else []


def new_password_hash(host: HostReader) -> str | None:
    """Return the method with which a new password really is hashed, in the words of pam_unix."""
    trials = run_trials(host, _VERIFY)
    if not trials["change"].ok:
        return None
    return _HASH_NAMES.get(trials["hash"].output.strip() or "des", "des")
