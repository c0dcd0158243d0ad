# shellcheck shell=bash disable=SC2154
# An export starts with fix_timeout, boot_timeout, list_failed_units and keep_labels. This file follows.

state=${HARNESS_STATE:-/var/lib/remediation-harness}
boot_id=$(cat /proc/sys/kernel/random/boot_id 2>/dev/null)

warn() { printf '%s\n' "$*" >&2; }
die() { warn "$@"; exit 1; }

# The folder holds KEY.done and KEY.log for each fix, and `applied`, a line for each.
open_state() {
    (umask 077 && mkdir -p "$state")
    exec 8>>"$state/lock" || die "Cannot write to $state. Run this as root."
    flock -n 8 || die "Another rollout is at work on this host."
}

# fix KEY LABEL ACCEPTED_EXIT_CODE INTERPRETER...
# Standard input is the script and one more newline. A fix that is done is not run again.
fix() {
    local key=$1 label=$2 accepted=$3 began=$SECONDS code
    shift 3
    [ ! -e "$state/$key.done" ] || return 0
    head -c -1 >"$state/$key.fix" || die "Cannot write to $state."
    printf 'Applying %s\n' "$label"
    # Output goes to a file, since a daemon that the fix starts would hold a pipe open.
    {
        (
            exec 9<"$state/$key.fix" </dev/null >"$state/$key.log" 2>&1 8>&- || exit
            cd / && umask 022 && export DEBIAN_FRONTEND=noninteractive &&
                keep_labels timeout -s KILL "$fix_timeout" "$@" /dev/fd/9
        )
        code=$?
    } 2>/dev/null
    if ((code == 137 && SECONDS - began >= fix_timeout)); then
        code=124
        warn "$label timed out after $fix_timeout s."
    fi
    printf '%s %s exit %s %s\n' "$(date -u +%FT%TZ)" "$key" "$code" "$label" >>"$state/applied"
    if ((code != 0 && code != accepted)); then
        tail -n 20 "$state/$key.log" | cat -v >&2
        warn "$label exited $code, which it did not when it was accepted. See $state/$key.log."
        [ "${HARNESS_KEEP_GOING:-0}" = 1 ] || exit 1
    fi
    echo "$boot_id" >"$state/$key.done" || die "Cannot write to $state."
}

# reboot_due KEY: whether that fix, or with '*' any, was applied since the host last booted.
reboot_due() { grep -rqsxF --include="$1.done" "$boot_id" "$state"; }

await_startup() {
    local deadline=$((SECONDS + boot_timeout))
    while [ -d /run/systemd/system ] && ((SECONDS < deadline)); do
        case $(systemctl is-system-running 2>/dev/null) in
            '' | initializing | starting | stopping) sleep 1 ;;
            *) break ;;
        esac
    done
}

# The first call notes the units that had failed anyway. The note stays until `finish`, so that running
# a stopped rollout again does not excuse the unit that stopped it.
check_units() {
    local listed failed new
    await_startup
    listed=$(list_failed_units) || die "Not healthy: systemd does not list its units."
    failed=$(sed -E 's/^[^[:alnum:]-]*([^ ]+).*/\1/; /\.scope$/d' <<<"$listed")
    [ -e "$state/failed-units" ] || printf '%s\n' "$failed" >"$state/failed-units"
    new=$(grep -vxFf "$state/failed-units" <<<"$failed")
    [ -z "$new" ] || die "Not healthy: newly failed: ${new//$'\n'/, }"
}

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
        warn "The check $name failed, with exit code $code."
    fi
    rm -f "$output"
    return "$code"
}

finish() { rm -f "$state/failed-units"; }
