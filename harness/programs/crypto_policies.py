"""crypto-policies: `update-crypto-policies` turns the policy in `config` into a file for each library.

Such a back end is in force only where its program includes it, and sets nothing of its own before that.
"""

import re
from collections.abc import Sequence
from contextlib import suppress

from harness.core.effective import Effective
from harness.core.fix import Change
from harness.core.login import Login
from harness.oval.line_matcher import LineMatcher
from harness.oval.paths import FoundLine
from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.programs import sshd
from harness.programs.base import Decision, Program
from harness.programs.edits import Edit, NeedsPerson, command, literal
from harness.programs.formats import WantedLine
from harness.programs.reader import HostReader, NotInstalled

_FOLDER = "/etc/crypto-policies"
_NAMING = (f"{_FOLDER}/config", f"{_FOLDER}/state/current")
_CLIENT = f"{_FOLDER}/back-ends/openssh.config"
_UPDATE = "update-crypto-policies"
_NAME = re.compile(r"[A-Za-z][\w.:-]*")
_KEYWORDS = ("Ciphers", "MACs", "KexAlgorithms", "HostKeyAlgorithms", "PubkeyAcceptedAlgorithms")
_REMEDY = f"Choose a policy that all clients can use, with {_UPDATE}."
# For a copy of the host. The first word is `failed`, `applied` or `stale`. The state is not always there, and
# a back end may have been edited by hand, so it takes both to differ.
_REGENERATE = f"""
need {_UPDATE}; cd {_FOLDER} || exit 127
digest() {{ cat "$@" 2>&1 | cksum; }}
state=$(digest state/CURRENT.pol) back_ends=$(digest back-ends/*)
said=$({_UPDATE} --no-reload 2>&1 >/dev/null) || {{ echo failed $(echo "$said" | tail -n 2); exit; }}
[ "$state" = "$(digest state/CURRENT.pol)" ] || [ "$back_ends" = "$(digest back-ends/*)" ] &&
    echo applied $({_UPDATE} --show) || echo stale $({_UPDATE} --show)
"""
_ASK_CLIENT = "need ssh; ssh -G -T -F /etc/ssh/ssh_config host.invalid"
_SETS_FIPS = re.compile(r"""^[^#\n]*(?:=|--set\s+)["']?FIPS\b""", re.IGNORECASE | re.MULTILINE)
_FIPS_KEYS = ("ssh-rsa", "ecdsa-sha2-")
_REQUIRE_FIPS_KEYS = r"""# The FIPS policy has no Ed25519.
require_fips_keys() {
    local keys
    while read -r keys; do
        ! grep -qs '^[^#]*ssh-ed25519' "$keys" || grep -qE '^[^#]*(ssh-rsa|ecdsa-sha2-)' "$keys" ||
            stop "the FIPS policy would refuse every key in $keys; add an RSA or ECDSA key first"
    done < <(getent passwd | cut -d : -f 6 | sed 's|$|/.ssh/authorized_keys|')
}"""


class CryptoPolicies(Program):
    name = "crypto-policies"
    files = (f"{_FOLDER}/*",)
    services = sshd.Sshd.services
    decisions = (
        Decision(
            f"{_FOLDER}/policies/*",
            "",
            "when to change the crypto policy, which may shut clients out",
            is_site_value=False,
        ),
    )

    def load_errors(self, host: HostReader) -> list[str]:
        outcome, said = _regenerate(host)
        return [said] if outcome == "failed" else []

    def effective(self, query: SettingQuery, host: HostReader) -> ProgramAnswer | None:
        if query.path in _NAMING:
            return self._policy_in_force(query, host)
        asked = re.search(rf"({'|'.join(_KEYWORDS)})[\s=]+([^\s']+)", query.last_line)
        if asked is None or query.path not in (sshd.POLICY, _CLIENT):
            return None
        keyword, wanted = asked.groups()
        if query.path == sshd.POLICY:
            value, source = sshd.value_and_source(host, keyword)
            who, how = "for sshd", "sshd -T"
        else:
            printed = sshd.parse(host.lines(_ASK_CLIENT))
            value = next((each.value for each in printed if each.keyword == keyword.lower()), None)
            source, who, how = None, "for ssh", "ssh -G HOST"
        # A site may narrow the policy's list, or put it in another order.
        is_within = value is not None and set(value.split(",")) <= set(wanted.split(","))
        lines = query.with_value(wanted, value, wanted if is_within else None)
        reading = Reading(value, source, who, lines)
        return ProgramAnswer(self.name, keyword, wanted, [reading], how, f"{keyword.lower()} {value}")

    def _policy_in_force(self, query: SettingQuery, host: HostReader) -> ProgramAnswer | None:
        wanted = query.last_line.strip()
        if not _NAME.fullmatch(wanted):
            return None
        outcome, said = _regenerate(host)
        if outcome != "applied":
            when = f"that loads ({said})" if outcome == "failed" else f"applied, though its file names {said}"
            return ProgramAnswer(self.name, "policy", wanted, [Reading(None, _NAMING[0], when)])
        readings = [Reading(said, _NAMING[0], lines=[said])]
        with suppress(NotInstalled):
            readings += _overrides(host)
        return ProgramAnswer(self.name, "policy", wanted, readings, f"{_UPDATE} --show", said)

    def enforce(self, effective: Effective) -> list[Edit] | None:
        source = effective.source or ""
        if source == _NAMING[0]:
            return _set_policy(effective.wanted or "")
        keyword = next((each for each in _KEYWORDS if each in f"{effective.setting} {effective.value}"), None)
        if keyword is None or not sshd.Sshd().edits(source):
            raise NeedsPerson(f"Find out why the policy's back end does not hold: {effective.in_words}.")
        # Those in `Match` blocks are the site's exceptions.
        script = rf"/^\s*Match\s/I,$b; /^\s*{literal(keyword)}(\s|=)/I s/^/# /"
        purpose = f"Comment out {keyword} in {source}, which overrides the policy."
        return [Edit(purpose, (command("edit", script, source),)), *sshd.Sshd().reload("")]

    def locks_out(self, change: Change, script: str, login: Login) -> str | None:
        is_fips = (change.command, change.value) == ("fips-mode-setup", "--enable") or (
            change.command == _UPDATE and _SETS_FIPS.search(script)
        )
        if is_fips and login.key_types and not any(each.startswith(_FIPS_KEYS) for each in login.key_types):
            return (
                f"sets the FIPS policy, which refuses Ed25519 keys, and {login.user} has no RSA or ECDSA key"
            )
        return None

    def advice(self, matcher: LineMatcher, line: str) -> str | None:
        if matcher.failing.lacks_input or not _is_generated(matcher.path or ""):
            return None
        return f"Do not edit that file. {_REMEDY}"

    def check_editable(self, matcher: LineMatcher, path: str, line: str) -> None:
        """A policy is set only if the rule names that one. A pattern may allow several."""
        is_named = path in _NAMING and matcher.failing.expected.states and _NAME.fullmatch(line)
        if _is_generated(path) and not is_named:
            raise NeedsPerson(f"The rule reads {path}, which no fix may write. {_REMEDY}")

    def set_line(self, wanted: WantedLine) -> list[Edit]:
        return _set_policy(wanted.text) if wanted.path in _NAMING else super().set_line(wanted)

    def remove_line(self, matcher: LineMatcher, found: FoundLine) -> list[Edit]:
        raise NeedsPerson(f"Decide how to do without `{found.text.strip()}` in {found.path}. {_REMEDY}")

    def remove_repeats(self, matcher: LineMatcher, lines: Sequence[FoundLine]) -> list[Edit]:
        return self.remove_line(matcher, lines[-1])

    def reload(self, line: str) -> list[Edit]:
        return [Edit("Write the back ends again.", (_UPDATE,)), *sshd.Sshd().reload("")]


def _is_generated(path: str) -> bool:
    return path.startswith((_NAMING[0], f"{_FOLDER}/back-ends/", f"{_FOLDER}/state/"))


def _regenerate(host: HostReader) -> tuple[str, str]:
    host.output(f"need {_UPDATE}")  # Most hosts have none, and a copy takes time.
    outcome, _, said = host.output_in_a_copy(_REGENERATE).strip().partition(" ")
    return outcome, said


def _set_policy(name: str) -> list[Edit]:
    commands = [command(_UPDATE, "--set", name)]
    if name.upper().partition(":")[0] == "FIPS":
        commands.insert(0, f"[[ $({_UPDATE} --show) == FIPS* ]] || require_fips_keys")
    edit = Edit(f"Set the crypto policy {name}.", tuple(commands), functions=(_REQUIRE_FIPS_KEYS,))
    return [edit, *sshd.Sshd().reload("")]


def _overrides(host: HostReader) -> list[Reading]:
    """Return the settings of sshd's own that let in what the policy does not."""
    back_end = "".join(host.files(sshd.POLICY).values())
    readings = []
    for keyword in _KEYWORDS:
        allowed = re.search(rf"(?:^|-o){keyword}[ =]([^\s']+)", back_end, re.MULTILINE)
        value, source = sshd.value_and_source(host, keyword) if allowed else (None, None)
        if allowed and value and source not in (None, sshd.POLICY):
            beyond = [name for name in value.split(",") if name not in allowed[1].split(",")]
            if beyond:
                readings.append(Reading(f"overridden by {keyword} {','.join(beyond)}", source, "for sshd"))
    return readings
