"""The people on a host, and how to try things as them in a throwaway copy of it.

In the copy, a trial may give a real account a password or a key of ours, and may add `PROBE_USER`, a plain
account. Nothing of that reaches the host.
"""

import re
from collections.abc import Sequence
from posixpath import join

from msgspec import Struct

from harness.core.survey import Ability, Stake
from harness.programs.reader import HostReader

PROBE_USER = "harness-probe"
MOST_ACCOUNTS = 12
ACCOUNT_FILES = """
    / /etc /tmp /usr /home* /root* */bin */bin/* */sbin/* /usr/lib/*.so* /etc/ld.so.preload
    /etc/passwd /etc/shadow /etc/group /etc/gshadow /etc/nsswitch.conf /etc/shells /etc/login.defs
    /etc/nologin /etc/environment /etc/securetty */pam.d/* */security/* /etc/authselect/*
""".split()  # noqa: SIM905
"""What every login depends on."""

# Each hash becomes `set`, or nothing if no password can match it.
_LIST = r"""
cat /etc/passwd; echo
sed -E 's/^([^:]*):[^!*:][^:]{2,}:/\1:set:/; t; s/^([^:]*):[^:]*:/\1::/' /etc/shadow; echo
cat /etc/group; echo
ls /var/spool/cron/crontabs /var/spool/cron 2>/dev/null | sed 's/^/cron /'
grep -rhsE '^\s*[^#[:space:]]' /etc/sudoers /etc/sudoers.d | sed 's/^/sudo /'
grep -rhsiE '^\s*AuthorizedKeysFile' /etc/ssh/sshd_config* | sed 's/^/keys /'
echo "today $(($(date +%s) / 86400))"
"""
_KEY = re.compile(r"^(?!\s*#).*?\b((?:ssh|ecdsa|sk)-[\w@.-]+ AAAA[\w+/=]+)", re.MULTILINE)
_DEFAULT_KEY_FILES = (".ssh/authorized_keys", ".ssh/authorized_keys2")

# The modules that are taken out need a kernel or a daemon that the copy lacks, or are only slow.
# A root folder's sandbox ignores setuid and setgid, so `as_user` does what they would.
# The password is a secret, since a user's own start-up files run in a copy in which root has it too.
_TRIAL_FUNCTIONS = rf"""
umask 022; cd /
PASSWORD=$(od -An -N16 -tx1 /dev/urandom | tr -d ' ') HASH=
sed -i --follow-symlinks -E '/pam_(loginuid|selinux|motd|lastlog|mail|keyinit|systemd|wtmpdb|faildelay)/ {{
    s/^(\s*-?\w+)\s.*/\1 optional pam_permit.so/ }}
    s/(auth.*pam_(unix|faillock)\.so)/\1 nodelay/' /etc/pam.d/* 2>/dev/null
try() {{ name=$1; shift; said=$("$@" 2>&1); printf '%s\0%s\0%s\0' "$name" $? "$said"; }}
new_hash() {{
    cp /etc/shadow /run/shadow; chmod 600 /run/shadow
    typing "$1:$PASSWORD" chpasswd --crypt-method SHA512 --sha-rounds 1000 >&2 || exit
    HASH=$(grep -vxFf /run/shadow /etc/shadow | cut -d : -f 2); cat /run/shadow >/etc/shadow
}}
give_password() {{
    [ -n "$HASH" ] || new_hash "$1"
    sed -i -E "s,^($(printf %s "$1" | sed 's/[^[:alnum:]_-]/./g')):[^:]*,\1:$HASH," /etc/shadow
}}
add_probe_user() {{
    need useradd; rm -rf /etc/shadow-maint # The site's hooks are for real accounts.
    useradd --no-log-init --user-group --create-home --shell /bin/sh "$@" {PROBE_USER} >&2 || exit
}}
as_user() (
    user=$1 program=$(command -v "$2") || {{ echo "$2: not found"; exit 127; }}
    shift 2; ids=$(getent passwd "$user") || {{ echo "no such user"; exit 1; }}
    IFS=: read -r _ _ uid gid _ home _ <<END
$ids
END
    euid=$uid egid=$gid
    [ ! -u "$program" ] || euid=$(stat -Lc %u "$program")
    [ ! -g "$program" ] || egid=$(stat -Lc %g "$program")
    [ $euid:$egid = $uid:$gid ] || setpriv --reuid $uid --regid $gid --init-groups test -x "$program" ||
        {{ echo "$program: Permission denied"; exit 126; }}
    HOME=$home USER=$user LOGNAME=$user exec timeout 60 \
        setpriv --ruid $uid --euid $euid --rgid $gid --egid $egid --init-groups "$program" "$@"
)
typing() {{ text=$1; shift; printf '%s\n' "$text" | "$@"; }}
"""


class Account(Struct, frozen=True):
    name: str
    home: str
    shell: str
    has_password: bool
    ageing: tuple[str, ...]
    """Its fields in shadow from the date of the last change to that of expiry. An unset one is empty."""
    is_expired: bool
    keys: tuple[tuple[str, str], ...]
    """Each authorized key, after the file that it is in."""
    has_crontab: bool
    in_sudoers: bool
    groups: tuple[str, ...]
    """Those that list it as a member."""

    @property
    def is_root(self) -> bool:
        return self.name == "root"

    @property
    def with_use(self) -> str:
        """Its name, and what shows that it is in use."""
        if self.keys:
            return f"{self.name}, who logs in by key"
        if self.has_crontab:
            return f"{self.name}, who has a crontab"
        return self.name


class Trial(Struct, frozen=True):
    ok: bool
    output: str

    @property
    def cause(self) -> str:
        """The end of what it printed, if it failed."""
        return "" if self.ok else " ".join(self.output.strip().splitlines()[-2:])

    def as_ability(self, who: str, action: str, stake: Stake = Stake.IN_USE, *subjects: str) -> Ability:
        loss = f"leave {who} unable to {action}"
        return Ability(f"{who} can {action}", loss, self.ok, self.cause, stake, subjects)


def run_trials(host: HostReader, script: str, *args: str) -> dict[str, Trial]:
    """Run a script in a copy of the host, and return the result of each of its `try NAME COMMAND...`."""
    fields = host.output_in_a_copy(_TRIAL_FUNCTIONS + script, *args).split("\0")
    named = zip(fields[::3], fields[1::3], fields[2::3], strict=False)
    return {name: Trial(code == "0", output) for name, code, output in named}


def real_accounts(host: HostReader) -> list[Account]:
    """Return the local accounts with a key, a password, a crontab or sudo, and root in any case."""
    rows = [line.split(":") for line in host.lines(_LIST)]
    notes = [line.split(maxsplit=1) for line in host.lines(_LIST)]

    def noted(kind: str) -> list[str]:
        return [note[1] for note in notes if note[0] == kind and len(note) == 2]

    users = [row for row in rows if len(row) == 7 and " " not in row[0]]
    shadow = {row[0]: row for row in rows if len(row) == 9}
    groups = [row for row in rows if len(row) == 4 and " " not in row[0]]
    sudoers = _named_in_sudoers(noted("sudo"), users, groups)
    patterns = [*_DEFAULT_KEY_FILES, *(word for line in noted("keys") for word in line.split()[1:])]
    key_files = {user[0]: _key_files(patterns, user) for user in users}
    texts = host.files(*(path for paths in key_files.values() for path in paths))

    accounts = []
    for name, _, _, _, _, home, shell in users:
        _, password, *ageing, _ = shadow.get(name, [""] * 9)
        account = Account(
            name,
            home,
            shell,
            has_password=bool(password),
            ageing=tuple(ageing),
            is_expired=_is_expired(ageing, int(noted("today")[0])),
            keys=tuple((path, key) for path in key_files[name] for key in _KEY.findall(texts.get(path, ""))),
            has_crontab=name in noted("cron"),
            in_sudoers=name in sudoers and name != "root",
            groups=tuple(group[0] for group in groups if name in group[3].split(",")),
        )
        if account.is_root or password or account.keys or account.has_crontab or account.in_sudoers:
            accounts.append(account)
    return accounts


def accounts_to_try(host: HostReader) -> list[Account]:
    """Return the real accounts, or of too many the ones that matter most.

    They are picked by what no fix is likely to change, so that two surveys try the same ones.
    """
    accounts = sorted(real_accounts(host), key=lambda each: (not each.is_root, not each.in_sudoers))
    return accounts[:MOST_ACCOUNTS]


def _key_files(patterns: Sequence[str], user: Sequence[str]) -> list[str]:
    name, _, uid, _, _, home, _ = user
    paths = [each.replace("%h", home).replace("%u", name).replace("%U", uid) for each in patterns]
    return list(dict.fromkeys(join(home, path) for path in paths))


def _named_in_sudoers(
    lines: Sequence[str], users: Sequence[Sequence[str]], groups: Sequence[Sequence[str]]
) -> set[str]:
    """Return the names that may have a right. Only a trial tells which do."""
    names: set[str] = set()
    for line in lines:
        if line.startswith("User_Alias"):
            names.update(re.findall(r"[%\w.$-]+", line))
        elif not re.match(r"Defaults|\w+_Alias|@", line):
            names.update(re.findall(r"[%\w.$-]+", line.partition("=")[0]))
    for group, _, gid, members in groups:
        if f"%{group}" in names:
            names.update(members.split(","), (user[0] for user in users if user[3] == gid))
    return names


def _is_expired(ageing: Sequence[str], today: int) -> bool:
    """Return whether the account has expired, or its password has. PAM then refuses a login by key too."""
    changed, _, most, _, _, expires = (int(field) if field.isdecimal() else None for field in ageing)
    if changed == 0 or (expires is not None and 0 < expires <= today):
        return True
    return changed is not None and most is not None and changed + most < today
