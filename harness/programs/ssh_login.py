"""Log in by SSH as each real account, against an sshd that runs in a throwaway copy of the host.

The client talks to `sshd -i` through a pipe, so this tries the files, whatever the running sshd has
loaded. Such a login comes from no address.

We lack the accounts' private keys. So the client offers each public key, which sshd judges before any
signature, and then logs in with a key of ours from the same file.
"""

import re
import shlex
from collections.abc import Sequence

from harness.core.survey import Ability, Stake
from harness.programs.reader import HostReader
from harness.programs.users import Account, Trial, accounts_to_try, run_trials

_MOST_KEY_TYPES = 2
"""A refused key counts against `MaxAuthTries`."""
_WRAPPED = re.compile(r"^[^#:\n]*\b(?:ALL|sshd)\b[^:\n]*:([^#\n]*)", re.MULTILINE)
_LOCAL = re.compile(r"LOCAL|localhost|127\.|\[::1")
_USES_WRAPPERS = 'grep -ls libwrap "$(command -v sshd)" /usr/lib*/openssh/sshd-session || true'
_PASSWORD_SETTINGS = ("passwordauthentication", "kbdinteractiveauthentication", "authenticationmethods")
# `$1` is sshd's options. Then each account has four words: its name, `1` if it has a password, its file of
# keys, and the keys to offer. An RSA key is slow to make, and so is the last to be tried.
_TRY_LOGINS = r"""
need sshd; need ssh; need ssh-keygen
mkdir -p /run/sshd /run/ours; options=$1; shift
new_key() { [ -f /run/ours/$1 ] || ssh-keygen -q -t $1 -N '' -f /run/ours/$1 >&2; }
[ -n "$(find /etc/ssh -name 'ssh_host_*_key')" ] ||
    { new_key ecdsa; new_key ed25519; options="$options -h /run/ours/ecdsa -h /run/ours/ed25519"; }
cat >/run/ours/config <<END
ProxyCommand $(command -v sshd) -i $options
StrictHostKeyChecking no
UserKnownHostsFile /dev/null
IdentitiesOnly yes
LogLevel ERROR
NumberOfPasswordPrompts 1
KexAlgorithms ^curve25519-sha256,ecdh-sha2-nistp256
END
printf '#!/bin/sh\necho "%s"\n' "$PASSWORD" >/run/ours/askpass; chmod 700 /run/ours/askpass
client() { tool=$1; shift; SHELL=/bin/sh timeout 90 $tool -F /run/ours/config -o "User=$user" "$@"; }
by_key() {
    for type in ed25519 ecdsa rsa; do
        [ $type != rsa ] || case $keys in *ssh-rsa*) ;; *) break ;; esac
        new_key $type; { echo; cat /run/ours/$type.pub; } >>"$file"; cp /run/ours/$type /run/ours/last
        said=$(client ssh -v -o BatchMode=yes $offered -i /run/ours/last copy true </dev/null 2>&1); code=$?
        case $said in *"Server accepts key: /run/ours/last"*) break; esac
    done
    printf '%s\n' "$said" | grep 'Server accepts key: /run/ours/theirs' | cut -d ' ' -f 5; echo; echo
    printf '%s\n' "$said" |
        grep -vE '^(debug|OpenSSH|Warning: Perm|Authenticated|Transferred|Bytes|Load key|Server)'
    return $code
}
by_password() { SSH_ASKPASS=/run/ours/askpass SSH_ASKPASS_REQUIRE=force client "$@"; }
while [ $# -gt 0 ]; do
    user=$1 file=$3 keys=$4 offered= count=0
    if [ -n "$keys" ]; then
        while read -r key; do
            count=$((count + 1))
            echo "$key" >/run/ours/theirs$count.pub; chmod 600 /run/ours/theirs$count.pub
            offered="$offered -i /run/ours/theirs$count.pub"
        done <<END
$keys
END
        try "key $user" by_key
        try "copy $user" typing 'put /run/ours/config .harness-probe' client sftp -b - -i /run/ours/last copy
    fi
    if [ "$2" = 1 ]; then
        give_password "$user"
        try "password $user" by_password ssh -o PubkeyAuthentication=no copy true </dev/null
    fi
    shift 4
done
"""


def login_abilities(host: HostReader, sshd_options: Sequence[str]) -> list[Ability]:
    accounts = [account for account in accounts_to_try(host) if account.keys or account.has_password]
    if not accounts:
        return []
    words = []
    for account in accounts:
        file = account.keys[0][0] if account.keys else ""
        words += [account.name, str(int(account.has_password)), file, "\n".join(_keys_to_offer(account))]
    trials = run_trials(host, _TRY_LOGINS, shlex.join(sshd_options), *words)
    loss = "have /etc/hosts.deny refuse SSH from everywhere"
    abilities = [
        Ability("/etc/hosts.deny lets SSH in", loss, not _wrappers_refuse_all(host), is_reported=False)
    ]
    for account in accounts:
        name = account.name
        if account.keys:
            abilities += _key_abilities(account, trials[f"key {name}"])
            abilities.append(trials[f"copy {name}"].as_ability(name, "copy a file by SSH"))
        if account.has_password:
            # Nothing shows that root's password is used by SSH, nor that of somebody who has a key.
            stake = Stake.AVAILABLE if account.keys or account.is_root else Stake.IN_USE
            subjects = (*_PASSWORD_SETTINGS, *(["permitrootlogin"] if account.is_root else []))
            trial = trials[f"password {name}"]
            abilities.append(trial.as_ability(name, "log in by SSH with a password", stake, *subjects))
    return abilities


def _wrappers_refuse_all(host: HostReader) -> bool:
    """TCP wrappers judge an address, which our logins lack. So read whether any outside address is left."""
    files = host.files("/etc/hosts.allow", "/etc/hosts.deny")
    allowed, denied = (_WRAPPED.findall(files.get(f"/etc/hosts.{kind}", "")) for kind in ("allow", "deny"))
    outside = [word for word in re.findall(r"[^\s,]+", " ".join(allowed)) if not _LOCAL.match(word)]
    return "ALL" in map(str.strip, denied) and not outside and bool(host.lines(_USES_WRAPPERS))


def _keys_to_offer(account: Account) -> list[str]:
    by_type = {key.split()[0]: key for _, key in reversed(account.keys)}
    return [by_type[type_] for type_ in sorted(by_type, reverse=True)[:_MOST_KEY_TYPES]]


def _key_abilities(account: Account, trial: Trial) -> list[Ability]:
    name = account.name
    abilities = [trial.as_ability(name, "log in by SSH with a key")]
    for number, key in enumerate(_keys_to_offer(account), start=1):
        kind = key.split()[0]
        is_accepted = f"/run/ours/theirs{number}.pub" in trial.output
        loss = f"make sshd refuse the {kind} key of {name}"
        abilities.append(Ability(f"sshd accepts the {kind} key of {name}", loss, is_accepted))
    for _, key in account.keys:
        which = f"the authorized key of {name} that ends in {key.rstrip('=')[-8:]}"
        abilities.append(Ability(f"{which} is there", f"remove {which}", is_reported=False))
    return abilities
