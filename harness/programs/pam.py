"""PAM's stacks. PAM has no checker, and meets a bad line only when somebody tries to log in.

A fix puts an argument on the line that is there, and a new line only in its module's known place. One in
the wrong place locks everybody out, or lets anybody in.
"""

import re
from collections.abc import Sequence
from posixpath import basename

from msgspec.structs import replace

from harness.core.effective import Effective
from harness.core.fix import CONTENT_ACTIONS, Change
from harness.core.login import Login
from harness.core.survey import Ability, Stake
from harness.oval import variables
from harness.oval.line_matcher import LineMatcher, unmet_on_same_file
from harness.oval.paths import FoundLine
from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.oval.samples import PLACEHOLDER, Sample
from harness.programs import authselect
from harness.programs.base import Program
from harness.programs.edits import (
    Edit,
    NeedsPerson,
    command,
    grep,
    literal,
    require_file,
)
from harness.programs.formats import (
    WantedLine,
    as_fragment,
    first_accepted,
)
from harness.programs.local_login import HASH, new_password_hash
from harness.programs.pam_stack import (
    CONTROLS,
    INCLUDES,
    UNIX,
    PamLine,
    Services,
    lines_in_force,
    parse,
    read_services,
    service_names,
    stack,
)
from harness.programs.reader import HostReader, NotInstalled

LIST_MODULES = "ls /lib*/security /lib/*/security /usr/lib*/security /usr/lib/*/security 2>/dev/null || true"
_EXAMPLE = re.compile(r"\s*-?(auth|account|password|session)\s*(\[.*?\]|\S*?)\s*(pam_\w+\.so)([^#\n]*)")
"""A line that was written out from a check's pattern, which may leave out the control and the spaces."""
_ARGUMENT = re.compile(r"[a-z][a-z0-9_]{2,}(?:=\w+)?")
_TYPES = ("auth", "account", "password", "session")
_ACTIONS = re.compile(r"\[\s*(?:[a-z_]+\s*=\s*(?:ignore|bad|die|ok|done|reset|\d+)\s*)+\]", re.IGNORECASE)
_REQUIRED_MODULE = re.compile(r"\b(?:auth|account|session) +requi(?:red|site) +(pam_\w+\.so)")
_LOGIN_STACKS = re.compile(r"/etc/pam\.d/(?:sshd|sudo|common-\w+|(?:system|password)-auth)")
_SERVICES = ("login", "sshd", "su", "passwd")
_SHARED_STACK = re.compile(r"common-.*|.*-auth|postlogin")
_GATES = ("pam_wheel.so", "pam_access.so", "pam_faillock.so", "pam_pwquality.so", "pam_pwhistory.so")
"""The modules that are in force as soon as PAM reaches them."""
# Not among the trials as a user, for which the stacks are edited first.
_TRY_PAM_AUTH_UPDATE = """
need pam-auth-update
said=$(DEBIAN_FRONTEND=noninteractive pam-auth-update --package 2>&1) || exit 0
case $said in *"ocal modifications"*) ;; *) echo managed ;; esac
"""
_FAILLOCK_STEPS = ("preauth", "authfail", "authsucc")
_HASHES = ("sha512", "sha256", "yescrypt", "gost_yescrypt", "blowfish", "bigcrypt", "md5")
# pam-auth-update keeps the lines above this comment, and stops managing a file with others below it.
_MANAGED = "# here are the per-package"
_CHECKS_PASSWORD = r"(\[|include|substack|\S+\s+pam_unix)"
# By type and module: its control, and a pattern for the line that it goes above. None stands for the end.
_PLACES = {
    ("auth", "pam_faildelay.so"): ("required", rf"^({_MANAGED}|\s*auth\s)"),
    ("auth", "pam_faillock.so"): ("required", rf"^({_MANAGED}|\s*auth\s)"),
    ("auth", "pam_wheel.so"): ("required", rf"^\s*(@include|auth\s+{_CHECKS_PASSWORD})"),
    ("account", "pam_faillock.so"): ("required", rf"^({_MANAGED}|\s*account\s)"),
    ("password", "pam_pwquality.so"): ("requisite", rf"^({_MANAGED}|\s*password\s)"),
    ("password", "pam_pwhistory.so"): ("requisite", rf"^\s*password\s+{_CHECKS_PASSWORD}"),
    ("session", "pam_lastlog.so"): ("required", None),
    ("session", "pam_limits.so"): ("required", None),
    ("session", "pam_namespace.so"): ("required", None),
    ("session", "pam_umask.so"): ("optional", None),
}
# The lines that belong inside the block that pam-auth-update writes. It puts the highest priority first, and
# pam_unix has 256.
_PRIORITIES = {
    ("pam_pwhistory.so", ""): 1000,
    ("pam_faillock.so", "authfail"): 2,
    ("pam_faillock.so", "authsucc"): 1,
}
SHELL_FUNCTIONS = (
    r"""# add_profile FILE NAME PRIORITY LINE: fails and changes nothing if pam-auth-update refuses.
add_profile() {
    local profile=/usr/share/pam-configs/$2 type=${4%% *}
    [[ $1 == /etc/pam.d/common-* ]] && command -v pam-auth-update >/dev/null || return
    printf '%s\n' "Name: $2" 'Default: yes' "Priority: $3" "${type^}-Type: Primary" \
        "${type^}:" $'\t'"${4#* }" >"$profile"
    chmod 644 "$profile"
    [ -z "$(DEBIAN_FRONTEND=noninteractive pam-auth-update --package --enable "$2" 2>&1)" ] ||
        { rm "$profile"; return 1; }
}""",
    r"""# edit_arguments PATTERN NAMES SCRIPT FILE...: sed gets each such line without its comment.
# A comment that has one of the names moves above the line, since a scanner may take it for an argument.
edit_arguments() {
    local pattern="$1" names="$2" script="$3"; shift 2; shift
    edit_statements "\\%$pattern%! b; s/\\s*\\\\\\n\\s*/ /g; h; s/\\s*(#.*)?\$//; $script
        x; s/^[^#]*[^#[:space:]]//; /\\b($names)\\b/ { s/^\\s*//; G; b }; H; g; s/\\n//" "$@"
}""",
    r"""# set_argument PATTERN NAME[=VALUE] FILE...: on each line that matches.
set_argument() {
    local pattern="$1" name="${2%%=*}" word; word=$(escaped "$2"); shift 2
    edit_arguments "$pattern" "$name" "/\\s$name(=|\\s|\$)/! s/\$/ $word/
        s/(\\s)$name(=\\S*|\\b)/\\1$word/g" "$@"
}""",
    r"""need_module() {
    [ -n "$(find /usr/lib*/security /usr/lib/*/security /lib/*/security -name "$1" 2>/dev/null)" ] ||
        stop "$1 is not installed"
}""",
    r"""# add_above_deny FILE LINE: jumps keep their targets, so only a failed login reaches it.
add_above_deny() {
    local rows deny at jump by_hand="Add \`$2\` to $1 by hand, since"
    mapfile -t rows < <(LC_ALL=C grep -nE '^\s*(-?auth\s|@include)' "$1" |
        LC_ALL=C sed 's/#.*//; /pam_deny/q')
    deny=$((${#rows[@]} - 1))
    [[ ${rows[*]: -1} == *requi*pam_deny* && ${rows[*]} != *include* ]] ||
        stop "$by_hand failed logins do not plainly end at pam_deny.so"
    [[ $2 == *authfail* || ${rows[deny - 1]} == *'[default=die]'* ]] ||
        stop "$by_hand it could let a failed login in"
    for at in "${!rows[@]}"; do
        for jump in $(LC_ALL=C grep -oE '=[0-9]+' <<<"${rows[at]}" | tr -d = | sort -run); do
            ((at + jump + 1 < deny)) ||
                edit "${rows[at]%%:*} { :more; s/(auth\\s+\\[[^]]*=)$jump\\b/\\1$((jump + 1))/; t more }" "$1"
        done
    done
    edit "${rows[deny]%%:*}s/^/$(escaped "$2")\\n/" "$1"
}""",
)


class Pam(Program):
    name = "pam"
    files = ("*/pam.d/*", "*/security/pam_*.so", "/etc/authselect/*")
    depends_on = ("/usr/share/pam-configs/*", "/var/lib/pam/*")
    editable_files = ("/etc/pam.d/*",)

    def load_errors(self, host: HostReader) -> list[str]:
        services = read_services(host)
        if not services:
            raise NotInstalled
        modules = set(host.lines(LIST_MODULES))
        errors = []
        for name in service_names(host):
            path, lines = services[name]
            for line in lines:
                if error := _load_error(line, services, modules):
                    errors.append(f"{path}: {error}")
        return errors

    def effective(self, query: SettingQuery, host: HostReader) -> ProgramAnswer | None:
        """Report whether PAM reaches the module's line. What the module then does is another's to tell."""
        asked = [line for line in _parse_example(query.line) if "authsucc" not in line.arguments]
        if not asked or "/pam.d/" not in query.path:
            return None
        name = asked[-1].module
        for wanted in asked:
            if line := _line_out_of_reach(wanted, query, host):
                return out_of_reach(line)
        method = next((word for word in asked[-1].arguments if word in _HASHES), None)
        # RHEL's password-auth has such a line too, which `passwd` does not use.
        sets_hash = any(_is_same_call(line, asked[-1], query) for line in stack("passwd", host))
        is_hash = (asked[-1].type, name) == ("password", UNIX) and sets_hash
        if is_hash and method and (real := new_password_hash(host)):
            return ProgramAnswer(
                self.name, HASH, method, [Reading(real, lines=query.with_value(method, real))]
            )
        if name in _GATES and _has_line(asked[-1], query, host):
            return ProgramAnswer(
                self.name, name, "it in force", [Reading("in force", query.path, lines=[query.line])]
            )
        return None

    def enforce(self, effective: Effective) -> list[Edit] | None:
        """Move a line that PAM does not reach to its module's own place."""
        if effective.setting == HASH and effective.wanted:
            return [set_hash(effective.wanted)]
        path = effective.source
        for type_, module in _PLACES:
            if module == effective.setting and path and effective.output:
                line = parse(effective.output)
                if line and line.type == type_:
                    remove = command("edit_statements", rf"/{line.pattern}/d", path)
                    line = replace(line, control=_usual_control(line) or line.control)
                    return [
                        _stack_edit(
                            f"Move {module} up in {path}.", [remove, *add_to_stack(line, path)], path, module
                        )
                    ]
        return None

    def abilities(self, host: HostReader) -> list[Ability]:
        loss = "stop pam-auth-update from managing the PAM stacks"
        works = bool(host.output_in_a_copy(_TRY_PAM_AUTH_UPDATE))
        manages = Ability("pam-auth-update manages the PAM stacks", loss, works, stake=Stake.SIDE_EFFECT)
        # It tells lines apart by their control and module, and drops the arguments of the second of a pair.
        calls = [
            (line.control, line.module) for line in stack("passwd", host) if line.module.startswith("pam_pw")
        ]
        loss = "add a second line for a module that judges passwords, whose arguments pam-auth-update drops"
        is_once = len(calls) == len(set(calls))
        return [
            manages,
            Ability("no password module is called twice", loss, is_once, stake=Stake.SIDE_EFFECT),
        ]

    def locks_out(self, change: Change, script: str, login: Login) -> str | None:
        if change.action in CONTENT_ACTIONS and _LOGIN_STACKS.fullmatch(change.subject or ""):
            for module in _REQUIRED_MODULE.findall(script):
                if login.pam_modules and module not in login.pam_modules:
                    return f"has PAM require {module}, which the host lacks"
        return None

    def guess_line(self, matcher: LineMatcher, found: FoundLine) -> Sample | None:
        """Add to the line that is there one of the arguments that the check's patterns name."""
        line = " ".join(found.text.partition("#")[0].removesuffix("\\").split())
        entities = matcher.failing.expected.entities
        patterns = [text for entity in entities for text in variables.values_of(entity)]
        words = _ARGUMENT.findall(re.sub(r"\\.", " ", " ".join(patterns)))
        return first_accepted(matcher, *(f"{line} {word}" for word in words))

    def complete_line(self, sample: Sample, matcher: LineMatcher) -> Sample | None:
        sample = _out_of_comment(sample, matcher)
        lines = _parse_example(sample.text)
        if not lines:
            return as_fragment(sample)
        if len(lines) == 1 and (control := _usual_control(lines[0])):
            line = _with_sibling_arguments(lines[0], matcher)
            choices = [_with_control(line, each).text for each in (control, "required", "requisite")]
            choices.append(_with_control(lines[0], control).text)
            if (usual := first_accepted(matcher, *choices)) and PLACEHOLDER not in usual.text:
                return usual
        # The control of any other module depends on the lines round it.
        form = [line if _usual_control(line) else replace(line, control="...") for line in lines]
        is_open = form != lines or sample.has_placeholder
        return Sample(sample.text, is_open, "\n".join(line.text for line in form))

    def advice(self, matcher: LineMatcher, line: str) -> str | None:
        if "\n" in line.strip():
            return (
                "They go in that order round the pam_unix.so line that is there. Mind the jumps, `success=N`."
            )
        return "If the module has a line, change that one. The order of a stack matters."

    def edits_one_option(self, line: str) -> bool:
        return True

    def set_line(self, wanted: WantedLine) -> list[Edit]:
        lines = _parse_example(wanted.text)
        if not lines:
            raise NeedsPerson(f"Decide which line of {wanted.path} should have `{wanted.text}`.")
        if len(lines) > 1:
            lines = [line for line in lines if line.module != UNIX]
            commands = [each for line in lines for each in add_to_stack(line, wanted.path)]
        else:
            commands = _set_arguments(lines[0], wanted)
        module = lines[0].module
        commands.insert(0, command("need_module", module))
        return [_stack_edit(f"Set up {module} in {wanted.path}.", commands, wanted.path, module)]

    def remove_line(self, matcher: LineMatcher, found: FoundLine) -> list[Edit]:
        for line in _parse_example(found.text):
            required = matcher.required_words(found.text.partition("#")[0])
            arguments = [word for word in required if word in line.arguments]
            if arguments:
                commands = [_drop_arguments(line, arguments[-1:], found.path)]
                return [
                    _stack_edit(
                        f"Take {arguments[-1]} off {line.module}.", commands, found.path, arguments[-1]
                    )
                ]
        raise NeedsPerson(f"Decide how the stack in {found.path} should do without `{found.text.strip()}`.")

    def remove_repeats(self, matcher: LineMatcher, lines: Sequence[FoundLine]) -> list[Edit]:
        raise NeedsPerson(
            f"Decide which of the lines like `{lines[0].text.strip()}` stays in {lines[0].path}."
        )


def out_of_reach(line: PamLine) -> ProgramAnswer:
    reading = Reading(None, line.path, "that a login reaches in time")
    return ProgramAnswer(
        Pam.name, line.module, "it in force", [reading], f"grep {line.module} {line.path}", line.text
    )


def set_hash(method: str) -> Edit:
    """Return the edit that makes pam_unix hash new passwords with this method."""
    line = PamLine("password", "", UNIX)
    others = [name for name in _HASHES if name != method]
    path = "/etc/pam.d/common-password"
    commands = (_drop_arguments(line, others, path), command("set_argument", line.pattern, method, path))
    return Edit(
        f"Have pam_unix hash new passwords with {method}.",
        tuple(authselect.through_profile(commands, path, also=["/etc/pam.d/system-auth"])),
        functions=(*SHELL_FUNCTIONS, *authselect.SHELL_FUNCTIONS),
    )


def set_exact_umask() -> Edit:
    """Return the edit that gives sessions the umask in login.defs, also with user groups."""
    line = PamLine("session", "optional", "pam_umask.so")
    path = "/etc/pam.d/common-session"
    commands = [*add_to_stack(line, path), _drop_arguments(line, ["usergroups"], path)]
    commands.append(command("set_argument", line.pattern, "nousergroups", path, f"{path}-noninteractive"))
    return _stack_edit("Have pam_umask set the umask as it is given.", commands, path, line.module)


def _users_of(query: SettingQuery, host: HostReader) -> list[str]:
    """Return the services through which people meet the file that a check reads."""
    own = basename(query.path)
    return [own] if own in _SERVICES or not _SHARED_STACK.fullmatch(own) else list(_SERVICES)


def _is_same_call(line: PamLine, wanted: PamLine, query: SettingQuery) -> bool:
    steps = set(wanted.arguments).intersection(_FAILLOCK_STEPS)
    is_same = (line.type, line.module) == (wanted.type, wanted.module) and steps <= set(line.arguments)
    return is_same and query.files.covers(line.path)


def _has_line(wanted: PamLine, query: SettingQuery, host: HostReader) -> bool:
    lines = [line for service in _users_of(query, host) for line in stack(service, host)]
    return any(_is_same_call(line, wanted, query) and query.accepts(line.text) for line in lines)


def _line_out_of_reach(wanted: PamLine, query: SettingQuery, host: HostReader) -> PamLine | None:
    """Return the file's line for this module, if no service that includes it ever puts it in force."""
    there: list[PamLine] = []
    for service in _users_of(query, host):
        if any(_is_same_call(line, wanted, query) for line in lines_in_force(service, host)):
            return None
        there += [line for line in stack(service, host) if _is_same_call(line, wanted, query)]
    return there[0] if there and wanted.module not in ("pam_deny.so", "pam_rootok.so") else None


def _load_error(text: str, services: Services, modules: set[str]) -> str | None:
    """Return what is wrong with a line, in the words that PAM would log."""
    line = parse(text)
    if line is None:
        return f"no module name supplied: {text}"
    if line.type not in ("@", *_TYPES):
        return f"illegal module type: {line.type}"
    if line.control.lower() not in (*CONTROLS, *INCLUDES) and not _ACTIONS.fullmatch(line.control):
        return f"expecting return value: {line.control}"
    if line.control in INCLUDES:
        return None if basename(line.module) in services else f"unable to open config for {line.module}"
    if basename(line.module) not in modules and not line.may_be_absent and line.control != "optional":
        return f"unable to dlopen({line.module})"
    return None


def _parse_example(text: str) -> list[PamLine]:
    found = filter(None, map(_EXAMPLE.match, text.split("\n")))
    return [PamLine(line[1], line[2], line[3], tuple(line[4].split())) for line in found]


def _out_of_comment(sample: Sample, matcher: LineMatcher) -> Sample:
    """Make arguments of the words in a comment that satisfy the check. PAM does not read them there."""
    line, _, comment = sample.text.partition("#")
    if not comment or "\n" in sample.text or sample.has_placeholder:
        return sample
    line = line.rstrip()
    words = _ARGUMENT.findall(comment)
    return first_accepted(matcher, line, *(f"{line} {word}" for word in words)) or sample


def _with_sibling_arguments(line: PamLine, matcher: LineMatcher) -> PamLine:
    """Add the arguments that the rule's other tests want on the same line. Each has a test of its own."""
    if line.module == "pam_faillock.so":  # Its other tests are about other lines, or other ways to pass.
        return line
    arguments = {word.partition("=")[0]: word for word in line.arguments}
    for other in unmet_on_same_file(matcher):
        example = other.example()
        theirs = _parse_example(example.text) if example and not example.has_placeholder else []
        if [(each.type, each.module) for each in theirs] == [(line.type, line.module)]:
            arguments = {word.partition("=")[0]: word for word in theirs[0].arguments} | arguments
    return replace(line, arguments=tuple(sorted(arguments.values(), key=lambda word: "=" in word)))


def _with_control(line: PamLine, control: str) -> PamLine:
    """Set the control. pam_faillock also gets `preauth` if it has no step, without which it does nothing."""
    has_step = any(word.endswith(_FAILLOCK_STEPS) for word in line.arguments)
    if (line.type, line.module) != ("auth", "pam_faillock.so"):
        return replace(line, control=control)
    return line if has_step else replace(line, control=control, arguments=("preauth", *line.arguments))


def _set_arguments(line: PamLine, wanted: WantedLine) -> list[str]:
    arguments = [word for word in wanted.matcher.required_words(wanted.text) if word in line.arguments]
    if PLACEHOLDER in " ".join(arguments) or not all(re.fullmatch(r"\w+(=\S*)?", word) for word in arguments):
        raise NeedsPerson(f"Choose the value for `{' '.join(arguments)}` of {line.module} in {wanted.path}.")
    commands = []
    if wanted.found is None and (_usual_control(line) or not arguments):
        commands += add_to_stack(line, wanted.path)
        if not arguments and line.control in ("required", "requisite") and line.module != "pam_faillock.so":
            script = rf"/{line.pattern}/ s/\b(optional|sufficient|required|requisite)\b/{line.control}/"
            commands.append(command("edit", script, wanted.path))
    if set(arguments) & set(_HASHES):
        commands.append(
            _drop_arguments(line, [name for name in _HASHES if name not in arguments], wanted.path)
        )
    # Each line of pam_faillock has a step of its own, which must not spread to the others.
    arguments = [word for word in arguments if word not in _FAILLOCK_STEPS]
    return commands + [command("set_argument", line.pattern, word, wanted.path) for word in arguments]


def _drop_arguments(line: PamLine, arguments: Sequence[str], path: str) -> str:
    words = "|".join(map(literal, arguments))
    return command("edit_arguments", line.pattern, words, rf":again; s/\s({words})(\s|$)/\2/; t again", path)


def _stack_edit(purpose: str, commands: Sequence[str], path: str, subject: str) -> Edit:
    """Wrap commands so that they never create a stack, nor edit one that authselect generates."""
    exists = require_file(path)
    if path.endswith(authselect.STACKS):
        commands = authselect.through_profile(commands, path, subject)
    return Edit(purpose, (exists, *commands), functions=(*SHELL_FUNCTIONS, *authselect.SHELL_FUNCTIONS))


def _usual_control(line: PamLine) -> str | None:
    return _PLACES.get((line.type, line.module), (None,))[0]


def add_to_stack(line: PamLine, path: str) -> list[str]:
    """Return commands that add the line if the stack lacks it."""
    if (line.type, line.module) not in _PLACES:
        raise NeedsPerson(f"Decide where in {path} {line.module} belongs, since that settles who can log in.")
    _, below = _PLACES[line.type, line.module]
    add = command("add_above", below, path, line.text) if below else command("add_line", path, line.text)
    pattern, step = line.pattern, ""
    if (line.type, line.module) == ("auth", "pam_faillock.so"):
        step = next((word for word in line.arguments if word in ("authfail", "authsucc")), "preauth")
        pattern += rf".*\s{step}"
        if step != "preauth":
            add = command("add_above_deny", path, line.text)
    if priority := _PRIORITIES.get((line.module, step)):
        name = "-".join(
            filter(None, ["hardening", line.module.removeprefix("pam_").removesuffix(".so"), step])
        )
        add = f"{command('add_profile', path, name, str(priority), line.text)} ||\n    {add}"
    return [f"{grep('-qE', pattern, path)} ||\n    {add}"]
