# A change is one or more fixes that are kept or taken back together. Its folder gets these, in this order:
#
#     saved      all is on the disk that a rollback needs
#     sealed     what the fixes changed is known
#     verdict    `kept` or `rolled_back`. Confirmation and timeout race to make this one link
#     outcome    the verdict has been carried out
#
# The link `current` is there from the start of a change to its outcome. Only the watcher carries a verdict
# out, and each of its actions is safe to repeat, so it may be killed or lose power at any point.
#
# One caller at a time holds the lease, and renews it. The deadline is by /proc/uptime, which no fix can set.

days_to_keep=7
reserve_kib=16384

read_clock() { read -r uptime _ </proc/uptime; uptime=${uptime%.*}; }
boot_id() { cat /proc/sys/kernel/random/boot_id; }
is_of_this_boot() { [ "$(readlink "$change/boot")" = "$(boot_id)" ]; }
make_run_folder() { [ -d "$run" ] || mkdir -m 755 "$run"; }
use_change() { change=$home/changes/$1; [ -d "$change" ] || fail "the guard knows of no change $1"; }

read_lease() {
    holder='' deadline=0
    [ ! -e "$run/lease" ] || read -r holder deadline <"$run/lease"
    read_clock
}

write_lease() {
    read_clock
    make_run_folder
    echo "$1 $((uptime + $2))" >"$run/lease.$$" && mv -T "$run/lease.$$" "$run/lease"
}

# hold HOLDER SECONDS: take or renew the lease.
hold() {
    read_lease
    if [ "$holder" != "$1" ] && { [ "$uptime" -lt "$deadline" ] || [ -L "$home/current" ]; }; then
        echo "Another rollout is at work on this host." >&2
        exit 75
    fi
    write_lease "$1" "$2"
}

# It starts before the file systems are all mounted, and so survives emergency mode. Every ordinary service,
# sshd among them, waits for its ExecStartPre.
unit_text() {
    cat <<END
[Unit]
Description=Takes back a change of remediation-harness that nobody confirms
DefaultDependencies=no
IgnoreOnIsolate=yes
After=systemd-remount-fs.service
Before=sysinit.target systemd-sysctl.service
StartLimitIntervalSec=0

[Service]
ExecStartPre=/bin/sh $home/guard.sh boot
ExecStart=/bin/sh $home/guard.sh watch
TimeoutStartSec=30min
Restart=on-failure
RestartForceExitStatus=SIGTERM SIGINT SIGHUP
RestartSec=1
OOMScoreAdjust=-900
END
}

units=/etc/systemd/system
expiry=/usr/local/lib/tmpfiles.d/remediation-harness.conf

# open HOLDER SECONDS: start the watcher, and see it take a change back.
open() {
    hold "$1" "$2"
    [ ! -L "$home/current" ] || fail "an earlier change is still being decided"
    write_lease "$1" $(($2 + 300)) # Nobody renews it meanwhile.
    mkdir -p "$home/changes" || exit
    forget_old_changes
    rm -f "$run/watcher"
    if booted; then
        (
            umask 022
            unit_text >"$units/$service" && mkdir -p "$units/sysinit.target.wants" &&
                ln -sfT "$units/$service" "$units/sysinit.target.wants/$service" || exit
            { mkdir -p "${expiry%/*}" && echo "e $home - - - $((2 * days_to_keep))d" >"$expiry"; } 2>/dev/null || :
        ) && control daemon-reload && control restart "$service" || fail "the guard's service does not start"
    else
        nohup sh "$home/guard.sh" watch </dev/null >/dev/null 2>&1 &
    fi
    prove "$1" "$2"
}

prove() {
    proof=/etc/remediation-harness.proof
    id=$(begin "$1" </dev/null) || exit
    use_change "$id"
    ln -sT $$ "$change/fixes/1.runner" && : >"$proof"
    write_lease "$1" 0
    await 300
    hold "$1" "$2"
    if [ -e "$proof" ] || [ ! -L "$change/outcome" ]; then
        rm -f "$proof"
        fail "the guard did not take a trial change back"
    fi
    rm -rf "$change"
}

# A kept change has its copies until a boot has proved it. Whoever calls has logged in, so this boot is good.
forget_old_changes() {
    find "$home/changes" -mindepth 1 -maxdepth 1 -mtime "+$days_to_keep" -exec rm -rf {} +
    for change in "$home"/changes/*; do
        if [ "$(readlink "$change/outcome")" = kept ] && ! is_of_this_boot; then forget_copies; fi
    done
}

forget_copies() {
    [ ! -e "$change/recorded" ] || rm -f "$change/note"
    find "$change" -mindepth 1 -maxdepth 1 ! -name note ! -name left ! -name outcome ! -name displaced \
        ! -name log ! -name boot -exec rm -rf {} +
    [ -e "$change/note" ] || [ -e "$change/displaced" ] || [ "$(readlink "$change/outcome")" != kept ] ||
        rm -rf "$change"
}

# close HOLDER: give the host up. With a change undecided, the watcher goes on until the deadline.
close() {
    read_lease
    if [ "$holder" != "$1" ] || [ -L "$home/current" ]; then return 0; fi
    if [ -e "$units/$service" ]; then control stop "$service"; fi
    uninstall
}

uninstall() {
    if [ -e "$units/$service" ]; then
        rm -f "$units/$service" "$units/sysinit.target.wants/$service"
        control daemon-reload
    fi
    if [ -d "$home" ] && { rmdir "$home/changes" 2>/dev/null || [ ! -d "$home/changes" ]; }; then
        rm -rf "$home" "$expiry"
        rmdir "${expiry%/*}" 2>/dev/null
    fi
    rm -rf "$run"
}

watch() {
    make_run_folder
    echo $$ >"$run/watcher"
    trap : URG # Which wakes it, and harms no other process that has its id.
    # An exported script confirms its own reboot.
    if [ -e "$home/current/self-check" ] && [ -L "$home/current/has-booted" ]; then
        bash "$home/current/self-check" >>"$home/current/log" 2>&1 &
    fi
    while :; do
        read_lease
        if cd -P "$home/current" 2>/dev/null; then
            change=$PWD
            cd / || exit
            watch_change
        elif [ "$uptime" -gt $((deadline + 60)) ]; then
            uninstall
            exit 0
        elif ! booted && [ "$(cat "$run/watcher")" != $$ ]; then
            exit 0
        fi
        sleep 1 &
        wait $!
    done
}

watch_change() {
    if [ ! -L "$change/verdict" ]; then
        [ "$uptime" -ge "$deadline" ] || [ -L /run/systemd/units/invocation:emergency.service ] || return 0
        if [ -e "$change/reboot" ] && is_of_this_boot; then
            [ "$(control is-system-running)" != stopping ] || return 0
            ln -sT cancelled "$change/verdict" # Nobody has asked for the reboot after all.
        else
            decide rolled_back
        fi
    fi
    carry_out
}

decide() {
    [ -L "$change/verdict" ] || ln -sT "$1" "$change/verdict" 2>/dev/null || [ -L "$change/verdict" ] ||
        { make_room && ln -sT "$1" "$change/verdict"; }
    sync "$change"
}

make_room() { rm -f "$change/reserve" || { mount -o remount,rw / && rm -f "$change/reserve"; }; }

carry_out() {
    verdict=$(readlink "$change/verdict") || return
    if [ ! -L "$change/outcome" ]; then
        make_room
        log=$change/log
        : >>"$log" || log=/dev/null
        if [ -e "$change/reboot" ]; then
            end_reboot >>"$log" 2>&1 || return
        elif [ "$verdict" = rolled_back ]; then
            (roll_back) >>"$log" 2>&1
        fi
        ln -sT "$verdict" "$change/outcome" && sync -f "$home" || return
    fi
    if [ "$verdict" != kept ] || [ -e "$change/reboot" ]; then forget_copies_unless_needed; fi
    read_lease # A long rollback must not look like a caller who has gone.
    [ "$uptime" -lt "$deadline" ] || write_lease "${holder:--}" 0
    rm -f "$home/current" "$run/undecided"
    sync "$home"
}

# What could not be put back may have to be taken from the copies by hand.
forget_copies_unless_needed() {
    if [ -s "$change/left" ] || [ -e "$change/reboot" ]; then rm -f "$change/saved"; else forget_copies; fi
}
