"""For each format: a check, untidy files that fail it, and how to list what a file sets.

Comments have the words `note1`, `note2` and so on. The listing comes from the real program where it has one.
"""

from collections.abc import Callable
from itertools import count
from random import Random
from typing import NamedTuple

_NUMBERS = count(1)
_STATEMENTS = r"sed -E ':a; /^[^#]*\\$/ { N; s/\\\n/ /; ba }; s/(^|\s)[#;].*//; s/\s+/ /g; s/^ | $//g' $file"
_VARIABLES = 'env -i dash -ac ". $file; env" | sort'


class Syntax(NamedTuple):
    path: str
    """With `{}` for the number of the case."""
    pattern: str
    value: str | None
    """What the pattern's group must be. With None, no line may match."""
    write: Callable[[Random], str]
    listing: str
    """A command that prints one setting of `$file` on each line."""
    own: str
    """A pattern for the lines of that listing which the fix is to change."""
    wanted: str | None = None
    """What they must all be afterwards. With None, they must be gone."""


def note(rng, mark="#"):
    return f"{mark} note{next(_NUMBERS)}" + rng.choice(["", "", ', "a b"', "; x=1", " it's"])


def maybe(rng, text):
    return rng.choice(["", text])


def mixed(rng, own, others):
    """The setting itself, among some of the others."""
    return rng.sample(chosen := [own, *rng.sample(others, rng.randint(1, len(others)))], len(chosen))


def lines(own, others, *, top="", comments_after=False):
    def write(rng):
        text = top
        for line in mixed(rng, rng.choice(own), others):
            after = maybe(rng, f" {note(rng)}") if comments_after else ""
            text += maybe(rng, f"{note(rng)}\n") + f"{line}{after}\n"
        return text.removesuffix(maybe(rng, "\n"))

    return write


def apt(rng):
    others = [
        'Acquire::Retries "7";',
        'APT::Install-Recommends-Not "1";',
        'Dir::Own "a; b // c #d";',
        'Binary::own { APT::Install-Recommends "1"; };',
        'Own { List { "a"; "b"; }; };',
        'APT { Install-Recommends "true"; Install-Suggests "1"; };',
    ]
    own = rng.choice(["APT::Install-Recommends", "apt::install-recommends"]) + rng.choice([" ", "\t", "\n "])
    text = ""
    for statement in mixed(rng, own + rng.choice(['"1";', '"yes" ;', "true;"]), others):
        text += statement + rng.choice([" ", " ", "\n", f" {note(rng, '//')}\n", f" {note(rng, '/*')} */\n"])
    return f"{text}\n"


def sudoers(*own, scopes=("",)):
    others = ["env_reset", "!lecture", "passwd_tries = 2", 'passprompt="a, logfile=b #c"', r"mailsub=a\,b"]
    others += ['env_keep += "A B"', "authfail_message=no"]

    def write(rng):
        text = "alice ALL = (root) /bin/ls, \\\n  /bin/id\nDefaults:carol !fqdn, insults\n"
        for _ in range(rng.randint(1, 2)):
            first, *rest = mixed(rng, rng.choice(own), rng.sample(others, 3))[: rng.randint(2, 4)]
            text += f"Defaults{rng.choice(scopes)} {first}"
            text += "".join(rng.choice([", ", " , ", ", \\\n\t", " \\\n , "]) + option for option in rest)
            text += maybe(rng, f" {note(rng)}") + "\n"
        return text + maybe(rng, f"Defaults{rng.choice(scopes)} {rng.choice(own)}\n")

    return write


def rsyslog(rng):
    def call(name, *parameters):
        gaps = [" ", "\n  ", f" {note(rng)})\n  "]
        inside = rng.choice(gaps).join(rng.sample(parameters, len(parameters)))
        return name + "(" + maybe(rng, "\n  ") + inside + ")"

    def template():
        return call("template", f'name="keep{next(_NUMBERS)}"', 'type="string"', r'string="a) \"#\n"')

    text = ""
    for kind, old in rng.sample([("udp", "$UDPServerRun"), ("tcp", "$InputTCPServerRun")], rng.randint(1, 2)):
        if rng.random() < 0.3:
            text += f"\n$ModLoad im{kind}\n{old} 514\n"
            continue
        text += f'\nmodule(load="im{kind}"{maybe(rng, chr(10))})'
        listener = call("input", f'type="im{kind}"', 'port="514"', 'name="a)b"')
        for statement in mixed(rng, listener, [template(), template()]):
            text += rng.choice([" ", "\n", f" {note(rng)}\n"]) + statement
    return f"{text}\n*.* /var/log/keep0\n"


def pam(*own):
    def write(rng):
        text = "auth required pam_unix.so nullok rounds=1\npassword requisite pam_pwquality.so retry=3\n"
        text += "password [success=1 default=ignore] pam_unix.so obscure"
        for argument in mixed(rng, rng.choice(own), ["yescrypt", "nullok_secure", "min_rounds=2"]):
            text += rng.choice([" ", " ", "\t", " \\\n  "]) + argument
        comment = rng.choice(["", f" {note(rng)}", f" {note(rng)} {own[0]} use_authtok", note(rng)])
        return f"{text}{comment}\npassword requisite pam_deny.so\n"

    return write


def variables(own):
    def write(rng):
        text = ""
        for each in mixed(rng, rng.choice(own), ["A=1", 'B="x #y; z"', "C='p q'", f"NOT_{own[0]}"]):
            text += each + rng.choice(["\n", "\n", "; ", " ", f" {note(rng)}\n"])
        return f"{text}\n"

    return write


_SUDO = "cvtsudoers --output-format=csv $file"
_SCOPES = ("", ":alice,bob", ":alice, bob", ':"%a b"', "!/bin/ls", ">#0", "@host")
_PAM = _STATEMENTS.replace(r"(^|\s)[#;]", "#") + " | awk '{ for (i = 2; i <= NF; i++) print $1, $i }'"

SYNTAXES = {
    "apt": Syntax(
        "/etc/apt/apt.conf.d/60case{}", r"(?i)^\s*APT::Install-Recommends\s+(.*)$", '"0";', apt,
        "apt-config dump", "(?i)^APT::Install-Recommends ", '(?i)APT::Install-Recommends "0";',
    ),
    "sudoers, a value": Syntax(
        "/etc/sudoers.d/case{}", r'^Defaults\s(?:[^"\n]*[ ,])?logfile\s*=\s*"?([^",\s]+)"?.*$', "/var/log/s",
        sudoers('logfile="/var/log/sudo #1.log"', "logfile = /a", "!logfile", 'logfile="/a,b"'),
        _SUDO, "^defaults,,logfile,", "defaults,,logfile,=,/var/log/s",
    ),
    "sudoers, a forbidden option": Syntax(
        "/etc/sudoers.d/case{}", r"^(?!#).*\s!authenticate.*$", None,
        sudoers("!authenticate", scopes=_SCOPES), _SUDO, ",authenticate,",
    ),
    "rsyslog": Syntax(
        "/etc/rsyslog.d/case{}.conf", r'^\s*(?:\$ModLoad |(?:module\(load|input\(type)=")im(?:tcp|udp).*$',
        None, rsyslog,
        r"rsyslogd -N1 2>/dev/null && sed -E 's/(^|\s)#.*//' $file | grep -oE 'keep[0-9]+|im..p|514'",
        "im..p|514",
    ),
    "PAM, a value": Syntax(
        "/etc/pam.d/case{}", r"^password\s.*pam_unix\.so.*\srounds=(\d+)", "9", pam("rounds=5", ""),
        _PAM, "^password rounds=", "password rounds=9",
    ),
    "PAM, a forbidden argument": Syntax(
        "/etc/pam.d/case{}", r"^password\s.*pam_unix\.so.*\snullok\b.*$", None, pam("nullok"),
        _PAM, "^password nullok$",
    ),
    "PAM module": Syntax(
        "/etc/security/pwquality.conf.d/case{}.conf", r"^minlen *= *(\d+)", "14",
        lines(["minlen = 6", "minlen=6"], ["minclass = 2", "badwords = minlen"], comments_after=True),
        _STATEMENTS, "^minlen", "minlen ?= ?14",
    ),
    "shell variables": Syntax(
        "/etc/default/case{}", "^MODE=(.*)$", "safe",
        variables(["MODE=a", 'MODE="a #b"', 'MODE="a \\\nb"']),
        _VARIABLES, "^MODE=", "MODE=safe",
    ),
    "profile": Syntax(
        "/etc/profile.d/case{}.sh", r"^[^#\n]*\bTMOUT=(\d+)", "900", variables(["TMOUT=9999"]),
        _VARIABLES, "^TMOUT=", "TMOUT=900",
    ),
    "sshd": Syntax(
        "/etc/ssh/sshd_config.d/case{}.conf", r"^\s*(?i:MaxAuthTries)[ \t]+(\d+)", "4",
        lines(["MaxAuthTries 9", " maxauthtries\t9", "MaxAuthTries 9 # C:\\"],
              ["MaxSessions 3", 'Banner "/a #b"', "SetEnv MaxAuthTries=9"], comments_after=True),
        "mkdir -p /run/sshd; sshd -T", "^maxauthtries", "maxauthtries 4",
    ),
    "name and value": Syntax(
        "/etc/ssh/ssh_config.d/case{}.conf", r"^\s*ConnectTimeout[ \t]+(\d+)", "4",
        lines(["ConnectTimeout 9"], ["ConnectionAttempts 3", 'IdentityFile "/a #b"'], comments_after=True),
        "ssh -TG own", "^connecttimeout", "connecttimeout 4",
    ),
    "modprobe": Syntax(
        "/etc/modprobe.d/case{}.conf", r"^install +udf +(\S+).*$", "/bin/false",
        lines(["install udf /bin/true", "install udf /bin/true \\\n blacklist a"],
              ["install udfs /bin/true", "options a b=1 \\\n c=2", "install b /bin/echo \\\n install udf a"]),
        "modprobe --showconfig --config $file", "^install udf ", "install udf /bin/false.*",
    ),
    "modprobe, a forbidden line": Syntax(
        "/etc/modprobe.d/case{}.conf", r"^options +a +b=1\b.*$", None,
        lines(["options a b=1", "options a b=1 \\\n blacklist c"], ["options aa b=1", "blacklist d"]),
        "modprobe --showconfig --config $file", "^options a ",
    ),
    "a list": Syntax(
        "/etc/case{}.list", r"^/sbin/nologin$", None,
        lines(["/sbin/nologin"], ["/usr/sbin/nologin", "/sbin/nologin.real"]), _STATEMENTS, "^/sbin/nologin$",
    ),
    "chrony": Syntax(
        "/etc/chrony/conf.d/case{}.conf", r"^cmdport +(\d+)", "0",
        lines(["cmdport 323"], ["port 0", "makestep 1 3", "bindcmdaddress 127.0.0.1"]),
        "chronyd -p -f $file", "^cmdport", "cmdport 0",
    ),
    "sysctl": Syntax(
        "/etc/sysctl.d/case{}.conf", r"^kernel\.sysrq *= *(\d+)", "0",
        lines(["kernel.sysrq=1", "kernel.sysrq = 1"], ["kernel.sysrq_x = 1", "kernel.core_pattern = |a b"]),
        _STATEMENTS, r"^kernel.sysrq\b", "kernel.sysrq ?= ?0",
    ),
    "limits": Syntax(
        "/etc/security/limits.d/case{}.conf", r"^\*\s+hard\s+core\s+(\d+)", "0",
        lines(["* hard core 9", "*\thard\tcore\t9"], ["* soft core 9", "@a hard core 9"],
              comments_after=True),
        _STATEMENTS, r"^\* hard core", r"\* hard core 0",
    ),
    "audit": Syntax(
        "/etc/audit/rules.d/case{}.rules", r"^-b +(\d+)", "8192",
        lines(["-b 64"], ["--backlog_wait_time 64", "-w /etc/a-b -p wa -k b"]),
        _STATEMENTS, "^-b ", "-b 8192",
    ),
    "systemd": Syntax(
        "/etc/systemd/journald.conf.d/case{}.conf", r"^Storage=(\w+)", "persistent",
        lines(["Storage=auto", "Storage=auto \\\n none"], ["Seal=no", "MaxFileSec=1h \\\n 2min"],
              top="[Journal]\n"),
        _STATEMENTS, "^Storage", "Storage=persistent",
    ),
    "INI": Syntax(
        "/etc/sssd/conf.d/case{}.conf", r"^\[pam\]\n(?:[^\[\n].*\n)*?days *= *(\d+)", "1",
        lines(["days = 9", "days=9"], ["days_left = 9", "list = a;b"], top="[nss]\ndays = 9\n[pam]\n"),
        rf"{_STATEMENTS} | awk '/^\[/ {{ section = $0 }} /./ {{ print section, $0 }}'", r"^\[pam\] days\b",
        r"\[pam\] days ?= ?1",
    ),
}  # fmt: skip
