"""Shell code for the top of the content's and of derived fixes.

With it they get package lists, leave no litter, and edit files in place.
It is part of the stored script, and so goes wherever that does: onto a VM, into a folder, into an export.
It is no part of what a fix is meant to do, so scripts are read and compared `without_preambles`.
"""

import re
from collections.abc import Iterable

NO_REPOSITORY = "apt can reach no repository."
"""What a fix prints when it got no package list at all."""

# The host's own lists are tried first, and never changed. New ones live as long as one call.
# apt waits for each file in turn, so `fetch` ends it if nothing at all has come after 15 seconds. A slow
# download goes on. The install itself has the host's own settings.
# The hooks of `update` would build other caches from the lists, such as that of command-not-found. Those
# of `install` do not get its options, and debconf's would write apt's cache.
_APT_GET = f"""\
# Fetch package lists if an install needs them, and keep neither those nor a cache.
! type -P apt-get >/dev/null || apt-get() (
    scratch=$(mktemp -d -p /var/tmp || mktemp -d) || exit
    trap 'rm -rf "$scratch"' EXIT
    IFS=' ' archives=/var/cache/apt/archives
    chmod 755 "$scratch"; mkdir -m 755 "$scratch"/{{lists,archives}}{{,/partial}}
    {{ cat "${{APT_CONFIG:-/dev/null}}"; echo "Dir::Cache \\"$scratch\\";"; }} >"$scratch/for-hooks"
    export APT_CONFIG=$scratch/for-hooks
    opts=(-o "Dir::Cache=$scratch")
    ! compgen -G "$archives/*.deb" >/dev/null || opts+=(-o "Dir::Cache::archives=$archives")
    compgen -G '/var/lib/apt/lists/*Packages*' >/dev/null || opts+=(-o "Dir::State::lists=$scratch/lists")
    fetch() {{
        set -- apt-get "${{opts[@]}}" -qq -o Acquire::Retries=0 -o Acquire::http::Timeout=10 "$@"
        timeout 15 "$@" && return
        [[ $? == 124 && $(find "$scratch"/*/ ! -type d ! -name lock) ]] && command "$@"
    }} </dev/null
    if [[ " $* " == *' install '* ]] && ! fetch --download-only "$@" &>/dev/null; then
        opts+=(-o "Dir::State::lists=$scratch/lists")
        printf '#clear APT::Update::%s;\\n' Post-Invoke Post-Invoke-Success >"$scratch/no-hooks"
        fetch -c "$scratch/no-hooks" update || true
        compgen -G "$scratch/lists/*Packages*" >/dev/null || echo '{NO_REPOSITORY}' >&2
    fi
    command apt-get "${{opts[@]}}" "$@"
)
"""
_APT_CACHE = """\
# A query would write apt's cache.
! type -P apt-cache >/dev/null || apt-cache() { command apt-cache -oDir::Cache::{,src}pkgcache= "$@"; }
"""
_DNF = """\
# dnf fetches its lists by itself. Keep them only on a host that has some.
! type -P dnf >/dev/null || dnf() (
    ! compgen -G '/var/cache/*dnf*/*/repodata' >/dev/null || exec dnf "$@"
    scratch=$(mktemp -d -p /var/tmp || mktemp -d) || exit
    trap 'rm -rf "$scratch"' EXIT
    command dnf --setopt={,system_}cachedir="$scratch" "$@"
)
"""
_PACKAGE_MANAGERS = {"apt-get": _APT_GET, "apt-cache": _APT_CACHE, "dnf": _DNF}

# A file is new if neither its name nor its inode was there, so one that is overwritten or moved stays.
# So does the only copy: its original is gone, or the fix failed and left that empty.
_REMOVE_BACKUPS = """\
# remove_new_backups SUFFIX_PATTERN FOLDER...: at the end, remove the backup copies that this script made.
list_backups() {
    LC_ALL=C find -H "${backup_folders[@]}" -xdev -type f -regextype posix-extended \\
        -regex ".+($backup_suffix)" ! -name '*-' ! -name opasswd.old -printf '%D:%i\\0%p\\0' 2>/dev/null
}
remove_new_backups() {
    local key; backup_suffix=$1 backup_folders=("${@:2}"); declare -gA old_backups=()
    while IFS= read -rd '' key; do old_backups[$key]=1; done < <(list_backups)
    trap 'sweep_backups $? || true' EXIT
}
sweep_backups() (
    LC_ALL=C
    list_backups | while IFS= read -rd '' inode && IFS= read -rd '' file; do
        [[ -z ${old_backups[$inode]-}${old_backups[$file]-} && $file =~ ^(.+)($backup_suffix)$ ]] || continue
        original=${BASH_REMATCH[1]%.~[0-9]*}
        [[ -s $original || ( -f $original && $1 == 0 ) ]] || continue
        dpkg-query --search "$file" &>/dev/null || rpm --query --file "$file" &>/dev/null || rm -f -- "$file"
    done
)
"""

# It stands in for sed, so that the shell reader still takes the call for an edit. The new text is whole
# before the file is touched, and the file gets all the room that it needs before a byte of it changes.
_EDIT_CALL = "sed -E -i --follow-symlinks"
_EDIT_IN_PLACE = f"""\
# `sed -i` makes a new file, without the hard links and attributes of the old one. So write into the old one.
# Blank lines make up for the difference in length, which keeps the file whole even if the disk is full.
sed() (
    [[ $# == 5 && "sed $1 $2 $3" == '{_EDIT_CALL}' ]] || exec sed "$@"
    new=$(mktemp 2>/dev/null || mktemp -p /var/tmp) || exit
    trap 'rm -f "$new"' EXIT
    command sed -E "$4" "$5" >"$new" && was=$(wc -c <"$5") && size=$(wc -c <"$new") || exit
    blank() {{ (($1 <= 0)) || head -c "$1" /dev/zero | tr '\\0' '\\n'; }}
    blank $((was - size)) >>"$new" || exit
    blank $((size - was)) >>"$5" || {{ truncate -s "$was" "$5"; exit 1; }}
    dd if="$new" of="$5" bs=1M conv=notrunc,fsync status=none && truncate -s "$size" "$5"
)
"""
PLAIN_FOLDER = r"/[\w/.@+-]+"
"""A folder's name that needs no quotes."""
_SHEBANG = re.compile(r"(?:#!.*\n)?")
_ANY = "|".join(
    [
        *map(re.escape, [*_PACKAGE_MANAGERS.values(), _EDIT_IN_PLACE]),
        rf"{re.escape(_REMOVE_BACKUPS)}remove_new_backups '[^'\n]*'(?: {PLAIN_FOLDER})+\n",
    ]
)
_AT_THE_TOP = re.compile(rf"\A({_SHEBANG.pattern})(?:(?:{_ANY})\n)+")


def with_package_lists(script: str) -> str:
    """Make a bash script's package manager fetch the lists that it needs, and leave no lists or caches."""
    for program, preamble in _PACKAGE_MANAGERS.items():
        if re.search(rf"^[^#\n]*(?<![\w/.-]){program}\s", without_preambles(script), re.MULTILINE):
            script = _with(preamble, script)
    return script


def with_edits_in_place(script: str) -> str:
    """Make a derived script keep the hard links, attributes, ACL and label of each file that it edits."""
    return _with(_EDIT_IN_PLACE, script) if _EDIT_CALL in script else script


def without_new_backups(script: str, suffix_patterns: Iterable[str], folders: Iterable[str]) -> str:
    """Make a bash script remove the copies that it leaves beside their originals, in or below the folders."""
    call = f"remove_new_backups '{'|'.join(sorted(suffix_patterns))}' {' '.join(sorted(folders))}\n"
    return _with(_REMOVE_BACKUPS + call, script)


def without_preambles(script: str) -> str:
    """Only their exact text goes, so that no script can hide other code in one."""
    return _AT_THE_TOP.sub(r"\1", script)


def _with(preamble: str, script: str) -> str:
    if preamble in script:
        return script
    return _SHEBANG.sub(lambda shebang: f"{shebang[0]}{preamble}\n", script, count=1)
