"""What we know of common programs: how they take options, and when they only read."""

# ruff: noqa: SIM905 (as lists, these words would take a line each)

from msgspec import Struct


class Program(Struct, frozen=True):
    """Each list is words with spaces between them. One letter is a short option, more is a long one."""

    valued: str = ""
    """Options that take a value."""
    aliases: str = ""
    """`other=usual` spellings of options."""
    idle: str = ""
    """Options that change only what the program says or asks."""
    reading: str = ""
    """Verbs, and options with their dashes, with which the program only reads. A `*` ends a prefix."""
    paths_from: int | None = None
    """The first operand that is a path, if those that follow are paths as well."""


PACKAGE_MANAGERS = frozenset("apt apt-get aptitude dnf yum microdnf tdnf zypper apk snap".split())
COPIERS = frozenset("cp mv install rsync ln".split())
SHELLS = frozenset("sh bash dash ksh zsh ash".split())
AWKS = frozenset("awk gawk mawk".split())

READ_ONLY = frozenset(
    """: [ test true false echo printf cat tac nl head tail grep egrep fgrep zgrep zcat rg cut tr uniq wc
    paste join comm column fold fmt rev expand diff cmp ls stat file readlink realpath basename dirname pwd
    which whereis type hash id whoami groups who w last lastlog logname uname arch nproc uptime getent
    printenv locale tty tput clear seq expr bc sleep wait sync logger systemd-cat ps pgrep pidof lsof ss
    netstat df du free lsblk blkid findmnt mountpoint lsmod modinfo lscpu lsattr getfacl getcap namei
    getenforce sestatus getsebool aa-status apparmor_status ausearch aureport dpkg-query apt-cache
    lsb_release systemd-detect-virt systemd-analyze md5sum sha1sum sha256sum sha512sum cksum base64 od xxd
    hexdump strings jq less more yes getconf getopts iptables-save ip6tables-save testparm selinuxenabled
    set shopt exit return break continue alias unalias ulimit wall dirs jobs disown ntpstat""".split()
)

_TALK = "verbose=v quiet=q "
_OWNERSHIP = Program("reference from", _TALK + "recursive=R changes=c silent=f", "v c f q", "", 1)
_COPY = Program(
    "t S",
    _TALK + "force=f recursive=r R=r archive=a target-directory=t suffix=S symbolic=s no-clobber=n backup=b",
    "v f b S",
    "",
    0,
)
_PACKAGES = Program(
    "o t c x d enablerepo disablerepo setopt",
    _TALK + "yes=y assume-yes=y assumeyes=y",
    "q v y non-interactive",
    "list search show info policy check check-update repolist repoquery provides --dry-run --simulate -s",
)
_ACCOUNTS = Program(
    "c d e f g G k K l p s u",
    "shell=s home=d home-dir=d comment=c expiredate=e inactive=f gid=g groups=G uid=u password=p lock=L "
    "unlock=U append=a system=r create-home=m defaults=D",
)
_IPTABLES = Program(
    "A C D I N P t p s d i o j m dport sport dports state ctstate limit log-prefix comment",
    "append=A insert=I policy=P protocol=p source=s destination=d jump=j match=m table=t list=L check=C",
    "v w",
    "-L -S -C",
)
_GREP = Program(
    "e f m A B C include exclude",
    "invert-match=v ignore-case=i extended-regexp=E fixed-strings=F perl-regexp=P regexp=e recursive=r "
    "files-with-matches=l only-matching=o line-regexp=x word-regexp=w no-messages=s",
    "s",
    paths_from=1,
)
_FILES = Program(paths_from=0)

PROGRAMS = {
    **dict.fromkeys(PACKAGE_MANAGERS, _PACKAGES),
    **dict.fromkeys(AWKS, Program("F v f i", "field-separator=F assign=v include=i", paths_from=1)),
    **dict.fromkeys(["chmod", "chown", "chgrp"], _OWNERSHIP),
    **dict.fromkeys(["cp", "mv", "ln"], _COPY),
    **dict.fromkeys(["useradd", "usermod", "groupadd", "groupmod"], _ACCOUNTS),
    **dict.fromkeys(["iptables", "ip6tables"], _IPTABLES),
    **dict.fromkeys(["grep", "egrep", "fgrep"], _GREP),
    **dict.fromkeys(["cat", "tac", "unlink", "rmdir", "sponge"], _FILES),
    **dict.fromkeys(["head", "tail"], Program("n c", "lines=n bytes=c", paths_from=0)),
    **dict.fromkeys(["pwck", "grpck"], Program("", "read-only=r", "q", "-r")),
    **dict.fromkeys(["hostnamectl", "timedatectl", "localectl"], Program(reading="status show* list*")),
    **dict.fromkeys(
        ["apachectl", "apache2ctl", "httpd", "nginx"], Program("s c", reading="-t -T configtest")
    ),
    "aide": Program("c", "config=c init=i check=C", reading="-C --config-check"),
    "auditctl": Program("a A d w W p k F S C e b f r R", "", "q", "-l -s -v"),
    "augenrules": Program(reading="--check"),
    "authselect": Program("b", "force=f quiet=q", "q backup", "check current list* show test"),
    "chage": Program(
        "d E I m M W",
        "lastday=d expiredate=E inactive=I mindays=m maxdays=M warndays=W list=l",
        reading="-l",
    ),
    "chronyc": Program("h p", reading="sources* tracking activity ntpdata authdata clients serverstats"),
    "crontab": Program("u", reading="-l"),
    "cut": Program("d f c b", "delimiter=d fields=f", paths_from=0),
    "date": Program("d r s", "date=d reference=r set=s"),
    "dconf": Program(reading="read list dump"),
    "dpkg": Program(
        "",
        "install=i remove=r purge=P list=l status=s listfiles=L search=S verify=V",
        reading="-l -s -L -S -V --get-selections --compare-versions --print-architecture",
    ),
    "firewall-cmd": Program(
        "zone add-service remove-service add-port remove-port set-default-zone add-rich-rule",
        _TALK,
        "q",
        "--state --list* --get* --query* --check-config",
    ),
    "fips-mode-setup": Program(reading="--check --is-enabled"),
    "gpg": Program("homedir keyring", reading="--show-keys --list* --verify --with-fingerprint"),
    "grubby": Program("update-kernel args remove-args info", reading="--info --default-*"),
    "gsettings": Program(reading="get list* writable"),
    "install": Program("m o g t S", _TALK + "mode=m owner=o group=g directory=d backup=b", "v b S", "", 0),
    "ip": Program(reading="show list"),
    "mkdir": Program("m", _TALK + "mode=m parents=p", "v p", paths_from=0),
    "modprobe": Program("", _TALK + "remove=r dry-run=n show=n showconfig=c", "v q", "-n -c --show-depends"),
    "mount": Program("o t", _TALK + "options=o types=t all=a", "v"),
    "nft": Program("f", "file=f check=c", reading="list -c"),
    "ntpq": Program("c", "peers=p", reading="-p"),
    "oscap": Program("profile rule results results-arf report tailoring-file"),
    "passwd": Program(
        "n x w i", "lock=l unlock=u delete=d status=S mindays=n maxdays=x warndays=w quiet=q", "q", "-S"
    ),
    "perl": Program("e E M I", paths_from=0),
    "postconf": Program(reading="-n -h -d"),
    "read": Program("a d n N p t u", idle="r"),
    "restorecon": Program("", "r=R", "v", "-n", 0),
    "rm": Program("", _TALK + "force=f recursive=r R=r", "v f", paths_from=0),
    "rpm": Program("qf queryformat", "query=q verify=V erase=e install=i", "v h quiet", "-q -V --eval"),
    "rsync": Program("e", _TALK + "archive=a", "v q", "-n"),
    "rsyslogd": Program("N f", reading="-N"),
    "sed": Program(
        "e f l",
        "expression=e file=f in-place=i regexp-extended=E r=E quiet=n silent=n null-data=z",
        paths_from=0,
    ),
    "semanage": Program("t p s r f", "add=a modify=m delete=d list=l type=t proto=p", reading="-l"),
    "service": Program(reading="status --status-all"),
    "setfacl": Program("m x", "modify=m remove=x recursive=R default=d", paths_from=0),
    "setsebool": Program(),
    "sort": Program("k t o", "unique=u output=o", paths_from=0),
    "sshd": Program("f C o p", reading="-t -T -G"),
    "sysctl": Program("", _TALK + "write=w load=p f=p all=a", "w q"),
    "systemctl": Program(
        "t p type property state root",
        _TALK + "force=f",
        "q no-pager no-ask-password",
        "status show* cat is-* list-* get-default",
    ),
    "tar": Program("f C", _TALK + "file=f create=c directory=C list=t", "v", "-t"),
    "tee": Program("", "append=a", paths_from=0),
    "touch": Program("d r t", paths_from=0),
    "truncate": Program("s r", "size=s", paths_from=0),
    "ufw": Program("", "force=f", "f", "status show"),
    "update-crypto-policies": Program("set", reading="--show --check --is-applied"),
    "visudo": Program("f", "check=c file=f", "q", "-c"),
}

WRAPPERS = {
    "sudo": "-u -g -p -C -D -T --user --group --prompt",
    "doas": "-u",
    "runuser": "-u -g",
    "env": "-u --unset",
    "command": "",
    "builtin": "",
    "exec": "-a",
    "busybox": "",
    "nohup": "",
    "time": "",
    "nice": "-n",
    "ionice": "-c -n",
    "stdbuf": "-i -o -e",
    "timeout": "-k -s",
    "xargs": "-I -n -P -L -d -a -s -E",
}
"""Programs that run another, and those of their options that take a value."""
