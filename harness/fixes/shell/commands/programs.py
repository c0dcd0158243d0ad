"""What we know of common programs: how they take options, and when they only read."""

# ruff: noqa: SIM905 (as lists, these words would take a line each)

from msgspec import Struct


class ProgramUsage(Struct, frozen=True):
    """Options are named without their dashes: one letter is a short option, more is a long one."""

    valued: frozenset[str]
    """Options that take a value."""
    attached: frozenset[str]
    """Options whose value is optional, and so counts only when it is attached: `sed -i.bak`."""
    aliases: dict[str, str]
    """The usual name of an option, by its other names. The other fields use the usual one."""
    idle: frozenset[str]
    """Options that change only what the program says or asks."""
    reading: tuple[str, ...]
    """Verbs, and options with their dashes, with which the program only reads. A `*` ends a prefix."""
    paths_from: int | None
    """The first operand that is a path, if those that follow are paths as well."""


def _usage(
    *,
    valued: str = "",
    attached: str = "",
    aliases: str = "",
    idle: str = "",
    reading: str = "",
    paths_from: int | None = None,
) -> ProgramUsage:
    """From lists of words with spaces between them. An alias is written `other=usual`."""
    return ProgramUsage(
        valued=frozenset(valued.split()),
        attached=frozenset(attached.split()),
        aliases=dict(alias.split("=") for alias in aliases.split()),
        idle=frozenset(idle.split()),
        reading=tuple(reading.split()),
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
    idle="v c f q",
    paths_from=1,
)
_COPY = _usage(
    valued="t S",
    aliases=_VERBOSITY
    + "force=f recursive=r R=r archive=a target-directory=t suffix=S symbolic=s no-clobber=n backup=b",
    idle="v f b S",
    paths_from=0,
)
_PACKAGES = _usage(
    valued="o t c x d enablerepo disablerepo setopt",
    aliases=_VERBOSITY + "yes=y assume-yes=y assumeyes=y",
    idle="q v y non-interactive",
    reading="list search show info policy check check-update repolist repoquery provides "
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
    idle="v w",
    reading="-L -S -C",
)
_GREP = _usage(
    valued="e f m A B C include exclude",
    aliases="invert-match=v ignore-case=i extended-regexp=E fixed-strings=F perl-regexp=P regexp=e "
    "recursive=r files-with-matches=l only-matching=o line-regexp=x word-regexp=w no-messages=s",
    idle="s",
    paths_from=1,
)
_FILES = _usage(paths_from=0)

# An entry decides how a command is spelled, so a new or changed one is a new VERSION of the fingerprints.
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
    **dict.fromkeys(["pwck", "grpck"], _usage(aliases="read-only=r", idle="q", reading="-r")),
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
        _usage(reading="status timesync-status show* list*"),
    ),
    **dict.fromkeys(["python", "python3"], _usage(valued="c m W X")),
    **dict.fromkeys(
        ["update-alternatives", "alternatives"], _usage(reading="--display --list --query --get-selections")
    ),
    **dict.fromkeys(
        ["apachectl", "apache2ctl", "httpd", "nginx"], _usage(valued="s c", reading="-t -T configtest")
    ),
    "aide": _usage(valued="c", aliases="config=c init=i check=C", reading="-C --config-check"),
    "apparmor_parser": _usage(reading="-Q -p -N"),
    "apt-config": _usage(reading="dump shell"),
    "apt-mark": _usage(reading="show*"),
    "auditctl": _usage(valued="a A d w W p k F S C e b f r R", idle="q", reading="-l -s -v"),
    "augenrules": _usage(reading="--check"),
    "authselect": _usage(
        valued="b", aliases="force=f quiet=q", idle="q backup", reading="check current list* show test"
    ),
    "chage": _usage(
        valued="d E I m M W",
        aliases="lastday=d expiredate=E inactive=I mindays=m maxdays=M warndays=W list=l",
        reading="-l",
    ),
    "chronyc": _usage(
        valued="h p", reading="sources* tracking activity ntpdata authdata clients serverstats"
    ),
    "chronyd": _usage(valued="f", reading="-p -Q"),
    "chkconfig": _usage(reading="--list"),
    "crontab": _usage(valued="u", reading="-l"),
    "cut": _usage(valued="d f c b", aliases="delimiter=d fields=f", paths_from=0),
    "date": _usage(valued="d r s", aliases="date=d reference=r set=s"),
    "cryptsetup": _usage(reading="status luksDump isLuks"),
    "dconf": _usage(reading="read list dump"),
    "dpkg": _usage(
        aliases="install=i remove=r purge=P list=l status=s listfiles=L search=S verify=V",
        reading="-l -s -L -S -V --get-selections --compare-versions --print-architecture",
    ),
    "fail2ban-client": _usage(reading="status get -t"),
    "firewall-cmd": _usage(
        valued="zone add-service remove-service add-port remove-port set-default-zone add-rich-rule",
        aliases=_VERBOSITY,
        idle="q",
        reading="--state --list* --get* --query* --check-config",
    ),
    "fips-mode-setup": _usage(reading="--check --is-enabled"),
    "gpg": _usage(valued="homedir keyring", reading="--show-keys --list* --verify --with-fingerprint"),
    "grubby": _usage(valued="update-kernel args remove-args info", reading="--info --default-*"),
    "gsettings": _usage(reading="get list* writable"),
    "install": _usage(
        valued="m o g t S",
        aliases=_VERBOSITY + "mode=m owner=o group=g directory=d backup=b",
        idle="v b S",
        paths_from=0,
    ),
    "ip": _usage(reading="show list"),
    "logrotate": _usage(valued="s", aliases="debug=d", idle="v", reading="-d"),
    "mkdir": _usage(valued="m", aliases=_VERBOSITY + "mode=m parents=p", idle="v p", paths_from=0),
    "modprobe": _usage(
        aliases=_VERBOSITY + "remove=r dry-run=n show=n showconfig=c",
        idle="v q",
        reading="-n -c --show-depends",
    ),
    "mokutil": _usage(reading="--sb-state --list*"),
    "mount": _usage(valued="o t", aliases=_VERBOSITY + "options=o types=t all=a", idle="v"),
    "nft": _usage(valued="f", aliases="file=f check=c", reading="list -c"),
    "nmcli": _usage(valued="f g", reading="show status"),
    "ntpq": _usage(valued="c", aliases="peers=p", reading="-p"),
    "oscap": _usage(valued="profile rule results results-arf report tailoring-file"),
    "passwd": _usage(
        valued="n x w i",
        aliases="lock=l unlock=u delete=d status=S mindays=n maxdays=x warndays=w quiet=q",
        idle="q",
        reading="-S",
    ),
    "perl": _usage(valued="e E M I", attached="i", paths_from=0),
    "postfix": _usage(reading="check status"),
    "postconf": _usage(reading="-n -h -d"),
    "read": _usage(valued="a d n N p t u", idle="r"),
    "restorecon": _usage(aliases="r=R", idle="v", reading="-n", paths_from=0),
    "rm": _usage(aliases=_VERBOSITY + "force=f recursive=r R=r", idle="v f", paths_from=0),
    "rpm": _usage(
        valued="qf queryformat",
        aliases="query=q verify=V erase=e install=i",
        idle="v h quiet",
        reading="-q -V --eval",
    ),
    "rsync": _usage(valued="e", aliases=_VERBOSITY + "archive=a", idle="v q", reading="-n"),
    "rsyslogd": _usage(valued="N f", reading="-N"),
    "sed": _usage(
        valued="e f l",
        attached="i",
        aliases="expression=e file=f in-place=i regexp-extended=E r=E quiet=n silent=n null-data=z",
        paths_from=0,
    ),
    "semanage": _usage(
        valued="t p s r f", aliases="add=a modify=m delete=d list=l type=t proto=p", reading="-l"
    ),
    "semodule": _usage(reading="-l --list*"),
    "service": _usage(reading="status --status-all"),
    "setfacl": _usage(valued="m x", aliases="modify=m remove=x recursive=R default=d", paths_from=0),
    "setsebool": _usage(),
    "sort": _usage(valued="k t o", aliases="unique=u output=o", paths_from=0),
    "ssh": _usage(valued="b c D E e F i J L l m O o p Q R S W w", reading="-G -Q"),
    "ssh-keygen": _usage(valued="b C F f N R t", idle="q", reading="-l -F -y"),
    "sshd": _usage(valued="f C o p", reading="-t -T -G"),
    "sssctl": _usage(reading="config-check domain-*"),
    "swapon": _usage(reading="-s --show --summary"),
    "sysctl": _usage(attached="p", aliases=_VERBOSITY + "write=w load=p f=p all=a", idle="w q"),
    "systemctl": _usage(
        valued="t p type property state root",
        aliases=_VERBOSITY + "force=f",
        idle="q no-pager no-ask-password",
        reading="status show* cat is-* list-* get-default",
    ),
    "tar": _usage(
        valued="f C", aliases=_VERBOSITY + "file=f create=c directory=C list=t", idle="v", reading="-t"
    ),
    "tee": _usage(aliases="append=a", paths_from=0),
    "touch": _usage(valued="d r t", paths_from=0),
    "truncate": _usage(valued="s r", aliases="size=s", paths_from=0),
    "tune2fs": _usage(reading="-l"),
    "ufw": _usage(aliases="force=f", idle="f", reading="status show"),
    "update-crypto-policies": _usage(valued="set", reading="--show --check --is-applied"),
    "usbguard": _usage(reading="list* get*"),
    "visudo": _usage(valued="f", aliases="check=c file=f", idle="q", reading="-c"),
}
