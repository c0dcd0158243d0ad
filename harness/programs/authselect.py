"""authselect writes PAM's shared stacks and nsswitch.conf from a profile. The usual names are links to those.

An edit through such a link is lost when it next writes them. Until version 1.3 it also makes `authselect
check` fail, and the content's own fixes then refuse to run.
"""

import re
from collections.abc import Sequence
from posixpath import basename
from textwrap import indent

from harness.core.effective import Effective
from harness.core.survey import Ability, Stake
from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.programs.base import Program
from harness.programs.edits import Edit, NeedsPerson, command
from harness.programs.reader import HostReader

STACKS = ("system-auth", "password-auth", "postlogin", "fingerprint-auth", "smartcard-auth")
_FOLDER = "/etc/authselect"
_FEATURES = {
    "pam_faillock.so": "with-faillock",
    "pam_pwhistory.so": "with-pwhistory",
    "nullok": "without-nullok",
}
_CUSTOM = "hardening"
"""The name that the SCAP Security Guide's fixes give their profile too."""
_FAULTS = rf"""# Prints what keeps authselect from writing its files again with no loss.
authselect_faults() {{
    local said file chosen
    said=$(authselect check 2>&1) || {{ echo "$said" | sed -n 1p; return; }}
    chosen=$(authselect current --raw)
    for file in {" ".join(STACKS)} nsswitch.conf; do
        said=$(authselect test $chosen --${{file%.conf}} | sed '1d; /^#/d; /^\s*$/d')
        [ -z "$said" ] || [ "$said" = "$(sed '/^#/d; /^\s*$/d' {_FOLDER}/$file)" ] ||
            echo "{_FOLDER}/$file is not what its profile gives"
    done
}}"""
_LIST_FAULTS = f"""{_FAULTS}
need authselect; [ -s {_FOLDER}/authselect.conf ] || exit 127
authselect_faults
"""
SHELL_FUNCTIONS = (
    _FAULTS,
    rf"""# [feature=NAME] change_stacks FILE...: call `change` on each, or on its template if authselect
# writes it. A profile of our own is made only if the feature is not enough.
change_stacks() {{
    local stack faults profile features trial
    for stack; do
        [ -f "$stack" ] || continue
        [[ $(readlink -f "$stack") == {_FOLDER}/* ]] || {{ change "$stack"; continue; }}
        trial=$(mktemp); cat "$stack" >"$trial"
        if [ -n "$feature" ] || {{ change "$trial"; ! cmp -s "$stack" "$trial"; }}; then
            faults=$(authselect_faults); [ -z "$faults" ] || stop "authselect is not sound: $faults"
            read -r profile features < <(authselect current --raw)
            if [ -n "$feature" ] && authselect list-features "$profile" | grep -qxF -- "$feature"; then
                authselect enable-feature "$feature"; features+=" $feature"
            fi
            cat "$stack" >"$trial"; change "$trial"
        fi
        if ! cmp -s "$stack" "$trial"; then
            if [[ $profile != custom/* ]]; then
                (umask 022; authselect create-profile {_CUSTOM} --base-on "$profile")
                profile=custom/{_CUSTOM}
            fi
            stack={_FOLDER}/$profile/$(basename "$(readlink -f "$stack")")
            [ ! -L "$stack" ] || stop "$stack is a link to another profile; put a copy in its place"
            change "$stack"; authselect select --quiet "$profile" $features
        fi
        rm "$trial"
    done
}}""",
)


class Authselect(Program):
    name = "authselect"
    files = (f"{_FOLDER}/*", "/var/lib/authselect/*", "/usr/share/authselect/*")
    editable_files = ()
    kinds = ("symlink",)
    depends_on = ("/etc/pam.d/*", "/etc/nsswitch.conf")

    def effective(self, query: SettingQuery, host: HostReader) -> ProgramAnswer | None:
        """A link is worth something only if it leads to what a profile gives."""
        test = query.test
        if test is None or not query.path.startswith("/etc/pam.d/") or basename(query.path) not in STACKS:
            return None
        wanted = "one that gives the stacks"
        if faults := host.lines(_LIST_FAULTS):
            reading = Reading(None, when=f"in force ({faults[0]})", items=[])
            return ProgramAnswer(self.name, "profile", wanted, [reading], "authselect check", faults[0])
        profile = host.output("authselect current --raw").strip()
        reading = Reading(profile, f"{_FOLDER}/authselect.conf", items=[item.fields for item in test.items])
        return ProgramAnswer(self.name, "profile", wanted, [reading], "authselect current --raw", profile)

    def enforce(self, effective: Effective) -> list[Edit] | None:
        raise NeedsPerson(f"Decide which edits by hand belong in a custom profile: {effective.in_words}.")

    def abilities(self, host: HostReader) -> list[Ability]:
        faults = host.lines(_LIST_FAULTS)
        name, loss = "authselect manages its files", "change authselect's files behind its back"
        return [Ability(name, loss, not faults, "; ".join(faults), Stake.SIDE_EFFECT)]


def through_profile(
    commands: Sequence[str], path: str, subject: str = "", also: Sequence[str] = ()
) -> list[str]:
    """Make commands that edit a stack, or a glob of them, edit the profile where authselect writes the stack.

    `subject` is the module or argument that they are about. The stacks in `also` get the same edit.
    The script needs `SHELL_FUNCTIONS`.
    """
    word = command(path)
    body = re.sub(rf"(?<=\s){re.escape(word)}(?=\s|$)", '"$1"', "\n".join(commands)) or ":"
    feature = f"feature={_FEATURES[subject]} " if subject in _FEATURES else ""
    return [f"change() {{\n{indent(body, '    ')}\n}}", f"{feature}{command('change_stacks', path, *also)}"]
