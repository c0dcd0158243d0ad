"""Tell a command that only looks at the host from one that may change it."""

import re

from harness.fixes.shell.commands.command import SimpleCommand
from harness.fixes.shell.commands.programs import AWKS, PROGRAMS, READ_ONLY
from harness.fixes.shell.values import is_known

# These only read, unless they are given this option.
_WRITING_OPTION = {"sed": "i", "sort": "o", "date": "s", "oscap": "remediate"}
# `system(...)`, or a `print` into a file or a pipe. The quote tells it from a comparison such as `$3 > 999`.
_AWK_WRITES = re.compile(r'system\s*\(|\bprintf?\b[^;{}\n]{0,200}[>|]\s*"(?!/dev/)')
_VERSION_BY_SMALL_V = (
    "perl",
    "ruby",
    "php",
    "nginx",
    "apache2",
    "httpd",
    "rsyslogd",
    "chronyd",
    "sshd",
    "nft",
)
_CURL_WRITES = ("o", "O", "X", "d", "F", "T", "K", "remote", "request", "json", "form", "upload")
_LOG_CLEARING_OPTIONS = ("vacuum", "rotate", "flush", "C")
# What is sourced from these sets variables and defines functions, as /etc/os-release does.
_SYSTEM_FOLDERS = ("/etc/", "/lib/", "/usr/lib/", "/usr/share/")


def only_reads(command: SimpleCommand) -> bool:
    """False when in doubt, so a program that we do not know is taken to change the host."""
    name = command.name
    if name in READ_ONLY or command.has("help", "version") or _asks_for_version(command):
        return True
    if name in _WRITING_OPTION:
        return not command.has(_WRITING_OPTION[name])
    if name in AWKS:
        return command.option("i") != "inplace" and not _AWK_WRITES.search(command.first_operand)
    match name:
        case "perl":
            # With -p or -n it is a filter, like sed.
            return command.has("p", "n") and not command.has("i")
        case "find":
            # What `-exec` runs has been split off, and is judged by itself.
            return "-delete" not in command.operands
        case "journalctl" | "dmesg":
            return not any(option.startswith(_LOG_CLEARING_OPTIONS) for option, _ in command.options)
        case "sysctl":
            return _sysctl_only_reads(command)
        case "mount" | "hostname" | "hostnamectl" | "timedatectl" if not command.operands:
            # Bare, they print the present state. `mount -a` and `hostname -F` act on what a file says.
            return not command.has("a", "F")
        case "." | "source":
            return command.first_operand.startswith(_SYSTEM_FOLDERS)
    return _only_asks(command) or _has_reading_verb(command)


def _only_asks(command: SimpleCommand) -> bool:
    """For the programs with which a script checks on its own work."""
    match command.name:
        case "faillock" | "faillog" | "pam_tally2":
            return not command.has("reset", "r", "m", "l")
        case "curl":
            return not any(option.startswith(_CURL_WRITES) for option, _ in command.options)
        case "nc" | "ncat":
            return command.has("z")
        case "openssl":
            return command.first_operand in ("verify", "ciphers", "s_client")
        case "systemctl" if not command.operands:
            return True
        case "ip" | "nmcli" if len(command.operands) == 1:
            return True  # An object with no verb is listed.
    return False


def _asks_for_version(command: SimpleCommand) -> bool:
    words = [*command.dashed_options(), *command.operands]
    if words == ["-v"]:  # To most programs it means "verbose".
        return command.name in _VERSION_BY_SMALL_V
    return words == ["-V"] or (words[:1] == ["version"] and not command.is_redirection)


def _sysctl_only_reads(command: SimpleCommand) -> bool:
    if command.has("p", "system"):
        return False
    # An unknown operand may well hold a `=`.
    return all("=" not in operand and is_known(operand) for operand in command.operands)


def _has_reading_verb(command: SimpleCommand) -> bool:
    usage = PROGRAMS.get(command.name)
    if usage is None:
        return False
    words = command.dashed_options()
    if command.name in ("service", "ip", "nmcli"):
        words += command.operands[1:2]  # Their verb comes second: `service ssh status`, `ip addr show`.
    else:
        words += command.operands[:1]
    return any(_is_among(word, usage.reading) for word in words)


def _is_among(word: str, verbs: tuple[str, ...]) -> bool:
    for verb in verbs:
        if verb.endswith("*") and word.startswith(verb[:-1]):
            return True
    return word in verbs
