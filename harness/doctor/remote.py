"""The checks on the target itself."""

from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from harness.config.target import HealthSettings, ScanSettings, TargetSettings
from harness.core.evidence import Check, Result
from harness.core.scans import KERNEL_ADVICE
from harness.doctor import profile
from harness.doctor.checkup import Checkup, CheckupStatus, failed, ok, skipped, warning
from harness.errors import HarnessError, ScanCutShort, TargetFailed
from harness.loop.checkpoints import token_prefix
from harness.oval.applicability import rules_without_kernel
from harness.scap.content import Rule
from harness.scap.outline import Outline
from harness.target.connections import Connection
from harness.target.host import Host
from harness.target.scanner import Scanner
from harness.target.target import open_target

_PROGRAMS = ("bash", "tar", "find", "sha256sum", "dd", "mktemp")
_SAMPLE_RULES = 3
_SAMPLE_PLATFORMS = 5
_SAMPLE_SECONDS = 120.0


def examine(
    settings: TargetSettings,
    health: HealthSettings,
    scan: ScanSettings,
    outline: Outline | None,
    unfinished_run: str | None,
    is_left_alone: Callable[[Rule], bool],
) -> Iterator[Checkup]:
    """`outline` is None if the content is not fit to scan with."""
    scan = settings.scan or scan
    scan = replace(scan, timeout=min(scan.timeout, _SAMPLE_SECONDS))
    with open_target(replace(settings, scan=scan), health, scan) as target:
        checks = target.host.check_health(None)
        # The checks of access come first, and no check follows one of them that failed.
        access = _access(checks, target.host, uses_sudo=settings.sudo)
        yield from access
        if any(checkup.status is CheckupStatus.FAILED for checkup in access):
            yield skipped("host", "health, programs and oscap need to run commands as root")
            return
        yield from _health(checks[len(access) :])
        yield _programs(target.host)
        yield from _other_runs(target.host, unfinished_run)
        oscap = _oscap(target.scanner, scan.oscap)
        yield oscap
        if outline and outline.unconditional and oscap.status is CheckupStatus.OK:
            yield _sample_scan(target.scanner, outline.unconditional[:_SAMPLE_RULES])
        else:
            yield skipped("scan", "it needs oscap, and content with a rule that applies to any such host")
        if outline and oscap.status is CheckupStatus.OK and not settings.container:
            yield from _kernel(
                target.scanner, outline.one_for_each_platform(scan.profile)[:_SAMPLE_PLATFORMS]
            )
        if outline and oscap.status is CheckupStatus.OK and target.host.boots:
            rules = outline.selected_by(target.scanner.profile)
            yield from profile.script_checks(target.host, outline.content, rules)
            wanted = [rule for rule in rules if not is_left_alone(rule)]
            yield from profile.lockout_rules(target, outline.content, wanted)


def _access(checks: Sequence[Check], host: Host, *, uses_sudo: bool) -> list[Checkup]:
    if not host.boots:
        return [_shell(checks[0])]
    login = _login(checks[0], host.connection)
    if not checks[0].ok:
        return [login]
    return [login, _sudo(checks[1], uses_sudo=uses_sudo)]


def _shell(check: Check) -> Checkup:
    if check.ok:
        return ok("shell", "commands run in the folder, isolated")
    mend = "the folder needs bash and coreutils, and this machine the right to mount an overlay"
    return failed("shell", check.detail, mend)


def _login(check: Check, connection: Connection) -> Checkup:
    if check.ok:
        return ok("login", connection.name)
    return failed("login", check.detail, f"make `{connection.by_hand(['true'])}` work without a question")


def _sudo(check: Check, *, uses_sudo: bool) -> Checkup:
    if check.ok:
        return ok("sudo", "commands run as root")
    if uses_sudo:
        return failed("sudo", check.detail, "give the user sudo with NOPASSWD")
    return failed("sudo", check.detail, "log in as root, or remove `sudo = false`")


def _health(checks: Sequence[Check]) -> Iterator[Checkup]:
    if not checks:
        mend = "add a [[health.check]], or a fix that breaks your application may be accepted"
        yield warning("health", "only the built-in checks are set", mend)
    mend = "mend the host, or this [[health.check]]"
    for check in checks:
        if check.ok:
            yield ok("health", check.name)
        elif check.required:
            yield failed("health", check.summary, mend)
        else:
            yield warning("health", check.summary, mend)


def _programs(host: Host) -> Checkup:
    search = host.look_for_programs([*_PROGRAMS, "journalctl"])
    if not search.ok:
        return failed("programs", f"the search for them {search.complaint}", "try again")
    missing = search.text.split()
    needed = [program for program in _PROGRAMS if program in missing]
    if needed:
        return failed("programs", f"the host lacks {', '.join(needed)}", "install them there")
    if missing and host.boots:
        return warning("programs", "the host has no journalctl", "expect no journal in any verdict")
    return ok("programs", "the host has all that a run uses")


def _other_runs(host: Host, unfinished_run: str | None) -> Iterator[Checkup]:
    try:
        token = host.read_token()
    except TargetFailed as error:
        yield failed("run", error.message)
        return
    if token is None:
        return
    if unfinished_run and token.startswith(token_prefix(unfinished_run)):
        return
    mend = f"resume that run with its own --db, or check the host yourself and delete {host.token_place}"
    yield failed("run", "the host is in the middle of a run that this history does not have open", mend)


def _oscap(scanner: Scanner, oscap: str) -> Checkup:
    version = scanner.ask_version()
    if not version.ok:
        mend = "install openscap-scanner on the host, or give its path as `oscap` in [scan]"
        return failed("oscap", f"{oscap} {version.complaint}", mend)
    whose = ", lent by this machine" if scanner.is_borrowed else ""
    return ok("oscap", version.text.partition("\n")[0] + whose)


def _kernel(scanner: Scanner, rules: Sequence[str]) -> Iterator[Checkup]:
    try:
        missed = rules_without_kernel(scanner.scan(rules)) if rules else []
    except HarnessError as error:
        yield warning("kernel", f"could not tell whether the target has a kernel: {error}", "try again")
        return
    if missed:
        yield failed(
            "kernel", "the content takes the target for a container, and so leaves out rules", KERNEL_ADVICE
        )


def _sample_scan(scanner: Scanner, rules: Sequence[str]) -> Checkup:
    """These rules have no condition of their own. If none applies, the benchmark as a whole does not."""
    try:
        results = scanner.scan(rules).by_rule
    except ScanCutShort as error:
        return warning("scan", error.message, "try the whole profile, with `harness run --dry-run`")
    except HarnessError as error:
        return failed("scan", error.message, "use content that the host's version of oscap can read")
    if all(results.get(rule) is Result.NOT_APPLICABLE for rule in rules):
        mend = "set `content` in [scan] to the data stream for the host's system and version"
        return failed("scan", "the content does not apply to this host", mend)
    return ok("scan", "the content applies to this host")
