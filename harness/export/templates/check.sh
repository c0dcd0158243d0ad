# shellcheck shell=bash

# check NAME TIMEOUT RETRIES RETRY_DELAY PROGRAM...
check() {
    local name=$1 timeout=$2 retries=$3 delay=$4 output code
    shift 4
    output=$(mktemp) || return
    while :; do
        { timeout -s KILL "$timeout" "$@" </dev/null >"$output" 2>&1 8>&-; code=$?; } 2>/dev/null
        ((code != 0 && retries-- > 0)) || break
        sleep "$delay"
    done
    if ((code != 0)); then
        tail -n 20 "$output" | cat -v >&2
        echo "The check $name failed, with exit code $code." >&2
    fi
    rm -f "$output"
    return "$code"
}
