"""The checks on the target itself."""

import shlex
from collections.abc import Iterator

from msgspec.structs import replace

from harness.config import Config
from harness.config.target import TargetSettings
from harness.core.evidence import Check, Result
from harness.doctor.finding import Finding, Status, failed, ok, skipped, warning
from harness.errors import HarnessError
from harness.loop.keeper import token_prefix
from harness.scap.outline import Outline
from harness.scap.results import read_results
from harness.target.files import TOKEN_PATH
from harness.target.host import Host

_PROGRAMS = ("bash", "tar", "find", "sha256sum", "dd", "mktemp")
_MISSING = 'for program; do command -v "$program" >/dev/null || echo "$program"; done'
_TRIAL_RULES = 3
_TRIAL_SECONDS = 120.0


def examine(
    config: Config, target: TargetSettings, outline: Outline | None, open_run: str | None
) -> Iterator[Finding]:
    """`outline` is None if the content is not fit to scan with. `open_run` is one that awaits resuming."""
    scan = target.scan or config.scan
    scan = replace(scan, timeout=min(scan.timeout, _TRIAL_SECONDS))
    with Host(replace(target, scan=scan), config.health, scan) as host:
        checks = host.check_health(None)
        access, own = checks[:2], checks[2:]
        yield from (_access(check, target) for check in access)
        if not all(check.ok for check in access):
            yield skipped("host", "health, programs and oscap need login and sudo")
            return
        yield from _health(own)
        yield from _programs(host)
        yield from _claim(host, open_run)
        yield (scanner := _scanner(host, scan.oscap))
        if outline and outline.unconditional and scanner.status is Status.OK:
            yield _trial(host, outline.unconditional[:_TRIAL_RULES])
        else:
            yield skipped("scan", "it needs oscap, and content with a rule that applies to any such host")


def _access(check: Check, target: TargetSettings) -> Finding:
    if check.ok:
        return ok(check.name, str(target.host) if check.name == "login" else "commands run as root")
    if check.name == "sudo":
        mend = (
            "give the user sudo with NOPASSWD" if target.sudo else "log in as root, or remove `sudo = false`"
        )
        return failed("sudo", check.detail, mend)
    flags = (("-F", target.ssh_config), ("-l", target.user), ("-p", target.port))
    words = [word for flag, value in flags if value for word in (flag, str(value))]
    command = shlex.join(["ssh", *words, str(target.host), "true"])
    return failed("login", check.detail, f"make `{command}` work without a question")


def _health(checks: list[Check]) -> Iterator[Finding]:
    if not checks:
        mend = "add a [[health.check]], or a fix that breaks your application may be accepted"
        yield warning("health", "only the built-in checks are set", mend)
    for check in checks:
        if check.ok:
            yield ok("health", check.name)
        else:
            report = failed if check.required else warning
            yield report("health", f"{check.name}: {check.detail}", "mend the host, or this [[health.check]]")


def _programs(host: Host) -> Iterator[Finding]:
    looked = host.ssh.shell(_MISSING, *_PROGRAMS, "journalctl")
    missing = looked.text.split()
    if not looked.ok:
        yield failed("programs", f"the search for them {looked.complaint}", "try again")
    elif needed := [program for program in _PROGRAMS if program in missing]:
        yield failed("programs", f"the host lacks {', '.join(needed)}", "install them there")
    elif missing:
        yield warning("programs", "the host has no journalctl", "expect no journal in any verdict")
    else:
        yield ok("programs", "the host has all that a run uses")


def _claim(host: Host, open_run: str | None) -> Iterator[Finding]:
    try:
        token = host.read_token()
    except HarnessError as error:
        yield failed("run", error.message)
        return
    if token and not (open_run and token.startswith(token_prefix(open_run))):
        mend = f"resume that run with its own --db, or check the host yourself and delete {TOKEN_PATH} on it"
        yield failed("run", "the host is in the middle of a run that this history does not have open", mend)


def _scanner(host: Host, oscap: str) -> Finding:
    asked = host.ssh.shell('"$1" --version', oscap)
    if not asked.ok:
        mend = "install openscap-scanner on the host, or give its path as `oscap` in [scan]"
        return failed("oscap", f"{oscap} {asked.complaint}", mend)
    return ok("oscap", asked.text.partition("\n")[0])


def _trial(host: Host, rules: tuple[str, ...]) -> Finding:
    """These rules have no condition of their own. If none applies, the benchmark as a whole does not."""
    try:
        outcomes = read_results(host.scan(rules)).outcomes
    except HarnessError as error:
        if error.code == "scan_cut_short":
            return warning("scan", error.message, "try the whole profile, with `harness run --dry-run`")
        return failed("scan", error.message, "use content that the host's version of oscap can read")
    if all(outcomes.get(rule) is Result.NOT_APPLICABLE for rule in rules):
        mend = "set `content` in [scan] to the data stream for the host's system and version"
        return failed("scan", "the content does not apply to this host", mend)
    return ok("scan", "the content applies to this host")
