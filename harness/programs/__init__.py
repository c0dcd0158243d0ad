"""All that the harness knows about the programs on a host, in one file for each.

A program is chosen by the file that a fix touched or that a check reads, and never by a rule. To add one,
subclass `base.Program` in a new file, and list it in `PROGRAMS`.
"""

from collections.abc import Iterable, Iterator

from harness.core.delta import Changed
from harness.core.survey import Loss, Survey
from harness.programs import (
    accounts,
    aide,
    apt,
    audit,
    auditd,
    authselect,
    banners,
    chrony,
    cron,
    crypto_policies,
    dconf,
    dnf,
    dpkg,
    fapolicyd,
    file_modes,
    firewall,
    firewalld,
    generated,
    grub,
    limits,
    local_login,
    log_server,
    login_defs,
    modprobe,
    mounts,
    nftables,
    others,
    pam,
    pam_modules,
    postfix,
    profiles,
    rpm,
    rsyslog,
    selinux,
    services,
    sshd,
    sssd,
    sudo,
    sysctl,
    systemd_config,
    systemd_units,
    tmpfiles,
    ufw,
    usbguard,
    useradd,
)
from harness.programs.answers import Topic
from harness.programs.base import Decision, Program
from harness.programs.formats import Format, IniFormat, UnknownFormat
from harness.programs.packages import PackageManager

_EACH_FIREWALL = (firewalld.Firewalld(), nftables.Nftables(), ufw.Ufw())
FIREWALLS = firewall.Firewalls(*_EACH_FIREWALL)
PROGRAMS: tuple[Program, ...] = (
    accounts.Accounts(),
    aide.Aide(),
    apt.Apt(),
    audit.Audit(),
    auditd.Auditd(),
    authselect.Authselect(),
    banners.Banners(),
    chrony.Chrony(),
    cron.Cron(),
    crypto_policies.CryptoPolicies(),
    dconf.Dconf(),
    dnf.Dnf(),
    dpkg.Dpkg(),
    fapolicyd.Fapolicyd(),
    FIREWALLS,
    *_EACH_FIREWALL,
    grub.Grub(),
    limits.Limits(),
    local_login.LocalLogin(),
    login_defs.LoginDefs(),
    modprobe.Modprobe(),
    mounts.Mounts(),
    pam.Pam(),
    pam_modules.FAILLOCK,
    pam_modules.PWHISTORY,
    pam_modules.PWQUALITY,
    postfix.Aliases(),
    postfix.Postfix(),
    profiles.ShellProfiles(),
    rpm.Rpm(),
    rsyslog.Rsyslog(),
    selinux.Selinux(),
    services.Services(),
    sshd.Sshd(),
    sssd.Sssd(),
    sudo.Sudo(),
    sysctl.Sysctl(),
    systemd_config.SystemdConfig(),
    usbguard.Usbguard(),  # Before the units, since its own needs a policy first.
    systemd_units.SystemdUnits(),
    tmpfiles.Tmpfiles(),
    useradd.Useradd(),
    # The first that fits is taken, so these come last: another program may know more about the same file.
    others.Gdm(),
    others.Libuser(),
    others.NetworkManager(),
    others.NameValueFiles(),
    others.SiteSettings(),
    others.SmartCards(),
    *generated.GENERATED,
    file_modes.FileModes(),
)
PACKAGE_MANAGERS = [program for program in PROGRAMS if isinstance(program, PackageManager)]
TOPICS: tuple[Topic, ...] = (
    banners.BannerText(),
    firewalld.FirewalldPorts(),
    grub.BootPassword(),
    log_server.AuditServer(),
    log_server.JournalCertificates(),
    log_server.JournalServer(),
    log_server.RsyslogServer(),
    sshd.AllowedLogins(),
    ufw.UfwPorts(),
)
"""What `[answers]` in site.toml can put in force."""


def format_of(path: str, line: str = "") -> Format:
    """Return the format of a file. For one that no program edits, a line that is wanted in it may tell."""
    for program in PROGRAMS:
        if program.edits(path):
            return program
    if line.lstrip().startswith("[") and "\n" in line:
        return IniFormat()
    return UnknownFormat()


def decision_on(path: str, line: str) -> Decision | None:
    """Return what a person has to decide before this line can be written, if anything."""
    for program in PROGRAMS:
        for decision in program.decisions:
            if decision.covers(path, line):
                return decision
    return None


def services_reading(paths: Iterable[str]) -> list[str]:
    """Return the units to reload after a change to these files."""
    return list(dict.fromkeys(unit for path in paths for unit in format_of(path).services_for(path)))


def affected_by(changed: Changed | None) -> list[Program]:
    """Return the programs whose abilities and settings a change can affect. None stands for any change."""
    if changed is None or changed.packages:
        return list(PROGRAMS)
    known = [program for program in PROGRAMS if not isinstance(program, generated.Generated)]
    has_unknown = any(not any(each.reads(path) for each in known) for path in changed.paths)
    return [
        program
        for program in PROGRAMS
        if any(map(program.is_affected_by, changed.paths))
        or (program.depends_on_unknown_files and (has_unknown or bool(changed.units)))
    ]


def loosened(before: Survey, after: Survey) -> Iterator[Loss]:
    """Yield the settings that are looser than before, for anybody."""
    for program in PROGRAMS:
        if program.name not in before or program.name not in after or not after[program.name].has_settings:
            continue
        old, new = (
            {(each.name, each.scope): each for each in it[program.name].settings} for it in (before, after)
        )
        for name, scope in sorted(old.keys() | new.keys()):
            order = program.order_of(name)
            # Whoever has no value of their own has the general one.
            was, now = (found.get((name, scope)) or found.get((name, "")) for found in (old, new))
            value = now.value if now else order and not scope and order.unset
            if order and was and value and not was.is_default and order.is_looser(value, was.value):
                setting = f"{name} {scope}".strip()
                what = f"loosen {setting} in {program.name} {order.describe(value, was.value)}"
                yield Loss(what, program=program.name, is_loosening=True)
