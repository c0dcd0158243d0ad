# Reboots, confirmation, and the verbs.

# reboot HOLDER SECONDS: have the next boot wait so long for a confirmation, and print the change's id.
arm_reboot() {
    new_change "$1"
    echo "$1 $2" >"$change/reboot" && sync -f "$home" || { decide cancelled; fail "the disk is full"; }
    echo "$id"
}

# Prints the folders of the kept changes that no boot has proved, the latest first.
unbooted() {
    for each in "$home"/changes/*; do
        if [ -e "$each/saved" ] && [ "$(readlink "$each/verdict")" = kept ]; then echo "$each"; fi
    done | tac
}

# Fails while the host is on its way to the one further boot.
end_reboot() {
    case $verdict in
        kept) for each in $(unbooted); do (change=$each; forget_copies); done ;;
        rolled_back)
            if [ ! -L "$change/taken-back" ]; then
                for each in $(unbooted); do (change=$each; take_back_kept); done
                ln -sT "$(boot_id)" "$change/taken-back" && sync
            fi
            [ "$(readlink "$change/taken-back")" = "$(boot_id)" ] || return 0
            control reboot || control --force reboot
            sleep 60
            return 1 ;;
    esac
}

take_back_kept() {
    roll_back
    rm -f "$change/recorded"
    ln -sfT rolled_back "$change/outcome" && sync -f "$home"
    rm -f "$change/saved"
}

# Runs early in every boot, and whenever the service starts again.
boot() {
    cd -P "$home/current" 2>/dev/null || return 0
    change=$PWD
    cd / || exit
    if is_of_this_boot || [ -e "$run/undecided" ]; then return 0; fi
    make_run_folder && : >"$run/undecided"
    if [ -e "$change/reboot" ] && [ ! -L "$change/verdict" ]; then
        # A boot that follows one which nobody confirmed gets no time.
        ln -sT yes "$change/has-booted" && sync "$change" || return 0
        read -r holder seconds <"$change/reboot"
        write_lease "$holder" "$seconds"
        return
    fi
    decide rolled_back
    if [ -e "$change/reboot" ] || [ "$(readlink "$change/verdict")" != rolled_back ]; then carry_out; return 0; fi
    waited=0
    while [ -e "$change/saved" ] && [ -n "$(missing_disks)" ] && [ $((waited += 1)) -lt 90 ]; do sleep 1; done
    if [ -e "$change/saved" ] && [ ! -L "$change/outcome" ]; then
        make_room
        (roll_back; correct_boot) >>"$change/log" 2>&1
        ln -sT rolled_back "$change/outcome"
    fi
    carry_out
    return 0
}

await() {
    kill -s URG "$(cat "$run/watcher")" 2>/dev/null
    waited=0
    while [ "$(readlink "$home/current")" = "changes/${change##*/}" ] && [ $((waited += 1)) -le $(($1 * 4)) ]; do
        sleep 0.25
    done
}

# Prints the outcome, or `undecided`, and then what is left, one to a line.
report() {
    readlink "$change/outcome" || echo undecided
    [ ! -e "$change/left" ] || sort -u "$change/left"
}

# keep ID, and roll-back ID: try to make the verdict, wait until the one that holds is carried out, and report.
conclude() {
    use_change "$2"
    if [ "$1" = kept ] && [ ! -e "$change/reboot" ] && [ ! -e "$change/sealed" ]; then set -- rolled_back; fi
    [ -L "$change/outcome" ] || decide "$1"
    # The host is about to go down.
    [ -e "$change/reboot" ] && [ "$(readlink "$change/verdict")" = rolled_back ] || await 1500
    report
}

# keep-boot ID: confirm a reboot that has happened. Any other change was cut off, and goes back.
keep_boot() {
    use_change "$1"
    if [ -L "$change/has-booted" ]; then
        conclude kept "$1"
    elif [ -e "$change/reboot" ]; then
        conclude cancelled "$1"
    else
        conclude rolled_back "$1"
    fi
}

# Prints `lease HOLDER DEADLINE` and `undecided ID` if there is one, `unrecorded ID` for each change whose
# caller has not learnt its outcome, and `unbooted ID` for each that awaits a boot. It only reads.
status() {
    read_lease
    [ "$uptime" -ge "$deadline" ] || echo "lease $holder $deadline"
    [ ! -L "$home/current" ] || echo "undecided $(readlink "$home/current" | cut -d / -f 2)"
    for change in "$home"/changes/*; do
        if [ -e "$change/note" ] && [ ! -e "$change/recorded" ]; then echo "unrecorded ${change##*/}"; fi
        if [ -e "$change/saved" ] && is_of_this_boot; then echo "unbooted ${change##*/}"; fi
    done
}

# note ID SIZE: store what the caller has to know of a change, should it be cut off.
write_note() {
    cat >"$change/note.new" && [ "$(wc -c <"$change/note.new")" -eq "$1" ] && sync "$change/note.new" &&
        mv -T "$change/note.new" "$change/note"
}

mark_recorded() {
    if [ -e "$change/saved" ]; then : >"$change/recorded"; return; fi
    rm -f "$change/note"
    [ -e "$change/displaced" ] || [ -s "$change/left" ] || rm -rf "$change"
}

verb=$1
shift
case $verb in
    hold | open | close | begin | room | status | watch | boot | runner) "$verb" "$@" ;;
    check-packages) check_packages "$@" ;;
    run) run_fix "$@" ;;
    seal) use_change "$1" && seal ;;
    keep) conclude kept "$1" ;;
    keep-boot) keep_boot "$1" ;;
    self-check) use_change "$1" && publish "$change/self-check" cat ;;
    roll-back) conclude rolled_back "$1" ;;
    reboot) arm_reboot "$@" ;;
    report) use_change "$1" && report ;;
    note) use_change "$1" && write_note "$2" ;;
    read-note) use_change "$1" && cat "$change/note" ;;
    recorded) use_change "$1" && mark_recorded ;;
    *) fail "the guard has no verb $verb" ;;
esac
