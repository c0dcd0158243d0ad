"""What a whole line is like in each kind of file, and how one is set so that it takes effect.

One file each. A format is chosen by the path that a check reads, never by a rule.
"""

from harness.fixes.formats.accounts import AccountFile
from harness.fixes.formats.apt import AptConfig
from harness.fixes.formats.audit import AuditRules
from harness.fixes.formats.base import Format
from harness.fixes.formats.cron import Crontab
from harness.fixes.formats.fapolicyd import FapolicydRules
from harness.fixes.formats.fstab import Fstab
from harness.fixes.formats.generated import GENERATED
from harness.fixes.formats.grub import GrubConfig
from harness.fixes.formats.limits import LimitsConfig
from harness.fixes.formats.modprobe import ModprobeConfig
from harness.fixes.formats.pam import PamStack
from harness.fixes.formats.pam_settings import PamSettings
from harness.fixes.formats.profiles import ShellProfile
from harness.fixes.formats.rsyslog import RsyslogConfig
from harness.fixes.formats.sections import Dconf, Sections
from harness.fixes.formats.smart_cards import SmartCardConfig
from harness.fixes.formats.spaced import SpacedSettings
from harness.fixes.formats.sshd import SshdConfig
from harness.fixes.formats.sudoers import Sudoers
from harness.fixes.formats.sysctl import SysctlConfig
from harness.fixes.formats.systemd import DaemonConfig
from harness.fixes.formats.whole_files import WholeFile

_FORMATS = (
    AccountFile(),
    AptConfig(),
    AuditRules(),
    Crontab(),
    DaemonConfig(),
    Dconf(),
    FapolicydRules(),
    Fstab(),
    GrubConfig(),
    LimitsConfig(),
    ModprobeConfig(),
    PamSettings("faillock"),
    PamSettings("pwhistory"),
    PamSettings("pwquality"),
    PamStack(),
    RsyslogConfig(),
    Sections(),
    ShellProfile(),
    SmartCardConfig(),
    SpacedSettings(),
    SshdConfig(),
    Sudoers(),
    SysctlConfig(),
    WholeFile(),
    *GENERATED,  # Last, since a line that a package ships may have to be mended where the check rejects it.
)


def format_of(path: str, line: str = "") -> Format:
    for each in _FORMATS:
        if each.is_of(path):
            return each
    if line.lstrip().startswith("[") and "\n" in line:
        return Sections()
    return Format()
