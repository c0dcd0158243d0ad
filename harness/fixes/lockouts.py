"""Whether a rule would take away the harness's own login or sudo.

A run reverts such a fix like any other that fails a health check, so the rule can never pass. It is cheaper
to know beforehand. This goes by what the fix does or the check wants, and so is a warning and no proof.
"""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from harness.core.explanation import Cause, Explanation
from harness.core.fix import CONTENT_ACTIONS, Action, Change
from harness.core.login import Login
from harness.fixes import shell

ADVICE = "list it in `run.hold` or waive it, and apply it by other means after the run"
KEYWORDS = re.compile(r"NOPASSWD|!authenticate|requiretty|NOEXEC|PermitRootLogin|PubkeyAuthentication")
"""A rule with no script is worth scanning for a lock-out if its description has one of these."""

_SSHD_NAMES = re.compile(r"(?:open)?sshd?(?:-server|\.service|\.socket)?")
_TAKES_AWAY = ("remove", "purge", "erase", "stop", "disable", "mask")
_PASSWORDLESS = ("NOPASSWD", "!authenticate")
_SUDO_DEFAULT = re.compile(r"\s*Defaults\s[^#]*(?<![!\w])(requiretty|noexec)\b")
_REQUIRED_MODULE = re.compile(r"\b(?:auth|account|session) +requi(?:red|site) +(pam_\w+\.so)")
_OUR_PAM_STACKS = re.compile(r"/etc/pam\.d/(?:sshd|sudo|common-\w+|(?:system|password)-auth)")
_DROPS_BY_DEFAULT = re.compile(
    r"\bINPUT +DROP\b|\bufw +(?:--force +|-f +)?enable\b|--set-default-zone[= ]drop"
)
_LETS_SSH_IN = re.compile(r"\b(?:22|ssh)\b|OpenSSH")


def lockout(script: str | None, explanation: Explanation | None, login: Login) -> str | None:
    """How the rule would lock us out, in words that follow "it"."""
    if script:
        return _by_changes(shell.changes_of(script), script, login)
    if explanation is None:
        return None
    # What any fix would have to do.
    changes = []
    forbidden = ""
    for finding in explanation.findings:
        if finding.option == 0 and finding.cause is Cause.FORBIDDEN_LINE:
            changes.append(Change(Action.EDIT, "", finding.path))
            forbidden += finding.found
        elif finding.option == 0 and finding.example:
            changes.append(Change(Action.APPEND, "", finding.path, (finding.example,)))
    return _by_changes(changes, forbidden, login)


def _by_changes(changes: Sequence[Change], text: str, login: Login) -> str | None:
    for change in changes:
        if how := _by_change(change, text, login):
            return how
    if _DROPS_BY_DEFAULT.search(text) and not _LETS_SSH_IN.search(text):
        return "has the firewall drop new connections, with no exception for SSH"
    return None


def _by_change(change: Change, text: str, login: Login) -> str | None:
    subject = change.subject or ""
    is_our_way_in = _SSHD_NAMES.fullmatch(subject) or (subject == "sudo" and login.uses_sudo)
    if is_our_way_in and change.value in _TAKES_AWAY:
        return f"takes away {subject}"
    if change.action not in CONTENT_ACTIONS:
        return None
    if subject.startswith("/etc/ssh/sshd_config"):
        return _by_sshd_settings(change.lines, login)
    if subject.startswith("/etc/sudoers") and login.uses_sudo:
        return _by_sudoers(change, text, login)
    if _OUR_PAM_STACKS.fullmatch(subject) and login.pam_modules:
        for module in _REQUIRED_MODULE.findall(text):
            if module not in login.pam_modules:
                return f"has PAM require {module}, which the host lacks"
    return None


def _by_sshd_settings(lines: Sequence[str], login: Login) -> str | None:
    for line in lines:
        keyword, *values = line.replace("=", " ").split() or [""]
        if _refuses_us(keyword.lower(), values, login):
            return f"sets `{line.strip()}`, and we log in as {login.user}, with a key"
    return None


def _refuses_us(keyword: str, values: list[str], login: Login) -> bool:
    names = login.groups if keyword.endswith("groups") else (login.user,)
    # A user's pattern may end in the hosts from which they come.
    names_us = any(fnmatchcase(name, value.partition("@")[0]) for name in names for value in values)
    match keyword:
        case "permitrootlogin":
            return login.user == "root" and values in (["no"], ["forced-commands-only"])
        case "pubkeyauthentication":
            return values == ["no"]
        case "authenticationmethods":
            return "publickey" not in values and "any" not in values
        case "allowusers" | "allowgroups":
            return not names_us
        case "denyusers" | "denygroups":
            return names_us
    return False


def _by_sudoers(change: Change, text: str, login: Login) -> str | None:
    for line in change.lines:
        if default := _SUDO_DEFAULT.match(line):
            return f"sets `Defaults {default[1]}`, under which our commands cannot run"
    if change.action is not Action.EDIT or change.lines:
        return None
    ours = [word for word in _PASSWORDLESS if word in login.sudo_rights] or ["NOPASSWD"]
    # As a pattern may spell it.
    plain = text.replace("\\", "")
    if all(word in plain for word in ours):
        return f"takes {' and '.join(ours)} out of sudoers, and our sudo cannot give a password"
    return None
