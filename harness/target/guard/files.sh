# Files: save them before a change, seal the list of what it changed, and put those back.
#
# "Near" files are the configuration, of which there is a copy. "Far" files are all others on the local
# disks, of which only the mode and the owner can go back. A listing has a line for each file:
#
#     PATH $sep TYPE MODE UID GID [SIZE MTIME] : INODE LINKS [CTIME]
#
# The part before the colon is the same in a restored file. In a path, $eol stands for a newline, so a file
# with either of the two control characters in its name is not protected.

saved_folders='/etc /boot/grub /boot/grub2 /boot/loader /usr/local/etc /usr/share/pam-configs
/usr/lib/sysctl.d /usr/lib/modprobe.d /usr/lib/tmpfiles.d /usr/lib/pam.d /var/spool/cron /var/lib/pam
/var/lib/authselect /var/lib/selinux /var/lib/ucf /var/lib/systemd/deb-systemd-helper-enabled'

# Others own these, or an old version would do harm.
is_never_restored() {
    case $1 in
        /etc/machine-id | /etc/resolv.conf | /etc/adjtime | /etc/.pwd.lock | /etc/lvm/* | /etc/letsencrypt/*) ;;
        */ssh_host_*_key* | */authorized_keys* | */private/* | *.key | *.keytab | */opasswd* | /var/log/*) ;;
        *) return 1 ;;
    esac
}

# What a host writes by itself, and a package manager's records.
is_noise() {
    case $1 in
        /tmp/* | /var/tmp/* | /var/log/* | /var/cache/* | /var/spool/* | /var/mail/* | /var/backups/*) ;;
        /var/lib/dpkg/* | /var/lib/apt/* | /var/lib/rpm/* | /var/lib/dnf/* | /usr/lib/sysimage/*) ;;
        /var/lib/systemd/* | /var/lib/sudo/* | /var/lib/wtmpdb/* | /var/lib/lastlog/* | /var/lib/logrotate*) ;;
        /var/lib/dhcp* | /var/lib/NetworkManager/* | /etc/adjtime | /etc/.pwd.lock | */.*_history) ;;
        */__pycache__* | */.ansible | */.ansible/* | "${HARNESS_STATE:-/var/lib/remediation-harness}"*) ;;
        *) return 1 ;;
    esac
}

# Sets $path from a path as it stands in a listing.
decode() {
    path=$1
    while :; do
        case $path in
            *"$eol"*) path=${path%%"$eol"*}$newline${path#*"$eol"} ;;
            *) break ;;
        esac
    done
}

# find_each FILE FIND_OPTIONS...: list the files below the paths in FILE. A file may vanish meanwhile.
find_each() {
    tr "\\n$eol" '\0\n' <"$1" | xargs -0 -r sh -c '
        depth=$1 times=$2 home=$3 odd=$4; shift 4
        find "$@" -xdev $depth \( -path "$home" -o -name "$odd" -o -path /proc -o -path /sys -o -path /dev \
            -o -path /run -o -path /var/lib/docker -o -path /var/lib/containers \) -prune \
            -o -type d -printf "%p\002d %m %U %G:%i 0$times\0" \
            -o -printf "%p\002%y %m %U %G %s %T@:%i %n %C@\0" 2>/dev/null; :
    ' guard "$2" "$3" "$home" "*[$sep$eol]*"
}

as_listing() { tr '\n\0' "$eol\\n" | sort -u -T "$change"; }

# A folder's ACL or label shows only in its ctime.
list_near() {
    { find_each "$change/folders" '' ' %C@'; find_each "$change/singles" '-maxdepth 0' ' %C@'; } | as_listing
}

list_far() { find_each "$change/disks" '' '' | as_listing; }

local_disks() {
    echo /
    df -l --output=target -x tmpfs -x devtmpfs -x squashfs -x overlay -x efivarfs 2>/dev/null | grep '^/.' |
        grep -vE '^/(dev|run|proc|sys)(/|$)'
}

# The files outside the saved folders that get a copy: those that the caller names, and start-up files.
single_files() {
    {
        cat "$change/paths"
        echo /var/lib/apt/extended_states
        find /root /home -maxdepth 2 -name '.*' -type f ! -name '*_history' ! -name "*[$sep$eol]*" -print0 |
            tr '\n\0' "$eol\\n"
    } 2>/dev/null | while IFS= read -r name; do
        decode "$name"
        ! is_never_restored "$path" || continue
        [ -L "$path" ] || [ ! -d "$path" ] || continue
        [ ! -f "$path" ] || [ -z "$(find "$path" -maxdepth 0 -size +16M)" ] || continue
        printf '%s\n' "$name"
    done
}

existing_folders() {
    for folder in $saved_folders; do
        if [ -d "$folder" ]; then (cd -P "$folder" && pwd); fi
    done
}

save_files() {
    existing_folders >"$change/folders" && single_files >"$change/singles" || return
    local_disks >"$change/disks"
    list_near >"$change/near.before" && list_far >"$change/far.before" && mkdir "$change/copy" || return
    cut -c 2- "$change/folders" | tr '\n' '\0' | copy_all || return
    while IFS= read -r name; do
        decode "$name"
        if exists "$path" && ! exists "$change/copy$path"; then printf '%s\0' "${path#/}"; fi
    done <"$change/singles" | copy_all
}

copy_all() { xargs -0 -r cp -ax --reflink=auto --parents -t "$change/copy" --; }

# Prints a line for each entry that differs between two listings: its name, and its old and new state or `-`.
differences() {
    comm -23 "$1" "$2" >"$change/only-old" &&
        comm -13 "$1" "$2" | join -t "$sep" -a 1 -a 2 -e - -o 0,1.2,2.2 "$change/only-old" -
}

# Adds a fourth field to each line of differences: the state in the listing on standard input.
with_state_now() { join -t "$sep" -a 1 -e - -o 0,1.2,1.3,2.2 "$1" -; }

# After a power cut, a file that the list has and the disk lacks would be taken for somebody's later edit.
seal_near() { sync -f /etc && publish "$change/near.after" list_near; }

# Keeps the copies of the changed files alone. They go by number and lose unsafe bits, since rules that walk
# the whole disk would find them.
seal_files() {
    [ -e "$change/near.after" ] || seal_near || return
    [ -e "$change/near" ] || publish "$change/near" differences "$change/near.before" "$change/near.after" || return
    if [ ! -e "$change/far" ]; then
        list_far >"$change/far.after" || return
        publish "$change/far" differences "$change/far.before" "$change/far.after" || return
    fi
    mkdir -p "$change/kept" || return
    nl -b a -w 1 -s "$sep" "$change/near" | tac | while IFS=$sep read -r number name before after; do
        decode "$name"
        if is_account_file "$path" && [ "$after" != - ] && [ ! -e "$change/kept/$number.after" ]; then
            publish "$change/kept/$number.after" cat "$path" || exit
        fi
        if [ "$before" = - ] || exists "$change/kept/$number" || ! exists "$change/copy$path"; then continue; fi
        case $before in d*) find "$change/copy$path" -mindepth 1 -delete ;; esac
        mv -T "$change/copy$path" "$change/kept/$number" || exit
    done || return
    find "$change/kept" \( -nouser -o -nogroup \) -exec chown -h 0:0 {} +
    find "$change/kept" ! -type l -perm /6002 -exec chmod o-w,ug-s {} +
    rm -rf "$change/copy" "$change/far.before" "$change/far.after"
}

# A disk that a boot has not mounted must not be taken for an empty one.
missing_disks() { local_disks | grep -vxFf - "$change/disks"; }

is_on_missing_disk() {
    for disk in $missing; do
        case $1 in "$disk" | "$disk"/*) return 0 ;; esac
    done
    return 1
}

# Prints the sealed files that are still as the fix left them. This is settled once, since the package
# manager will move some of them on.
files_to_restore() {
    list_near | with_state_now "$change/near" | nl -b a -w 1 -s "$sep" |
        while IFS=$sep read -r number name before after now; do
            decode "$name"
            if is_on_missing_disk "$path" || { is_never_restored "$path" && ! is_new_and_empty; }; then continue; fi
            if [ "${now%:*}" = "${after%:*}" ] || is_account_file "$path"; then
                printf '%s\n' "$number$sep$name$sep$before$sep$after"
            elif [ "${now%:*}" != "${before%:*}" ]; then
                left "$name was changed by somebody else since, and stays so"
            fi
        done
}

is_new_and_empty() { [ "$before" = - ] && [ -f "$path" ] && [ ! -s "$path" ]; }

# Goes into the folder of $path, unless a link is on the way, and sets $base.
enter_folder() {
    base=./${path##*/} folder=${path%/*}
    cd -P "${folder:-/}" 2>/dev/null && [ "$PWD" = "${folder:-/}" ]
}

restore_files() {
    # What is to go, from the bottom up, and then what is to be there, from the top down.
    tac "$change/to-restore" | while IFS=$sep read -r number name before after; do
        decode "$name"
        if ! enter_folder || ! exists "$base"; then continue; fi
        case ${before%% *}:${after%% *} in
            d:d) ;;
            *:d) [ ! -d "$base" ] || rmdir "$base" ;;
            -:* | d:*) [ -d "$base" ] && [ ! -L "$base" ] || { displace && unprotected rm -f "$base"; } ;;
        esac
    done
    while IFS=$sep read -r number name before after; do
        decode "$name"
        if [ "$before" = - ] || ! enter_folder; then continue; fi
        restore_one "$change/kept/$number" </dev/null
    done <"$change/to-restore"
    cd / && sync -f /etc
}

restore_one() {
    copy=$1
    exists "$copy" || return
    # shellcheck disable=SC2086
    set -- ${before%:*} ${before#*:}
    if [ "$1" != l ] && [ "$(stat -c '%a %u %g' "$copy")" != "$2 $3 $4" ]; then
        chown "$3:$4" "$copy"
        chmod "0000$2" "$copy"
    fi
    if [ "$1" = d ]; then
        [ -L "$base" ] || cp -aT --no-preserve=timestamps "$copy" "$base"
    elif is_account_file "$path"; then
        restore_accounts "$copy"
    elif [ "$1" = l ]; then
        chown -h "$3:$4" "$copy" && replace_with "$copy"
    elif [ "$8" -gt 1 ] && [ "$(stat -c %u:%i . "$base" | tr '\n' ' ')" = "0:$(stat -c %i .) $3:$7 " ]; then
        displace cp && cp -aT --no-preserve=links "$copy" "$base" # In place, for the sake of its other names.
    else
        replace_with "$copy"
    fi
}

# A link needs no room on the disk, and a rename never leaves half a file.
replace_with() {
    beside=./.remediation-harness.new
    rm -f "$beside"
    if ln -PT "$1" "$beside" 2>/dev/null || { cp -aT "$1" "$beside" && sync -f .; }; then
        displace
        unprotected mv -fT "$beside" "$base"
    fi
    rm -f "$beside"
}

unprotected() { "$@" || { chattr -ia "$base" && "$@"; }; }

# Keeps the version that is about to go: somebody's write during the fix looks just like the fix's own.
displace() {
    if exists "$base" && ! exists "$change/displaced$path" && mkdir -p "$change/displaced$folder"; then
        { [ $# = 0 ] && ln -PT "$base" "$change/displaced$path" 2>/dev/null; } ||
            cp -aT "$base" "$change/displaced$path"
    fi
    return 0
}

verify_files() {
    cut -d "$sep" -f 2- "$change/to-restore" >"$change/to-verify"
    list_near | with_state_now "$change/to-verify" | while IFS=$sep read -r name before after now; do
        if [ "${now%:*}" = "${before%:*}" ] || { is_account_file "$name" && [ "$now" != - ]; }; then continue; fi
        case $before:$now in
            -:d*) left "the new folder $name is not empty" ;;
            *) left "$name could not be put back" ;;
        esac
    done
}

# The scripts of a package that goes back may change files that the fix had not, of which no copy is left.
name_side_effects() {
    list_near >"$change/near.now" || return
    differences "$change/near.unpurged" "$change/near.now" | while IFS=$sep read -r name before now; do
        if [ "${now%:*}" = "${before%:*}" ] || is_noise "$name" || is_account_file "$name"; then continue; fi
        cut -d "$sep" -f 1 "$change/near" | grep -qxFe "$name" || left "$name changed when the packages went back"
    done
}

# Puts back modes and owners, and names the other changes that look like the fix's.
restore_far() {
    list_far | with_state_now "$change/far" | while IFS=$sep read -r name before after now; do
        decode "$name"
        ! is_on_missing_disk "$path" || continue
        # shellcheck disable=SC2086
        set -- ${before%:*}; old_rights="$2 $3 $4" old_contents="$1 $5 $6"
        # shellcheck disable=SC2086
        set -- ${after%:*}; new_rights="$2 $3 $4" new_contents="$1 $5 $6" owner=$3
        inode=${before#*:}; inode=${inode%% *}
        if [ "$old_rights" != "$new_rights" ]; then
            case ${after#*:}/$now in
                "$inode "*/"${before%% *} $new_rights"[\ :]*) restore_rights "${before%% *}" </dev/null ;;
            esac
        fi
        if [ "$old_contents" = "$new_contents" ] || [ "${now%:*}" != "${after%:*}" ]; then continue; fi
        if is_noise "$path" || is_account_file "$path"; then continue; fi
        # What an application writes as its own user is its data.
        [ "$after" != - ] || { owner=${old_rights#* }; owner=${owner% *}; }
        [ "$owner" = 0 ] || fix_names "$path" || continue
        ! grep -qFe "$sep$name$sep" "$change/to-restore" || continue
        case $before:$after in
            -:*) left "$name was created during the step, and stays" ;;
            *:-) left "$name was deleted during the step, and had no copy" ;;
            *) left "$name was written during the step, and stays so" ;;
        esac
    done
}

# Through a descriptor, so that nobody can put a link in the file's place meanwhile.
restore_rights() (
    # shellcheck disable=SC2086
    set -- "$1" $old_rights
    enter_folder || exit
    case $1 in
        l) exec chown -h "$3:$4" "$base" ;;
        f | d) exec 3<"$base"; file=/proc/self/fd/3 ;;
        *) file=$base ;;
    esac
    [ "$(stat -Lc %i "$file")" = "$inode" ] &&
        { [ "$3 $4" = "${new_rights#* }" ] || chown "$3:$4" "$file"; } && chmod "0000$2" "$file" ||
        left "the mode or owner of $name could not be put back"
)
