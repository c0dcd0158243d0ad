# shellcheck shell=bash disable=SC2154
# An export starts with its timeouts, `guard_path`, `reloads`, list_failed_units and list_load_errors, and goes
# on with the rest of this file.

state=${HARNESS_STATE:-/var/lib/remediation-harness}
boot_id=$(cat /proc/sys/kernel/random/boot_id 2>/dev/null)

warn() { printf '%s\n' "$*" >&2; }
die() { warn "$@"; exit 1; }
guard() { sh "$guard_path" "$@" 8>&-; }
guard_status() { guard status | sed -n "s/^$1 //p"; }

# The folder holds KEY.done, KEY.fix and KEY.log for each fix, and `applied`, a line for each.
open_state() {
    (umask 077 && mkdir -p "$state")
    exec 8>>"$state/lock" || die "Cannot write to $state. Run this as root."
    flock -n 8 || die "Another rollout is at work on this host."
}

# The guard takes a step back unless it hears from us.
keep_lease() {
    guard hold export "$confirm_timeout" || exit 1
    while sleep $((confirm_timeout / 4)) && kill -0 $$; do
        guard hold export "$confirm_timeout"
    done </dev/null &>/dev/null 8>&- &
    heartbeat=$!
}

# open_guard CHECK: install the guard from standard input, and decide what an earlier start has left open.
open_guard() {
    local change
    (umask 077 && mkdir -p "${guard_path%/*}" && cat >"$guard_path.new" && mv "$guard_path"{.new,}) ||
        die "Cannot write $guard_path."
    guard room && guard hold export "$confirm_timeout" || exit 1
    for change in $(guard_status undecided); do
        if ("$1"); then guard keep-boot "$change"; else guard roll-back "$change"; fi >/dev/null
    done
    record || exit 1
    guard open export "$confirm_timeout" || exit 1
}

# Notes what the host has decided. Fails if that was to take a fix back.
record() {
    local change key report failed=0
    for change in $(guard_status unrecorded); do
        key=$(guard read-note "$change" | sed -n 's/^{"export": "\([0-9a-f]*\)"}$/\1/p')
        report=$(guard report "$change") || continue
        [[ $key && $report != undecided ]] || continue
        if [ "$report" = kept ]; then
            echo "$boot_id" >"$state/$key.done" || die "Cannot write to $state."
        else
            rm -f "$state/$key.done"
            failed=1
            warn "The fix in $state/$key.fix was taken back."
            sed '1d; s/^/  left: /' <<<"$report" | cat -v >&2
        fi
        guard recorded "$change"
    done
    return $failed
}

# What keeps a program from loading, or an account from logging in. Numbers are left out, since lines move.
list_faults() {
    local name changed most today=$(($(date +%s) / 86400))
    {
        list_load_errors
        ! command -v su >/dev/null || su root -c true || echo "su fails"
        while IFS=: read -r name _ changed _ most _; do
            [[ $changed != 0 && ! ($changed && $most =~ ^[0-9]+$ && $((changed + most)) -lt $today) ]] ||
                echo "the password of $name has expired"
        done </etc/shadow
    } </dev/null 2>/dev/null 8>&- | sed -E 's/(line |:)[0-9]+/\1N/g' | sort -u
}

# try KEY LABEL ACCEPTED_EXIT_CODE INSTALLS REMOVALS NEEDS INTERPRETER...
# Standard input is the script and one more newline. Runs it, checks the programs, and sets $change to what
# the guard is waiting to have confirmed. That is empty if the fix is done already, or was passed over.
try() {
    local key=$1 label=$2 accepted=$3 note="{\"export\": \"$1\"}" faults code strays new
    change=
    [ ! -e "$state/$key.done" ] || return 0
    head -c -1 >"$state/$key.fix" || die "Cannot write to $state."
    if [ -n "$4$5" ] && new=$(guard check-packages "$4" "$5") && [ -n "$new" ]; then
        give_up "$label is refused: $new"
        return
    fi
    printf 'Applying %s\n' "$label"
    faults=$(list_faults)
    change=$(guard begin export <<<"$reloads$6") || exit 1
    printf %s "$note" | guard note "$change" ${#note} || { give_up "The disk is full."; return; }
    shift 6
    guard run "$change" 1 "$(wc -c <"$state/$key.fix")" "$fix_timeout" "$@" <"$state/$key.fix" >"$state/$key.log"
    guard seal "$change"
    read -r code strays <"$state/$key.log"
    sed -i 1d "$state/$key.log"
    printf '%s %s exit %s %s\n' "$(date -u +%FT%TZ)" "$key" "${code/timeout/124}" "$label" >>"$state/applied"

    if [ "$code" = timeout ]; then
        give_up "$label timed out after $fix_timeout s."
    elif [ "$code" != 0 ] && [ "$code" != "$accepted" ]; then
        tail -n 20 "$state/$key.log" | cat -v >&2
        give_up "$label exited $code, which it did not when it was accepted. See $state/$key.log."
    elif [ "$strays" != - ]; then
        give_up "$label left processes running."
    elif new=$(comm -13 <(echo "$faults") <(list_faults)) && [ -n "$new" ]; then
        give_up "After $label: $(cat -v <<<"$new")"
    elif ! (check_units); then
        give_up "$label made a unit fail."
    elif [ -d /run/systemd/system ] && [ -n "$(find /etc/ssh -cnewer "$state/$key.fix" 2>/dev/null)" ]; then
        systemctl try-reload-or-restart sshd.service 2>/dev/null || systemctl try-reload-or-restart ssh.service || :
    fi
}

give_up() {
    warn "$1"
    [ -z "$change" ] || guard roll-back "$change" >/dev/null
    change=
    record
    [ "${HARNESS_KEEP_GOING:-0}" = 1 ] || exit 1
}

# reboot_due KEY: whether that fix, or with '*' any, was applied since the host last booted.
reboot_due() { grep -rqsxF --include="$1.done" "$boot_id" "$state"; }

# Prints the change that the next boot waits to have confirmed.
guard_reboot() { guard reboot export $((boot_timeout + confirm_timeout)); }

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

finish() { rm -f "$state/failed-units"; }
