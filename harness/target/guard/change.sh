# Beginning a change, running its fixes, and rolling it back.

# room: fail unless the disk can hold the copies. It only reads.
room() {
    needed=$(existing_folders | xargs du -cxk | tail -n 1 | cut -f 1)
    needed=$((2 * needed + 4 * reserve_kib))
    free=$(df -k --output=avail / | tail -n 1)
    [ "$free" -ge "$needed" ] || fail "/ has $((free / 1024)) MiB free, and the guard needs $((needed / 1024))"
}

new_change() {
    read_lease
    [ "$holder" = "$1" ] || fail "the guard is held by another rollout"
    waited=0
    while [ ! -s "$run/watcher" ] && [ $((waited += 1)) -lt 200 ]; do sleep 0.1; done
    kill -0 "$(cat "$run/watcher")" 2>/dev/null || fail "the guard is not running"
    set -- "$home"/changes/*
    shift $(($# - 1))
    last=${1##*/}
    [ -d "$1" ] || last=100000
    id=$((${last%-*} + 1))-$uptime$$
    change=$home/changes/$id
    mkdir "$change" && ln -sT "$(boot_id)" "$change/boot" && ln -sT "changes/$id" "$home/current" ||
        { rm -rf "$change"; fail "no change can begin: the disk is full, or another has begun"; }
    : >"$run/undecided"
}

# begin HOLDER: save, and print the change's id. Each line of the input is one of these:
#
#     paths PATH           also save this file
#     removals PACKAGE     save this package's archive
#     reloads UNIT GLOB    reload the unit if such a file goes back
#     spare                go on even if an archive cannot be had
#     firewall             also save the firewall's rules
begin() {
    new_change "$1"
    if ! save; then
        decide rolled_back
        await 60
        [ -L "$home/current" ] || rm -rf "$change"
        fail "the host could not be saved"
    fi
    echo "$id"
}

save() {
    mkdir "$change/fixes" && touch "$change/paths" "$change/removals" "$change/reloads" || return
    while read -r kind rest; do
        case $kind in
            paths | removals | reloads | spare | firewall) printf '%s\n' "$rest" >>"$change/$kind" || return ;;
        esac
    done
    echo "${SUDO_USER-}" >"$change/caller" || return
    cut -d : -f 1 /etc/passwd >"$change/users" && save_packages && list_running before && save_files || return
    # Sealing lists the disks again, and must find room for that.
    listed=$(wc -c <"$change/far.before")
    head -c $((reserve_kib * 1024 + 3 * listed)) /dev/zero >"$change/reserve" &&
        sync -f "$home" && : >"$change/saved" && sync "$change"
}

# run ID NUMBER SIZE SECONDS INTERPRETER...: run the script on standard input, once however often
# this is called, and seal the configuration. Prints its exit code or `timeout`, `strays` or `-`, and then its output.
run_fix() {
    use_change "$1"
    fix=$change/fixes/$2
    if [ ! -L "$fix.runner" ]; then
        # A dropped connection looks like the end of the input.
        cat >"$fix.sh" && [ "$(wc -c <"$fix.sh")" -eq "$3" ] && ln -sT $$ "$fix.runner" || exit
        LC_ALL=$fix_locale PATH=$fix_path HARNESS_RUNNER=$1 nohup sh "$home/guard.sh" runner "$@" \
            </dev/null >/dev/null 2>&1 &
        wait $!
    fi
    while [ -n "$(marked HARNESS_RUNNER)" ]; do sleep 1; done
    [ -L "$fix.code" ] || fail "the fix was cut off"
    strays=-
    [ ! -L "$fix.strays" ] || strays=strays
    echo "$(readlink "$fix.code") $strays"
    tail -c 262144 "$fix.out"
}

# The script is handed to its interpreter as a file, so that its commands cannot eat it from stdin. Its
# output goes to a file, since a daemon would hold a pipe open. A scope holds even the children that hide.
runner() {
    use_change "$1"
    id=$1 fix=$change/fixes/$2 scope=remediation-harness-$1-$2 seconds=$4
    shift 4
    [ -e "$change/saved" ] && [ ! -L "$change/verdict" ] && rm -f "$change/near.after" || exit
    sync "$fix.sh" "$change/fixes" "$change"
    [ ! -e /sys/fs/selinux/enforce ] || set -- bash --norc -c "$keep_labels" harness "$@"
    ! booted || set -- systemd-run --quiet --scope --collect --unit="$scope" -- "$@"
    (
        umask 022
        if [ -n "$fix_locale" ]; then LC_ALL=$fix_locale; else unset LC_ALL; fi
        unset HARNESS_RUNNER
        export PATH="$fix_path" DEBIAN_FRONTEND=noninteractive HARNESS_FIX="$id"
        # Only the shell in between is killed, so that a package transaction can finish.
        exec timeout --foreground -s KILL "$seconds" sh -c '"$@"; code=$?; exit $((code == 137 ? 255 : code))' \
            harness "$@" /dev/fd/9 9<"$fix.sh" >"$fix.out" 2>&1
    )
    code=$?
    case $code in 137) code=timeout ;; *) await_strays || ln -sT yes "$fix.strays" ;; esac
    end_fix
    seal_near || { make_room && seal_near; }
    ln -sT "$code" "$fix.code"
}

# The processes that have this variable set to the change's id.
marked() { grep -lsxzF "$1=${change##*/}" /proc/[0-9]*/environ | cut -d / -f 3; }

fix_processes() {
    marked HARNESS_FIX
    for group in /sys/fs/cgroup /sys/fs/cgroup/systemd; do
        for list in "$group/system.slice/remediation-harness-${change##*/}"-*.scope/cgroup.procs; do
            [ ! -e "$list" ] || cat "$list"
        done
    done 2>/dev/null
}

await_strays() {
    for _ in 1 2 3 4 5; do
        [ -n "$(fix_processes)" ] || return 0
        sleep 1
    done
    return 1
}

# Ends all that the fix has started, but gives a package transaction ten minutes to finish.
end_fix() {
    waited=0
    while processes=$(fix_processes) && [ -n "$processes" ] && [ $waited -lt 660 ]; do
        # shellcheck disable=SC2086
        if [ $waited -ge 600 ] || ! printf '/proc/%s/comm\n' $processes | xargs grep -qsxE 'dpkg|rpm|dnf.*|yum'; then
            kill -s KILL $processes 2>/dev/null
        fi
        sleep 1
        waited=$((waited + 1))
    done
}

seal() {
    [ ! -e "$change/sealed" ] || return 0
    seal_all || { make_room && seal_all; }
}

seal_all() {
    seal_packages && seal_running && seal_files &&
        tr '\n' '\0' <"$change/disks" | xargs -0 sync -f && : >"$change/sealed"
}

roll_back() {
    marked HARNESS_RUNNER | xargs -r kill -s KILL
    [ -e "$change/saved" ] && [ -L "$change/fixes/1.runner" ] || return 0
    end_fix
    is_running=
    if booted && is_of_this_boot; then is_running=1; fi
    missing=$(missing_disks)
    for disk in $missing; do left "$disk is not mounted, so nothing on it was put back"; done

    seal || left "what the step changed could not all be listed"
    [ -e "$change/to-restore" ] || publish "$change/to-restore" files_to_restore ||
        { left "the files could not be listed; the copies are in $change"; return; }
    [ -z "$is_running" ] || stop_new_units
    [ ! -s "$change/packages" ] || [ -e "$change/near.unpurged" ] || publish "$change/near.unpurged" list_near
    # In a boot, a package's script that waits for its service would wait for us.
    ([ -n "$is_running" ] || export SYSTEMD_OFFLINE=1; restore_packages)
    restore_files
    verify_files
    [ ! -e "$change/near.unpurged" ] || name_side_effects
    restore_far
    forgive_caller
    [ -z "$is_running" ] || restore_running
}
