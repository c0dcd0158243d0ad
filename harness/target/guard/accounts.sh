# Accounts go back by field, so that a new password or a new user survives.
#
# This writes the files itself, since usermod and chage refuse one that a fix has mangled.

is_account_file() {
    case $1 in
        /etc/passwd | /etc/shadow | /etc/group | /etc/gshadow | /etc/subuid | /etc/subgid) ;;
        *) return 1 ;;
    esac
}

# On a broken PAM stack that asks for no password, a single sudo fails three times, and locks its caller out.
forgive_caller() {
    caller=$(cat "$change/caller") && [ -n "$caller" ] || return 0
    restored_matching '/etc/pam.d/*' || restored_matching '/etc/authselect/*' ||
        restored_matching '/etc/security/*' || return 0
    {
        echo /run/faillock
        sed -n 's/^[^#]*\<dir *= *\([^ ]*\).*/\1/p' /etc/security/faillock.conf /etc/pam.d/* 2>/dev/null
    } | while read -r tallies; do
        [ ! -f "$tallies/$caller" ] || [ -L "$tallies/$caller" ] || : >"$tallies/$caller"
    done
}

# restore_accounts COPY: take the fix's own changes out of $path.
restore_accounts() {
    [ -e "$1.after" ] && [ -e "$base" ] || { replace_with "$1"; return; }
    old_entries=$newline$(grep -vxFf "$1.after" "$1")$newline
    new_entries=$newline$(grep -vxFf "$1" "$1.after")$newline
    for _ in 1 2 3; do
        read_at=$(stat -c '%i %z' "$base")
        rm -f "$1.merged"
        cp -aT "$1" "$1.merged" && merged_accounts "$1" >"$1.merged" || return
        merged=$1.merged
        [ "$(sort "$merged")" != "$(sort "$1")" ] || merged=$1
        # The tools' own lock cannot be taken from a shell.
        if [ "$(stat -c '%i %z' "$base")" = "$read_at" ]; then
            sync "$merged" && replace_with "$merged"
            return
        fi
    done
    left "$path kept changing, and was not put back"
}

# entry_of NAME ENTRIES: sets $entry, which is empty if there is none.
entry_of() {
    entry=
    case $2 in *"$newline$1:"*) entry=$1:${2#*"$newline$1:"}; entry=${entry%%"$newline"*} ;; esac
}

merged_accounts() {
    while IFS= read -r line || [ -n "$line" ]; do
        account=${line%%:*}
        entry_of "$account" "$old_entries"; old=$entry
        entry_of "$account" "$new_entries"; new=$entry
        if [ -n "$old" ] && [ -n "$new" ]; then
            merge_fields "$old:" "$new:" "$line:"
        elif [ -n "$new" ] && is_unused_group_of_fix; then
            continue
        elif [ -n "$new" ]; then
            left "$account was added to $path during the step, and stays"
        else
            case $new_entries in *"$newline$line$newline"*) continue ;; esac # It is no entry at all.
        fi
        printf '%s\n' "$line" || return
    done <"$base"
    printf '%s' "$old_entries" | while IFS= read -r line; do
        account=${line%%:*}
        if [ -z "$line" ] || cut -d : -f 1 "$base" | grep -qxFe "$account"; then continue; fi
        # Somebody else may have deleted it on purpose. Nobody deletes root.
        entry_of root "$old_entries"; old=$entry
        entry_of root "$new_entries"
        if fix_names "$account" || { [ -n "$old" ] && [ -z "$entry" ]; }; then
            printf '%s\n' "$line" || exit
        else
            left "$account was deleted from $path during the step, and stays so"
        fi
    done
}

is_unused_group_of_fix() {
    case $path:$line in /etc/group:*: | /etc/gshadow:*:) ;; *) return 1 ;; esac
    [ "$line" = "$new" ] && fix_names "$account" && ! cut -d : -f 1 /etc/passwd | grep -qxFe "$account"
}

# merge_fields OLD: NEW: NOW: sets $line.
merge_fields() {
    line='' field=1 has_new_password=''
    while [ -n "$1$3" ]; do
        was=${1%%:*} became=${2%%:*} is=${3%%:*}
        set -- "${1#*:}" "${2#*:}" "${3#*:}"
        if [ "$was" != "$became" ] && [ "$was" != "$is" ]; then
            case $path:$field:$became in
                *shadow:2:[!\!*]??* | /etc/passwd:2:[!\!*]??*)
                    has_new_password=1
                    left "the password of $account was changed during the step, and stays so" ;;
                /etc/group:4:* | /etc/gshadow:[34]:*) merge_members ;;
                /etc/shadow:3:*) [ -n "$has_new_password" ] || merge_field ;;
                *) merge_field ;;
            esac
        fi
        line=$line:$is field=$((field + 1))
    done
    line=${line#:}
}

merge_field() {
    if [ "$is" = "$became" ]; then
        is=$was
    else
        left "field $field of $account in $path was changed by somebody else since, and stays so"
    fi
}

has_member() { case ,$1, in *",$2,"*) ;; *) return 1 ;; esac; }

# The old members, less those who were taken out since, and with new users and those who were added since.
merge_members() {
    members=
    for member in $(printf '%s,%s' "$was" "$is" | tr , ' '); do
        ! has_member "$members" "$member" || continue
        if has_member "$was" "$member"; then
            has_member "$is" "$member" || ! has_member "$became" "$member" || continue
        elif has_member "$became" "$member" && grep -qxFe "$member" "$change/users"; then
            continue
        fi
        members=$members,$member
    done
    is=${members#,}
}
