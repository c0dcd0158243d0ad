booted() { [ -d /run/systemd/system ]; }

stop() { echo "$*" >&2; exit 1; }

escaped() { printf '%s\n' "$1" | LC_ALL=C sed 's/[\\&/]/\\&/g'; }

# edit SCRIPT FILE...: run sed on the files that it would change.
# Under LC_ALL=C, here and below, a pattern matches any byte and not only valid UTF-8.
edit() {
    local script="$1" file; shift
    for file; do
        [ ! -f "$file" ] || LC_ALL=C sed -E "$script" "$file" | cmp -s - "$file" ||
            LC_ALL=C sed -E -i --follow-symlinks "$script" "$file"
    done
}

# edit_statements SCRIPT FILE...: sed gets each line together with those that continue it.
edit_statements() {
    local script="$1"; shift
    edit ':more; /\\$/ { /^\s*#|\s#[^"]*$/! { $! { N; b more } } }
        '"$script" "$@"
}

# [spared=PATTERN] replace_lines PATTERN LINE FILE...: a comment on a line that is replaced moves above it.
replace_lines() {
    local pattern="$1" line; line=$(escaped "$2"); shift 2
    local word='(([^"\\#[:space:]]|\\.|"([^"\\]|\\.)*")#*)+'
    edit_statements "${spared:+/$spared/b;} \\%$pattern%I {
        /^\\s*($word\\s+)+#/ { h; s/^\\s*($word\\s+)+#/#/; p; g }; s/\\S.*/$line/ }" "$@"
}

# keep_first PATTERN FILE OTHER...: comment out the lines that match, but for the first in FILE.
keep_first() {
    local pattern="$1" kept="$2" file; shift 2
    edit_statements "0,\\%$pattern%I ! { \\%$pattern%I s/^/# /Mg }" "$kept"
    for file; do [ "$file" -ef "$kept" ] || edit_statements "\\%$pattern%I s/^/# /Mg" "$file"; done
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

# reload UNIT...: the first of them that runs.
reload() {
    local unit
    booted || return 0
    for unit; do
        ! systemctl is-active --quiet "$unit" || { systemctl reload-or-restart "$unit"; return; }
    done
}
