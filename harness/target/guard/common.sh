#!/bin/sh
# The guard of remediation-harness. It takes a change back unless somebody confirms it in time.
#
# It is run as `/bin/sh FILE VERB`, so that noexec does not matter, and lives on the root file system,
# outside what it restores. The verbs are at the end.
#
# shellcheck disable=SC2015,SC2016,SC2030,SC2031

home=/.remediation-harness
run=/run/remediation-harness
service=remediation-harness-guard.service
newline='
'
sep=$(printf '\002') eol=$(printf '\003')

# A fix gets the caller's own.
fix_locale=${LC_ALL-} fix_path=$PATH
export LC_ALL=C PATH="$PATH:/usr/sbin:/sbin"
umask 077
cd / || exit

has() { command -v "$1" >/dev/null; }
exists() { [ -e "$1" ] || [ -L "$1" ]; }
booted() { [ -d /run/systemd/system ]; }
fail() { printf '%s\n' "$*" >&2; exit 1; }

# publish FILE COMMAND...: the file has all that the command prints, or does not exist.
publish() (
    file=$1
    shift
    "$@" >"$file.new" && sync "$file.new" && mv -T "$file.new" "$file"
)

# Names something that is not as it was before the change.
left() { printf '%s\n' "$*" >>"$change/left"; }

# Whether one of the change's scripts has this word.
fix_names() { grep -qswFe "$1" "$change"/fixes/*.sh; }
