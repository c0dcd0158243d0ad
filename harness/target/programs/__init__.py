"""The programs whose files a fix may touch: whether each still loads, and what it has in force.

One file each. A program is chosen by the file that a fix touched or that a check reads, never by a rule.
"""

from harness.target.programs.accounts import AccountFiles
from harness.target.programs.audit import Audit
from harness.target.programs.base import Program
from harness.target.programs.dpkg import Dpkg
from harness.target.programs.file_modes import FileModes
from harness.target.programs.grub import Grub
from harness.target.programs.limits import Limits
from harness.target.programs.local_login import LocalLogin
from harness.target.programs.login_defs import LoginDefs
from harness.target.programs.modprobe import Modprobe
from harness.target.programs.mounts import Mounts
from harness.target.programs.pam import Pam
from harness.target.programs.pam_modules import FAILLOCK, PWHISTORY, PWQUALITY
from harness.target.programs.profiles import ShellProfiles
from harness.target.programs.rsyslog import Rsyslog
from harness.target.programs.sshd import Sshd
from harness.target.programs.sudo import Sudo
from harness.target.programs.sysctl import Sysctl
from harness.target.programs.systemd_config import SystemdConfig
from harness.target.programs.systemd_units import SystemdUnits

PROGRAMS: tuple[Program, ...] = (
    AccountFiles(),
    Audit(),
    Dpkg(),
    FAILLOCK,
    Grub(),
    Limits(),
    LocalLogin(),
    LoginDefs(),
    Modprobe(),
    Mounts(),
    Pam(),
    PWHISTORY,
    PWQUALITY,
    Rsyslog(),
    ShellProfiles(),
    Sshd(),
    Sudo(),
    Sysctl(),
    SystemdConfig(),
    SystemdUnits(),
    FileModes(),  # Last, since any file has a mode, and another program may know more of it.
)
