# Running state: kernel settings, mounts, units, modules, audit rules and the firewall.

running_kinds='settings mounts units modules'

# The sysctls that can be set and do not move by themselves, and SELinux's mode.
list_settings() {
    find /proc/sys /sys/fs/selinux/enforce -regextype posix-extended -type f -perm -600 \
        ! -regex ".*($unlisted_sysctls).*" -exec grep -sZHm 1 '' {} + 2>/dev/null | tr '\0' "$sep"
    ! has getsebool || getsebool -a 2>/dev/null | cut -d ' ' -f 1,3 | tr ' ' "$sep"
}

list_mounts() {
    cut -d ' ' -f 2,4 /proc/self/mounts | grep -vE '^/(run|sys|proc|snap|var/lib/(docker|containers|kubelet))/' |
        tac | sort -suk 1,1 | tr ' ' "$sep"
}

# Instances come and go with sessions and connections.
list_units() {
    systemctl list-units --state=active,failed --type=service,socket,timer,path --plain --no-legend --full |
        tr -d '\200-\377*' | tr -s ' ' '\t' | grep -o '[^[:space:]].*' | cut -f 1,3 | grep -v '@' | tr '\t' "$sep"
}

list_modules() { [ ! -e /proc/modules ] || cut -d ' ' -f 1 /proc/modules | xargs -r printf "%s${sep}loaded\\n"; }

list_audit() { ! has auditctl || { auditctl -l | grep '^-'; auditctl -s | grep -E '^(enabled|failure) '; }; }

# Through pipes, since SELinux keeps these programs from our files.
list_firewall() {
    for tool in iptables ip6tables; do
        ! has $tool-save || $tool-save | grep -v '^#' | cut -d '[' -f 1 >"$1.$tool"
    done
    ! has nft || nft --stateless list ruleset | cat >"$1.nft"
}

list_running() {
    booted || return 0
    for kind in $running_kinds; do
        "list_$kind" | sort >"$change/$kind.$1" || return
    done
    list_audit >"$change/audit.$1" 2>/dev/null
    [ ! -e "$change/firewall" ] || list_firewall "$change/firewall.$1" 2>/dev/null
    return 0
}

seal_running() {
    if ! booted || [ -e "$change/modules" ]; then return 0; fi
    list_running after || return
    for kind in $running_kinds; do
        publish "$change/$kind" differences "$change/$kind.before" "$change/$kind.after" || return
    done
}

control() { timeout 120 systemctl "$@" </dev/null; }

# Stops what the fix started. A unit that it does not name may be somebody else's.
stop_new_units() {
    while IFS=$sep read -r unit before after; do
        if [ "$before:$after" = -:active ] && fix_names "${unit%.*}"; then control stop -- "$unit"; fi
    done <"$change/units"
}

restored_matching() {
    while IFS=$sep read -r _ name _; do
        # shellcheck disable=SC2254
        case $name in $1) return 0 ;; esac
    done <"$change/to-restore"
    return 1
}

reload_systemd() {
    if restored_matching '*/systemd/*' || restored_matching /etc/fstab; then control daemon-reload; fi
}

restore_running() {
    reload_systemd
    ! restored_matching '/etc/selinux/*/policy/*' || load_policy
    restore_modules
    restore_settings
    restore_mounts "$change/mounts"
    restore_units
    [ ! -e "$change/firewall" ] || restore_firewall
    restore_audit
}

restore_modules() {
    while IFS=$sep read -r module before _; do
        [ "$before" = - ] || modprobe "$module" || left "the kernel module $module is no longer loaded"
    done <"$change/modules"
}

# Twice, since some settings, such as ip_forward, reset others.
restore_settings() {
    list_settings | sort | with_state_now "$change/settings" >"$change/settings.now"
    for round in first last; do
        while IFS=$sep read -r key before after now; do
            if [ "$before" = - ] || [ "$after" = - ] || [ "$now" != "$after" ]; then continue; fi
            case $key in
                /*) printf '%s\n' "$before" >"$key" ;;
                *) setsebool "$key" "$before" ;;
            esac || [ $round = first ] ||
                left "$(printf %s "${key#/proc/sys/}" | tr / .) stays $after until the next boot"
        done <"$change/settings.now"
    done
}

restore_mounts() {
    tac "$1" | while IFS=$sep read -r name before after; do
        point=$(printf %b "$name")
        if [ "$before" = - ]; then
            # An automounter or an application may have mounted it.
            fix_names "$point" || fix_names "${point##*/}.mount" || continue
            list_mounts | grep -qF "$name$sep" || continue
            umount "$point"
        elif [ "$after" = - ]; then
            list_mounts | grep -qF "$name$sep" || mount "$point"
        else
            options=remount,$before
            for flag in exec suid dev; do
                case ,$before, in *",no$flag,"*) ;; *) options=$options,$flag ;; esac
            done
            mount --options-source mtab --options-mode ignore -o "$options" "$point"
        fi </dev/null || left "the mount $point could not be put back"
    done
}

restore_units() {
    reloaded=' '
    while read -r unit glob; do
        case $reloaded in *" $unit "*) continue ;; esac
        if grep -qxF "$unit${sep}active" "$change/units.before" && restored_matching "$glob"; then
            reloaded="$reloaded$unit "
            control try-reload-or-restart -- "$unit"
        fi
    done <"$change/reloads"

    list_units | sort >"$change/units.now"
    differences "$change/units.before" "$change/units.now" | while IFS=$sep read -r unit before now; do
        case $before:$now in
            active:*) restart_unit ;;
            -:failed) control reset-failed -- "$unit" ;;
            -:active) ! fix_names "${unit%.*}" || left "$unit is still running" ;;
        esac
    done
}

# Not one that somebody stopped after the fix, nor a job that has come to its end.
restart_unit() {
    if [ "$now" != failed ] && grep -qxF "$unit${sep}active" "$change/units.after"; then return; fi
    [ "$now" = failed ] || fix_names "${unit%.*}" || [ "$(control is-enabled -- "$unit")" = enabled ] || return
    control reset-failed -- "$unit"
    control start -- "$unit" || left "$unit does not start again"
}

restore_firewall() {
    before=$change/firewall.before
    list_firewall "$change/firewall.now" 2>/dev/null
    [ "$(cat "$before".*)" != "$(cat "$change"/firewall.now.*)" ] || return 0
    # nft cannot load all that iptables has put into its tables, so iptables comes last.
    if [ -e "$before.nft" ]; then nft flush ruleset; grep '' "$before.nft" | nft --file -; fi
    for tool in iptables ip6tables; do
        [ -s "$change/firewall.now.$tool" ] || [ -s "$before.$tool" ] || continue
        { printf '*filter\n'; printf ':%s ACCEPT\n' INPUT FORWARD OUTPUT; echo COMMIT; } | $tool-restore
        [ ! -s "$before.$tool" ] || grep '' "$before.$tool" | $tool-restore ||
            left "the rules of $tool are not as they were"
    done
    [ ! -s "$before.nft" ] || [ -n "$(nft list tables)" ] || left "the rules of nftables are not as they were"
}

restore_audit() {
    before=$(cat "$change/audit.before")
    if [ -z "$before" ] || [ "$before" = "$(cat "$change/audit.after")" ]; then return; fi
    grep '^failure' "$change/audit.before" | cut -d ' ' -f 2 | xargs -r auditctl -f
    { echo -D; grep '^-' "$change/audit.before"; } | xargs -L 1 auditctl
    [ "$(list_audit)" = "$before" ] || left "the kernel's audit rules stay as they are until the next boot"
}

# A boot has begun with the fix's files, so its mounts and its list of units to start are still the fix's.
correct_boot() {
    [ -e "$change/to-restore" ] || return 0
    reload_systemd
    list_mounts | sort >"$change/mounts.now"
    if restored_matching /etc/fstab; then
        differences "$change/mounts.before" "$change/mounts.now" >"$change/mounts.booted"
        restore_mounts "$change/mounts.booted"
    fi
    while IFS=$sep read -r _ name before after; do
        case $name/$before/$after in
            *.target.wants/*/-/l*) control --no-block stop -- "${name##*/}" ;;
            *.target.wants/*/l*/-) control --no-block start -- "${name##*/}" ;;
        esac
    done <"$change/to-restore"
}
