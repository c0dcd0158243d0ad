"""The doctor's checks on the target: access, health, programs, oscap, and what the profile would do there."""

from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from harness.config import Config
from harness.config.sudo_password import SudoPassword
from harness.config.target import TargetSettings
from harness.core.evidence import Check, Result
from harness.core.names import short_name
from harness.core.scans import KERNEL_ADVICE
from harness.doctor.findings import Finding, Status, failed, ok, skipped, warning
from harness.errors import HarnessError, ScanIncomplete, TargetFailed
from harness.fixes import lockouts
from harness.loop.checkpoints import token_prefix
from harness.oval.applicability import rules_without_kernel
from harness.scap.content import Content, Rule
from harness.scap.outline import Outline
from harness.target.connections import Connection
from harness.target.host import Host
from harness.target.scanner import Scanner
from harness.target.target import Target, open_target

_REQUIRED_PROGRAMS = ("bash", "tar", "find", "sha256sum", "dd", "mktemp")
_HAS_SYSTEMD = "test -d /run/systemd/system && command -v systemctl"
_SAMPLE_RULES = 3
_SAMPLE_PLATFORMS = 5
_SCAN_TIMEOUT = 120.0


def check_target(
    config: Config,
    settings: TargetSettings,
    outline: Outline | None,
    unfinished_run: str | None,
    is_skipped: Callable[[Rule], bool],
) -> Iterator[Finding]:
    """Log in and check the target. `outline` is None if the content or the profile is unusable."""
    scan = settings.scan or config.scan
    scan = replace(scan, timeout=min(scan.timeout, _SCAN_TIMEOUT))
    with open_target(replace(settings, scan=scan), config.health, scan, config.site_of(settings)) as target:
        checks = target.host.check_health(None)
        # The access checks come first in that list, and it ends at the first of them that fails.
        access = _access_findings(checks, target.host, uses_sudo=settings.sudo)
        yield from access
        if any(finding.status is Status.FAILED for finding in access):
            yield skipped("host", "the checks of health, programs and oscap need to run commands as root")
            return
        yield from _health_findings(checks[len(access) :])
        yield _check_programs(target.host)
        if settings.is_live:
            yield _check_systemd(target.host.connection)
        yield from _check_other_runs(target.host, unfinished_run)

        oscap = _check_oscap(target.scanner, scan.oscap)
        yield oscap
        if outline is None or oscap.status is not Status.OK:
            yield skipped("scan", "a test scan needs oscap, content and a valid profile")
            return
        yield _check_content_applies(target.scanner, outline)
        if not settings.container:
            yield from _check_kernel(target.scanner, outline)
        if target.host.boots:
            rules = outline.selected_by(target.scanner.profile)
            to_fix = [rule for rule in rules if not is_skipped(rule)]
            yield from _check_lockouts(target, outline.content, to_fix)


def _access_findings(checks: Sequence[Check], host: Host, *, uses_sudo: bool) -> list[Finding]:
    if not host.boots:
        return [_shell_finding(checks[0])]
    login = _login_finding(checks[0], host.connection)
    if not checks[0].ok:
        return [login]
    return [login, _sudo_finding(checks[1], host.connection.sudo_password, uses_sudo=uses_sudo)]


def _shell_finding(check: Check) -> Finding:
    if check.ok:
        return ok("shell", "commands run in the folder, isolated")
    advice = "install bash and coreutils in the folder, and run as a user who may mount an overlay"
    return failed("shell", check.detail, advice)


def _login_finding(check: Check, connection: Connection) -> Finding:
    if check.ok:
        return ok("login", connection.name)
    return failed("login", check.detail, f"make `{connection.command_line(['true'])}` work without a prompt")


def _sudo_finding(check: Check, password: SudoPassword | None, *, uses_sudo: bool) -> Finding:
    if check.ok and password and not password.was_accepted:
        return ok("sudo", "commands run as root; sudo asked for no password, so ours is untested")
    if check.ok:
        return ok("sudo", "commands run as root")
    if password and password.is_refused:
        return failed("sudo", check.detail, "check the password, the user's rights, and `faillock` there")
    if uses_sudo:
        return failed(
            "sudo", check.detail, "let the user run any command by sudo, with a password or NOPASSWD"
        )
    return failed("sudo", check.detail, "log in as root, or remove `sudo = false`")


def _health_findings(checks: Sequence[Check]) -> Iterator[Finding]:
    if not checks:
        advice = "add a [[health.check]], or a fix that breaks your application may be accepted"
        yield warning("health", "only the built-in checks are set", advice)
    advice = "repair the host, or correct this [[health.check]]"
    for check in checks:
        if check.ok:
            yield ok("health", check.name)
        elif check.required:
            yield failed("health", check.summary, advice)
        else:
            yield warning("health", check.summary, advice)


def _check_programs(host: Host) -> Finding:
    search = host.look_for_programs([*_REQUIRED_PROGRAMS, "journalctl"])
    if not search.ok:
        return failed("programs", f"the search for the required programs {search.error_summary}", "try again")
    missing = search.text.split()
    required = [program for program in _REQUIRED_PROGRAMS if program in missing]
    if required:
        return failed("programs", f"the host lacks {', '.join(required)}", "install them there")
    if missing and host.boots:
        return warning("programs", "the host has no journalctl", "expect no journal in any verdict")
    return ok("programs", "the host has every program that a run needs")


def _check_systemd(connection: Connection) -> Finding:
    if connection.shell(_HAS_SYSTEMD).ok:
        return ok("systemd", "it is running, so the host can take a change back by itself")
    detail = "the host does not run systemd, which `apply` and `undo` need to guard a change"
    return failed("systemd", detail, "only scan this host, or add [target.snapshots] and use `harness run`")


def _check_other_runs(host: Host, unfinished_run: str | None) -> Iterator[Finding]:
    try:
        token = host.read_token()
    except TargetFailed as error:
        yield failed("run", error.message)
        return
    if token is None:
        return
    if unfinished_run and token.startswith(token_prefix(unfinished_run)):
        return
    advice = f"resume that run with its own --db, or check the host yourself and delete {host.token_place}"
    yield failed("run", "the host has an unfinished run that is not open in this history", advice)


def _check_oscap(scanner: Scanner, oscap: str) -> Finding:
    answer = scanner.ask_version()
    if not answer.ok:
        advice = "install openscap-scanner on the host, or give its path as `oscap` in [scan]"
        return failed("oscap", f"{oscap} {answer.error_summary}", advice)
    version = answer.text.partition("\n")[0]
    if scanner.is_borrowed:
        return ok("oscap", f"{version}, from this machine")
    return ok("oscap", version)


def _check_content_applies(scanner: Scanner, outline: Outline) -> Finding:
    """Scan a few rules that have no platform of their own. If none applies, the benchmark does not."""
    rules = outline.unconditional[:_SAMPLE_RULES]
    if not rules:
        return skipped(
            "scan", "a test scan needs a rule that applies to every host, and the content has none"
        )
    try:
        results = scanner.scan(rules).by_rule
    except ScanIncomplete as error:
        return warning("scan", error.message, "try the whole profile, with `harness run --dry-run`")
    except HarnessError as error:
        return failed("scan", error.message, "use content that the host's version of oscap can read")
    if all(results.get(rule) is Result.NOT_APPLICABLE for rule in rules):
        advice = "set `content` in [scan] to the data stream for the host's system and version"
        return failed("scan", "the content does not apply to this host", advice)
    return ok("scan", "the content applies to this host")


def _check_kernel(scanner: Scanner, outline: Outline) -> Iterator[Finding]:
    """Check that the content does not skip rules because it finds no kernel."""
    rules = outline.one_for_each_platform(scanner.profile)[:_SAMPLE_PLATFORMS]
    if not rules:
        return
    try:
        missed = rules_without_kernel(scanner.scan(rules))
    except HarnessError as error:
        yield warning("kernel", f"could not tell whether the target has a kernel: {error}", "try again")
        return
    if missed:
        yield failed("kernel", "the content treats the target as a container, and skips rules", KERNEL_ADVICE)


def _check_lockouts(target: Target, content: Content, rules: list[Rule]) -> Iterator[Finding]:
    """Warn of each rule whose fix would lock us out, unless it passes already or does not apply."""
    try:
        login = target.host.login()
        suspects = []
        for rule in rules:
            script = content.fix_script(rule.id, {})
            if lockouts.by_script(script, login) if script else lockouts.KEYWORDS.search(rule.description):
                suspects.append(rule.id)
        if not suspects:
            return
        results = target.scanner.scan(suspects)
    except HarnessError as error:
        yield warning("lockout", f"could not look for rules that lock us out: {error}", "try again")
        return
    for suspect in suspects:
        result = results.rules.get(suspect)
        if result is None or not result.result.failing:
            continue
        how = lockouts.by_rule(results, result, results.fix_script(suspect), login)
        if how:
            yield warning("lockout", f"{short_name(suspect)} would lock us out: it {how}", lockouts.ADVICE)
