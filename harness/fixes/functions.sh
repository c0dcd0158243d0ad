booted() { [ -d /run/systemd/system ]; }

stop() { echo "$*" >&2; exit 1; }

escaped() { printf '%s\n' "$1" | LC_ALL=C sed 's/[\\&/]/\\&/g'; }

# edit SCRIPT FILE...: run sed on the files that it would change. It keeps their mode, owner and label.
# Under LC_ALL=C, here and below, a pattern matches any byte and not only valid UTF-8.
edit() {
    local script="$1" file; shift
    for file; do
        [ ! -f "$file" ] || LC_ALL=C sed -E "$script" "$file" | cmp -s - "$file" ||
            LC_ALL=C sed -E -i --follow-symlinks "$script" "$file"
    done
}

# [spared=PATTERN] replace_lines PATTERN LINE FILE...: a comment on a line that is replaced moves above it.
replace_lines() {
    local pattern="$1" line; line=$(escaped "$2"); shift 2
    edit "${spared:+/$spared/b;} \\%$pattern%I { :more; /\\\\\$/ { \$! { N; b more } }
        s/^(\\s*)\\S+(\\s+[^#[:space:]]\\S*)*\\s+(#.*)/\\3\\n\\1$line/; t; s/\\S.*/$line/ }" "$@"
}

# keep_first PATTERN FILE OTHER...: comment out the lines that match, but for the first in FILE.
keep_first() {
    local pattern="$1" kept="$2" file; shift 2
    edit "0,\\%$pattern%I ! { \\%$pattern%I s/^/# / }" "$kept"
    for file; do [ "$file" -ef "$kept" ] || edit "\\%$pattern%I s/^/# /" "$file"; done
}

# make_file FILE [MODE]
make_file() {
    case ${1%/*} in *.d) [ -d "${1%/*}" ] || mkdir -m 755 "${1%/*}" ;; esac
    [ -e "$1" ] || install -m "${2:-644}" /dev/null "$1"
}

# add_line FILE LINE: at the end, unless the file has it.
add_line() {
    make_file "$1"
    ! LC_ALL=C grep -qxF -- "$2" "$1" || return 0
    [ -z "$(tail -c 1 "$1")" ] || echo >>"$1"
    printf '%s\n' "$2" >>"$1"
}

# add_above PATTERN FILE LINE: above the first line that matches, or else at the end.
add_above() {
    local at; make_file "$2"; at=$(LC_ALL=C sed -En "\\%$1%I { =; q }" "$2")
    [ -n "$at" ] || { add_line "$2" "$3"; return; }
    head -n "$at" "$2" | LC_ALL=C grep -qxF -- "$3" || edit "${at}s/^/$(escaped "$3")\\n/" "$2"
}

# add_to_section FILE HEADING LINE
add_to_section() {
    local at; add_line "$1" "$2"
    at=$(LC_ALL=C grep -nxF -m 1 -- "$2" "$1" | cut -d : -f 1)
    LC_ALL=C sed "1,${at}d; /^\\s*\\[/,\$d" "$1" | LC_ALL=C grep -qxF -- "$3" ||
        edit "${at}s/\$/\\n$(escaped "$3")/" "$1"
}

# set_argument PATTERN NAME[=VALUE] FILE...: on each line that matches.
set_argument() {
    local pattern="$1" name="${2%%=*}" word; word=$(escaped "$2"); shift 2
    edit "\\%$pattern% { :more; /\\\\\$/ { \$! { N; b more } }
        s/(\\s)$name(=\\S*)?(\\s|\$)/\\1$word\\3/g; t; s/\\s*(\\s#.*)?\$/ $word\\1/ }" "$@"
}

need_module() {
    [ -n "$(find /usr/lib*/security /usr/lib/*/security /lib/*/security -name "$1" 2>/dev/null)" ] ||
        stop "$1 is not installed"
}

# add_above_deny FILE LINE: jumps keep their targets, so only a login that has failed anyway reaches it.
add_above_deny() {
    local rows deny at jump by_hand="Add \`$2\` to $1 by hand, since"
    mapfile -t rows < <(LC_ALL=C grep -nE '^\s*(-?auth\s|@include)' "$1" |
        LC_ALL=C sed 's/#.*//; /pam_deny/q')
    deny=$((${#rows[@]} - 1))
    [[ ${rows[*]: -1} == *requi*pam_deny* && ${rows[*]} != *include* ]] ||
        stop "$by_hand failed logins do not plainly end at pam_deny.so"
    [[ $2 == *authfail* || ${rows[deny - 1]} == *'[default=die]'* ]] ||
        stop "$by_hand it could let a failed login in"
    for at in "${!rows[@]}"; do
        for jump in $(LC_ALL=C grep -oE '=[0-9]+' <<<"${rows[at]}" | tr -d = | sort -run); do
            ((at + jump + 1 < deny)) ||
                edit "${rows[at]%%:*} { :more; s/(auth\\s+\\[[^]]*=)$jump\\b/\\1$((jump + 1))/; t more }" "$1"
        done
    done
    edit "${rows[deny]%%:*}s/^/$(escaped "$2")\\n/" "$1"
}

# set_mode MODE FILE...: not through a link.
set_mode() {
    local mode="$1" file; shift
    for file; do [ -L "$file" ] || [ ! -e "$file" ] || chmod "$mode" "$file"; done
}

# set_owner USER|:GROUP FILE...: not through a link. Of setuid and setgid, the other one stays.
set_owner() {
    local owner="$1" file bit; shift
    for file; do
        [ -e "$file" ] || [ -L "$file" ] || continue
        bit=
        if [[ $owner == :* ]]; then [ ! -u "$file" ] || bit=u+s; else [ ! -g "$file" ] || bit=g+s; fi
        chown -h "$owner" "$file"
        [ -z "$bit" ] || set_mode "$bit" "$file"
    done
}

# keep_at_boot FILE...: systemd-tmpfiles would set the mode and owner of some again.
keep_at_boot() {
    local file own=/etc/tmpfiles.d/zz-hardening.conf
    for file; do
        systemd-tmpfiles --cat-config 2>/dev/null | awk '/^[^#]/ { print $2 }' |
            LC_ALL=C grep -qxF "$file" || continue
        replace_lines "^z $file " "$(stat -c 'z %n %#a %U %G -' "$file")" $own
        add_line $own "$(stat -c 'z %n %#a %U %G -' "$file")"
    done
}

# reload UNIT...: those that run.
reload() {
    local unit
    for unit; do ! booted || ! systemctl is-active --quiet "$unit" || systemctl reload-or-restart "$unit"; done
}
