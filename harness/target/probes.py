"""Ask a host's programs whether they still load and what they have in force, and ask the host about itself.

A probe of a program never raises. One that fails, even through a bug, knows nothing, and changes no verdict.
"""

import logging
import re
import socket
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from harness.config.answers import Answers
from harness.core.delta import UnitFile
from harness.core.effective import Effective, InForce
from harness.core.evidence import Check
from harness.core.login import HostFacts, Login
from harness.core.survey import Ability, Findings, Setting, Survey
from harness.errors import TargetFailed
from harness.oval import in_force
from harness.oval.readings import ProgramAnswer, SettingQuery
from harness.oval.tree import trees_of
from harness.programs import (
    FIREWALLS,
    PACKAGE_MANAGERS,
    PROGRAMS,
    TOPICS,
    packages,
    placeholders,
    services,
    systemd_units,
)
from harness.programs.answers import subject_among
from harness.programs.base import Program
from harness.programs.packages import PackageManager
from harness.programs.reader import HostReader, NoAnswer, NotInstalled
from harness.programs.sshd import Sshd
from harness.scap.results import Results
from harness.scap.rule_results import RuleResult
from harness.target.connections import Connection

logger = logging.getLogger(__name__)

LoadErrors = Mapping[str, Sequence[str]]
"""The load errors of each program. One that did not answer is left out."""
_Found = TypeVar("_Found", Ability, Setting)

_LOGIN = """
id -un; id -Gn
for module in /usr/lib*/security/*.so /lib*/security/*.so /usr/lib/*/security/*.so /lib/*/security/*.so; do
    [ ! -e "$module" ] || printf '%s ' "${module##*/}"
done; echo
echo $(grep -hs '^[^#]' ~/.ssh/authorized_keys | grep -oE '(sk-)?(ssh|ecdsa)-[^ ]+ AAAA' | cut -d ' ' -f 1)
"""
_SUDO_RIGHTS = 'sudo -n -l -U "$1"'  # As root, who needs no password for it.
_FACTS = "id -un; id -Gn; sed -n 's/^PRETTY_NAME=//p' /etc/os-release /usr/lib/os-release 2>/dev/null; true"
_RELOAD = (
    'for unit; do ! systemctl is-active --quiet "$unit" || exec systemctl reload-or-restart "$unit"; done'
)
_MOST_PORTS = 32
_CONNECT_SECONDS = 3
_LINE_NUMBER = re.compile(r"(?<=line )\d+|(?<=:)\d+")


def effective(
    host: HostReader, results: Results, rules: Iterable[RuleResult], answers: Answers
) -> dict[str, Effective]:
    ask = partial(_ask, host)
    answered = [topic for topic in TOPICS if topic.wanted(answers)]
    found = {}
    for rule in rules:
        try:
            subject = subject_among(answered, results, rule)
            unmet = subject.unmet(answers, host) if subject else None
            if unmet is None and rule.result.passing:
                unmet = placeholders.find(results, rule, host)
            found[rule.rule] = unmet or in_force.judge(trees_of(results, rule), ask, boots=host.boots)
        except NotInstalled:
            found[rule.rule] = Effective(InForce.UNKNOWN)
        except NoAnswer as error:
            logger.info("no program told what is in force for %s: %s", rule.rule, error)
            found[rule.rule] = Effective(InForce.UNKNOWN, no_answer=True)
        except Exception:
            logger.warning("could not tell what is in force for %s", rule.rule, exc_info=True)
            found[rule.rule] = Effective(InForce.UNKNOWN, no_answer=True)
    return found


def _ask(host: HostReader, query: SettingQuery) -> ProgramAnswer | None:
    for program in PROGRAMS:
        is_its_own = program.reads(query.path) if query.kind == "text" else query.kind in program.kinds
        if is_its_own and (answer := program.effective(query, host)):
            return answer
    return None


def load_errors(host: HostReader, paths: Collection[str] | None = None) -> LoadErrors:
    """Return the load errors of the programs that read these files, or with None of all programs."""
    found = {}
    for program in PROGRAMS:
        if not program.has_load_check or (paths is not None and not any(map(program.reads, paths))):
            continue
        try:
            found[program.name] = program.load_errors(host)
        except NotInstalled:  # So that a fix which installs it is held to leave it sound.
            found[program.name] = []
        except NoAnswer as error:
            logger.warning("%s did not say whether it loads: %s", program.name, error)
        except Exception:
            logger.warning("could not tell whether %s loads", program.name, exc_info=True)
    return found


def ignored_files(host: HostReader) -> dict[str, str]:
    """Return the files in which a setting would have no effect, each with its program's name."""
    found: dict[str, str] = {}
    for program in PROGRAMS:
        try:
            found |= dict.fromkeys(program.ignored_files(host), program.name)
        except NoAnswer as error:
            logger.info("%s did not say which files it reads: %s", program.name, error)
    return found


def displaced_by(host: HostReader, manager: PackageManager | None, package: str) -> list[str]:
    try:
        return manager.displaced_by(package, host) if manager else []
    except NoAnswer as error:
        logger.info("the host did not say what %s would displace: %s", package, error)
        return []


def survey(host: HostReader, names: Collection[str]) -> dict[str, Findings]:
    """Try these programs and those with a running state, and read their settings."""
    found = {}
    for program in PROGRAMS:
        if program.name not in names and not (host.boots and program.has_running_state):
            continue
        try:
            found[program.name] = _findings(program, host)
        except Exception:
            logger.warning("could not try %s", program.name, exc_info=True)
    return found


def _findings(program: Program, host: HostReader) -> Findings:
    """Read the settings even if the trials fail, as they do on a host that cannot make a copy of itself."""
    errors: list[str] = []

    def ask(method: Callable[[HostReader], list[_Found]]) -> tuple[_Found, ...] | None:
        try:
            return tuple(method(host))
        except NotInstalled:
            return None
        except NoAnswer as error:
            logger.warning("%s could not be tried: %s", program.name, error)
            errors.append(str(error))
            return None

    abilities, settings = ask(program.abilities), ask(program.settings)
    return Findings(abilities or (), settings or (), settings is not None, errors[0] if errors else None)


def reachable_ports(host: HostReader, address: str, ssh_port: int) -> Survey:
    """Connect from this machine to each port on which the host listens to the network."""
    try:
        # Each health check logs in afresh, and sshd penalises a client that connects and leaves.
        ports = [port for port in services.public_tcp_ports(host) if port != ssh_port][:_MOST_PORTS]
    except NoAnswer as error:
        logger.warning("the host did not list its ports: %s", error)
        return {}
    with ThreadPoolExecutor(_MOST_PORTS) as pool:
        return {"network": Findings(tuple(pool.map(partial(_connect, address), ports)))}


def _connect(address: str, port: int) -> Ability:
    name, loss = f"tcp port {port} can be reached from outside", f"close tcp port {port} to the outside"
    try:
        socket.create_connection((address, port), timeout=_CONNECT_SECONDS).close()
    except OSError as error:
        return Ability(name, loss, works=False, cause=str(error))
    is_fixed = port < services.FIRST_EPHEMERAL_PORT  # A service that starts again may get another.
    return Ability(name, loss, survives_boot=is_fixed, may_vanish=not is_fixed)


def reload_sshd(connection: Connection) -> None:
    """Have a running sshd take up its files. Whether that worked shows at the next login."""
    connection.shell(_RELOAD, *Sshd.services)


def restart_checks(connection: Connection, paths: Collection[str]) -> list[Check]:
    """Return a failed check if a service that these files set up keeps dying. systemd hides that."""
    try:
        dying = systemd_units.dying_services(HostReader(connection), paths) if connection.boots else []
    except NoAnswer as error:
        logger.warning("systemd did not say whether its services stay up: %s", error)
        return []
    return [restart_check(service) for service in dying[:1]]


def restart_check(service: str) -> Check:
    return Check("restarts", ok=False, detail=f"{service} keeps dying")


def load_check_name(program: str) -> str:
    return f"{program} loads"


def load_checks(before: LoadErrors | None, after: LoadErrors) -> list[Check]:
    """Return a failed check for each program with a new load error. With None, every error is new."""
    checks = []
    for program in sorted(after if before is None else after.keys() & before.keys()):
        known = {_LINE_NUMBER.sub("", line) for line in (before or {}).get(program, ())}
        new = [line for line in after[program] if _LINE_NUMBER.sub("", line) not in known]
        if new:
            checks.append(Check(load_check_name(program), ok=False, detail=new[0], output="\n".join(new)))
    return checks


# The host itself. These raise TargetFailed.


def package_manager(connection: Connection) -> PackageManager | None:
    try:
        return packages.detect(PACKAGE_MANAGERS, HostReader(connection))
    except NoAnswer as error:
        raise TargetFailed(f"cannot find the package manager of {connection.name}: {error}") from None


def package_files(connection: Connection, manager: PackageManager | None, names: Sequence[str]) -> set[str]:
    """Return the files of these packages, each also under /usr, to which /bin and /lib mostly link."""
    if not (manager and names):
        return set()
    listed = connection.shell(f"{manager.list_files}; true", *names, cap=64 << 20)
    paths = connection.require(listed, "list a package's files").text.splitlines()
    return {*paths, *(f"/usr{path}" for path in paths)}


def login(connection: Connection, *, uses_sudo: bool) -> Login:
    completed = connection.run(["sh", "-c", _LOGIN], timeout=30)
    lines = connection.require(completed, "ask who we are").text.split("\n")
    user, groups, modules, keys, *_ = lines + [""] * 3
    return Login(
        user,
        tuple(groups.split()),
        uses_sudo,
        sudo_rights=connection.shell(_SUDO_RIGHTS, user).text.strip() if uses_sudo else "",
        pam_modules=frozenset(modules.split()),
        has_sudo_password=connection.sudo_password is not None and not connection.password_refused,
        key_types=frozenset(keys.split()),
    )


def facts(connection: Connection) -> HostFacts:
    completed = connection.run(["sh", "-c", _FACTS], timeout=30)
    user, groups, system, *_ = (
        connection.require(completed, "ask what the host is").text.split("\n") + [""] * 2
    )
    if not connection.boots:
        return HostFacts(system.strip('"'), None, (), boots=False)
    return HostFacts(system.strip('"'), user, tuple(groups.split()), boots=True)


def with_firewalls(login: Login, connection: Connection) -> Login:
    """Add the port that we come in on, as the host sees it, and the firewalls that would close it."""
    port = connection.run(["sh", "-c", 'echo "${SSH_CONNECTION##* }"'], timeout=30).text.strip()
    if not port.isdecimal():
        return login
    try:
        closed = FIREWALLS.closed_to(int(port), HostReader(connection))
    except NoAnswer as error:
        logger.warning("the firewalls did not say which ports they let in: %s", error)
        closed = login.closed_firewalls
    return replace(login, ssh_port=int(port), closed_firewalls=closed)


def unit_files(connection: Connection) -> Mapping[str, UnitFile]:
    listing = connection.require(connection.shell(systemd_units.LIST_FILES), "list the units")
    return systemd_units.parse_unit_files(listing.text)
