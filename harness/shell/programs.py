"""Facts about common programs: how they take options, and when they leave the host unchanged."""

import re
from fnmatch import fnmatchcase

from msgspec import Struct

from harness.shell.values import SimpleCommand, is_known

# ruff: noqa: SIM905 (as lists, these words would take a line each)


class ProgramUsage(Struct, frozen=True):
    """How a program takes its arguments.

    Options are named without their dashes: one letter is a short option, more is a long one.
    """

    valued: frozenset[str]
    """Options that take a value."""
    attached: frozenset[str]
    """Options whose value is optional, and so counts only when it is attached: `sed -i.bak`."""
    aliases: dict[str, str]
    """The usual name of an option, by its other names. The other fields use the usual one."""
    ignored: frozenset[str]
    """Options that change only what the program says or asks."""
    read_only: tuple[str, ...]
    """Glob patterns for the verbs, and options with their dashes, with which the program only reads."""
    paths_from: int | None
    """The index from which all operands are paths."""


def _usage(
    *,
    valued: str = "",
    attached: str = "",
    aliases: str = "",
    ignored: str = "",
    read_only: str = "",
    paths_from: int | None = None,
) -> ProgramUsage:
    """Build a usage from space-separated lists. An alias is written `other=usual`."""
    return ProgramUsage(
        valued=frozenset(valued.split()),
        attached=frozenset(attached.split()),
        aliases=dict(alias.split("=") for alias in aliases.split()),
        ignored=frozenset(ignored.split()),
        read_only=tuple(read_only.split()),
        paths_from=paths_from,
    )


PACKAGE_MANAGERS = frozenset("apt apt-get aptitude dnf yum microdnf tdnf zypper apk snap".split())
COPIERS = frozenset("cp mv install rsync ln".split())
SHELLS = frozenset("sh bash dash ksh zsh ash".split())
AWKS = frozenset("awk gawk mawk".split())

# These change nothing that a scanner would see, whatever their arguments.
READ_ONLY = frozenset(
    """: [ test true false echo printf cat tac nl head tail grep egrep fgrep zgrep zcat rg cut tr uniq wc
    paste join comm column fold fmt rev expand diff cmp ls stat file readlink realpath basename dirname pwd
    which whereis type hash id whoami groups who w last lastlog logname uname arch nproc uptime getent
    printenv locale tty tput clear seq expr bc sleep wait sync logger systemd-cat ps pgrep pidof lsof ss
    netstat df du free lsblk blkid findmnt mountpoint lsmod modinfo lscpu lsattr getfacl getcap namei
    getenforce sestatus getsebool aa-status apparmor_status ausearch aureport dpkg-query apt-cache
    lsb_release systemd-detect-virt systemd-analyze md5sum sha1sum sha256sum sha512sum cksum base64 od xxd
    hexdump strings jq less more yes getconf getopts iptables-save ip6tables-save testparm selinuxenabled
    set shopt exit return break continue alias unalias ulimit wall dirs jobs disown ntpstat
    sha224sum sha384sum b2sum sum users pinky finger lslogins lsns lslocks lsipc lsmem lspci lsusb
    lshw lsscsi lsinitramfs lsinitrd dmidecode pstree top vmstat iostat mpstat pmap pwdx ldd readelf objdump
    getfattr getpcaps matchpathcon seinfo sesearch aulast aulastlog ausyscall systemd-delta
    systemd-cgls systemd-cgtop systemd-path systemd-escape runlevel debsums repoquery rpmquery rpmverify
    debconf-show checkrestart needs-restarting tree locate zless bzcat xzcat bzgrep xzgrep sdiff diff3 cal man
    apropos whatis compgen history help times ping ping6 dig nslookup host traceroute tracepath ssh-keyscan
    pwscore cracklib-check pamtester named-checkconf shellcheck yamllint ansible-lint numfmt tsort""".split()
)

_VERBOSITY = "verbose=v quiet=q "
_OWNERSHIP = _usage(
    valued="reference from",
    aliases=_VERBOSITY + "recursive=R changes=c silent=f",
    ignored="v c f q",
    paths_from=1,
)
_COPY = _usage(
    valued="t S",
    aliases=_VERBOSITY
    + "force=f recursive=r R=r archive=a target-directory=t suffix=S symbolic=s no-clobber=n backup=b",
    ignored="v f b S",
    paths_from=0,
)
_PACKAGES = _usage(
    valued="o t c x d enablerepo disablerepo setopt",
    aliases=_VERBOSITY + "yes=y assume-yes=y assumeyes=y",
    ignored="q v y non-interactive",
    read_only="list search show info policy check check-update repolist repoquery provides "
    "--dry-run --simulate -s",
)
_ACCOUNTS = _usage(
    valued="c d e f g G k K l p s u",
    aliases="shell=s home=d home-dir=d comment=c expiredate=e inactive=f gid=g groups=G uid=u "
    "password=p lock=L unlock=U append=a system=r create-home=m defaults=D",
)
_IPTABLES = _usage(
    valued="A C D I N P t p s d i o j m dport sport dports state ctstate limit log-prefix comment",
    aliases="append=A insert=I policy=P protocol=p source=s destination=d jump=j match=m "
    "table=t list=L check=C",
    ignored="v w",
    read_only="-L -S -C",
)
_GREP = _usage(
    valued="e f m A B C include exclude",
    aliases="invert-match=v ignore-case=i extended-regexp=E fixed-strings=F perl-regexp=P regexp=e "
    "recursive=r files-with-matches=l only-matching=o line-regexp=x word-regexp=w no-messages=s",
    ignored="s",
    paths_from=1,
)
_FILES = _usage(paths_from=0)

# An entry decides how a command is normalized, so a new or changed one is a new VERSION of the fingerprints.
# Even an empty entry says something: that no option takes a value, which would otherwise be a guess.
PROGRAMS = {
    **dict.fromkeys(PACKAGE_MANAGERS, _PACKAGES),
    **dict.fromkeys(
        AWKS, _usage(valued="F v f i", aliases="field-separator=F assign=v include=i", paths_from=1)
    ),
    **dict.fromkeys(["chmod", "chown", "chgrp"], _OWNERSHIP),
    **dict.fromkeys(["cp", "mv", "ln"], _COPY),
    **dict.fromkeys(["useradd", "usermod", "groupadd", "groupmod"], _ACCOUNTS),
    **dict.fromkeys(["iptables", "ip6tables"], _IPTABLES),
    **dict.fromkeys(["grep", "egrep", "fgrep"], _GREP),
    **dict.fromkeys(["cat", "tac", "unlink", "rmdir", "sponge"], _FILES),
    **dict.fromkeys(["head", "tail"], _usage(valued="n c", aliases="lines=n bytes=c", paths_from=0)),
    **dict.fromkeys(["pwck", "grpck"], _usage(aliases="read-only=r", ignored="q", read_only="-r")),
    **dict.fromkeys(
        [
            "hostnamectl",
            "timedatectl",
            "localectl",
            "loginctl",
            "networkctl",
            "resolvectl",
            "bootctl",
            "coredumpctl",
        ],
        _usage(read_only="status timesync-status show* list*"),
    ),
    **dict.fromkeys(["python", "python3"], _usage(valued="c m W X")),
    **dict.fromkeys(
        ["update-alternatives", "alternatives"], _usage(read_only="--display --list --query --get-selections")
    ),
    **dict.fromkeys(
        ["apachectl", "apache2ctl", "httpd", "nginx"], _usage(valued="s c", read_only="-t -T configtest")
    ),
    "aide": _usage(valued="c", aliases="config=c init=i check=C", read_only="-C --config-check"),
    "apparmor_parser": _usage(read_only="-Q -p -N"),
    "apt-config": _usage(read_only="dump shell"),
    "apt-mark": _usage(read_only="show*"),
    "auditctl": _usage(valued="a A d w W p k F S C e b f r R", ignored="q", read_only="-l -s -v"),
    "augenrules": _usage(read_only="--check"),
    "authselect": _usage(
        valued="b", aliases="force=f quiet=q", ignored="q backup", read_only="check current list* show test"
    ),
    "chage": _usage(
        valued="d E I m M W",
        aliases="lastday=d expiredate=E inactive=I mindays=m maxdays=M warndays=W list=l",
        read_only="-l",
    ),
    "chronyc": _usage(
        valued="h p", read_only="sources* tracking activity ntpdata authdata clients serverstats"
    ),
    "chronyd": _usage(valued="f", read_only="-p -Q"),
    "chkconfig": _usage(read_only="--list"),
    "crontab": _usage(valued="u", read_only="-l"),
    "cut": _usage(valued="d f c b", aliases="delimiter=d fields=f", paths_from=0),
    "date": _usage(valued="d r s", aliases="date=d reference=r set=s"),
    "cryptsetup": _usage(read_only="status luksDump isLuks"),
    "dconf": _usage(read_only="read list dump"),
    "dpkg": _usage(
        aliases="install=i remove=r purge=P list=l status=s listfiles=L search=S verify=V",
        read_only="-l -s -L -S -V --get-selections --compare-versions --print-architecture",
    ),
    "fail2ban-client": _usage(read_only="status get -t"),
    "firewall-cmd": _usage(
        valued="zone add-service remove-service add-port remove-port set-default-zone add-rich-rule",
        aliases=_VERBOSITY,
        ignored="q",
        read_only="--state --list* --get* --query* --check-config",
    ),
    "fips-mode-setup": _usage(read_only="--check --is-enabled"),
    "gpg": _usage(valued="homedir keyring", read_only="--show-keys --list* --verify --with-fingerprint"),
    "grubby": _usage(valued="update-kernel args remove-args info", read_only="--info --default-*"),
    "gsettings": _usage(read_only="get list* writable"),
    "install": _usage(
        valued="m o g t S",
        aliases=_VERBOSITY + "mode=m owner=o group=g directory=d backup=b",
        ignored="v b S",
        paths_from=0,
    ),
    "ip": _usage(read_only="show list"),
    "logrotate": _usage(valued="s", aliases="debug=d", ignored="v", read_only="-d"),
    "mkdir": _usage(valued="m", aliases=_VERBOSITY + "mode=m parents=p", ignored="v p", paths_from=0),
    "modprobe": _usage(
        aliases=_VERBOSITY + "remove=r dry-run=n show=n showconfig=c",
        ignored="v q",
        read_only="-n -c --show-depends",
    ),
    "mokutil": _usage(read_only="--sb-state --list*"),
    "mount": _usage(valued="o t", aliases=_VERBOSITY + "options=o types=t all=a", ignored="v"),
    "nft": _usage(valued="f", aliases="file=f check=c", read_only="list -c"),
    "nmcli": _usage(valued="f g", read_only="show status"),
    "ntpq": _usage(valued="c", aliases="peers=p", read_only="-p"),
    "oscap": _usage(valued="profile rule results results-arf report tailoring-file"),
    "passwd": _usage(
        valued="n x w i",
        aliases="lock=l unlock=u delete=d status=S mindays=n maxdays=x warndays=w quiet=q",
        ignored="q",
        read_only="-S",
    ),
    "perl": _usage(valued="e E M I", attached="i", paths_from=0),
    "postfix": _usage(read_only="check status"),
    "postconf": _usage(read_only="-n -h -d"),
    "read": _usage(valued="a d n N p t u", ignored="r"),
    "restorecon": _usage(aliases="r=R", ignored="v", read_only="-n", paths_from=0),
    "rm": _usage(aliases=_VERBOSITY + "force=f recursive=r R=r", ignored="v f", paths_from=0),
    "rpm": _usage(
        valued="qf queryformat",
        aliases="query=q verify=V erase=e install=i",
        ignored="v h quiet",
        read_only="-q -V --eval",
    ),
    "rsync": _usage(valued="e", aliases=_VERBOSITY + "archive=a", ignored="v q", read_only="-n"),
    "rsyslogd": _usage(valued="N f", read_only="-N"),
    "sed": _usage(
        valued="e f l",
        attached="i",
        aliases="expression=e file=f in-place=i regexp-extended=E r=E quiet=n silent=n null-data=z",
        paths_from=0,
    ),
    "semanage": _usage(
        valued="t p s r f", aliases="add=a modify=m delete=d list=l type=t proto=p", read_only="-l"
    ),
    "semodule": _usage(read_only="-l --list*"),
    "service": _usage(read_only="status --status-all"),
    "setfacl": _usage(valued="m x", aliases="modify=m remove=x recursive=R default=d", paths_from=0),
    "setsebool": _usage(),
    "sort": _usage(valued="k t o", aliases="unique=u output=o", paths_from=0),
    "ssh": _usage(valued="b c D E e F i J L l m O o p Q R S W w", read_only="-G -Q"),
    "ssh-keygen": _usage(valued="b C F f N R t", ignored="q", read_only="-l -F -y"),
    "sshd": _usage(valued="f C o p", read_only="-t -T -G"),
    "sssctl": _usage(read_only="config-check domain-*"),
    "swapon": _usage(read_only="-s --show --summary"),
    "sysctl": _usage(attached="p", aliases=_VERBOSITY + "write=w load=p f=p all=a", ignored="w q"),
    "systemctl": _usage(
        valued="t p type property state root",
        aliases=_VERBOSITY + "force=f",
        ignored="q no-pager no-ask-password",
        read_only="status show* cat is-* list-* get-default",
    ),
    "tar": _usage(
        valued="f C", aliases=_VERBOSITY + "file=f create=c directory=C list=t", ignored="v", read_only="-t"
    ),
    "tee": _usage(aliases="append=a", paths_from=0),
    "touch": _usage(valued="d r t", paths_from=0),
    "truncate": _usage(valued="s r", aliases="size=s", paths_from=0),
    "tune2fs": _usage(read_only="-l"),
    "ufw": _usage(aliases="force=f", ignored="f", read_only="status show"),
    "update-crypto-policies": _usage(valued="set", read_only="--show --check --is-applied"),
    "usbguard": _usage(read_only="list* get*"),
    "visudo": _usage(valued="f", aliases="check=c file=f", ignored="q", read_only="-c"),
}

# These only read, unless they are given this option.
_WRITING_OPTION = {"sed": "i", "sort": "o", "date": "s", "oscap": "remediate"}
# `system(...)`, or a `print` into a file or a pipe. The quote tells it from a comparison such as `$3 > 999`.
_AWK_WRITES = re.compile(r'system\s*\(|\bprintf?\b[^;{}\n]{0,200}[>|]\s*"(?!/dev/)')
_LOWERCASE_V_IS_VERSION = (
    "perl",
    "ruby",
    "php",
    "nginx",
    "apache2",
    "httpd",
    "rsyslogd",
    "chronyd",
    "sshd",
    "nft",
)
_CURL_WRITING_OPTIONS = ("o", "O", "X", "d", "F", "T", "K", "remote", "request", "json", "form", "upload")
_LOG_CLEARING_OPTIONS = ("vacuum", "rotate", "flush", "C")
# What is sourced from these sets variables and defines functions, as /etc/os-release does.
_SYSTEM_FOLDERS = ("/etc/", "/lib/", "/usr/lib/", "/usr/share/")


def is_read_only(command: SimpleCommand) -> bool:
    """Return whether the command leaves the host unchanged. An unknown program is assumed to change it."""
    name = command.name
    if name in READ_ONLY or command.has("help", "version") or _asks_for_version(command):
        return True
    if name in _WRITING_OPTION:
        return not command.has(_WRITING_OPTION[name])
    if name in AWKS:
        return command.option("i") != "inplace" and not _AWK_WRITES.search(command.first_operand)
    match name:
        case "perl":
            # With -p or -n it is a filter, like sed.
            return command.has("p", "n") and not command.has("i")
        case "find":
            # What `-exec` runs has been split off, and is judged by itself.
            return "-delete" not in command.operands
        case "journalctl" | "dmesg":
            return not any(option.startswith(_LOG_CLEARING_OPTIONS) for option, _ in command.options)
        case "sysctl":
            return _is_sysctl_query(command)
        case "mount" | "hostname" | "hostnamectl" | "timedatectl" if not command.operands:
            # Bare, they print the present state. `mount -a` and `hostname -F` act on what a file says.
            return not command.has("a", "F")
        case "." | "source":
            return command.first_operand.startswith(_SYSTEM_FOLDERS)
    return _is_query(command) or _has_read_only_verb(command)


def _is_query(command: SimpleCommand) -> bool:
    """Recognize the queries with which a script checks its own work."""
    match command.name:
        case "faillock" | "faillog" | "pam_tally2":
            return not command.has("reset", "r", "m", "l")
        case "curl":
            return not any(option.startswith(_CURL_WRITING_OPTIONS) for option, _ in command.options)
        case "nc" | "ncat":
            return command.has("z")
        case "openssl":
            return command.first_operand in ("verify", "ciphers", "s_client")
        case "systemctl" if not command.operands:
            return True
        case "ip" | "nmcli" if len(command.operands) == 1:
            return True  # An object with no verb is listed.
    return False


def _asks_for_version(command: SimpleCommand) -> bool:
    words = [*command.dashed_options(), *command.operands]
    if words == ["-v"]:  # To most programs it means "verbose".
        return command.name in _LOWERCASE_V_IS_VERSION
    return words == ["-V"] or (words[:1] == ["version"] and not command.is_redirection)


def _is_sysctl_query(command: SimpleCommand) -> bool:
    if command.has("p", "system"):
        return False
    # An unknown operand may well hold a `=`.
    return all("=" not in operand and is_known(operand) for operand in command.operands)


def _has_read_only_verb(command: SimpleCommand) -> bool:
    usage = PROGRAMS.get(command.name)
    if usage is None:
        return False
    words = command.dashed_options()
    if command.name in ("service", "ip", "nmcli"):
        words += command.operands[1:2]  # Their verb comes second: `service ssh status`, `ip addr show`.
    else:
        words += command.operands[:1]
    return any(fnmatchcase(word, pattern) for word in words for pattern in usage.read_only)
