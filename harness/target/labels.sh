# Run the command in the arguments. Under SELinux, then give each file that it wrote the right label:
# - One that was there keeps its label, even if that is not the policy's. A bare chcon or restorecon stands.
# - A new one gets the policy's label, or its folder's if that was chosen by hand.
[ -e /sys/fs/selinux/enforce ] || exec "$@"

mapfile -t disks < <(findmnt -ln -o TARGET -t ext2,ext3,ext4,xfs,btrfs,f2fs,zfs | grep '^/.')
list_labels() {
    LC_ALL=C find / "${disks[@]}" -xdev -type d \( -path /dev -o -path /proc -o -path /run -o -path /sys \
        -o -path /tmp -o -path /var/tmp -o -path /var/lib/docker -o -path /var/lib/containers \) -prune \
        -o -printf '%i/%T@ %Z %y %p\0' 2>/dev/null | LC_ALL=C sort --zero-terminated --unique
}
policy_digest() { cat /etc/selinux/*/contexts/files/file_contexts{,.local,.subs} 2>/dev/null | cksum; }
same_type() { local one=${1#*:*:} other=${2#*:*:}; [ "${one%%:*}" = "${other%%:*}" ]; }
# Nobody chooses these. A file has one because of where it was made.
is_stray() { [[ $1 =~ :(user_tmp|tmp|user_home|admin_home|unlabeled|default)_t(:|$) ]]; }

relabel() {
    local LC_ALL=C PATH=$PATH:/usr/sbin:/sbin entry stamp label kind path folder default wanted at
    local -a changed=() paths=() defaults=()
    local -A old_stamp=() old_label=() default_of=() chosen_for=()
    while IFS= read -rd '' entry; do
        case $entry in
            $'\t'*) changed+=("${entry#?}") paths+=("${entry#* * * }") ;;
            *) read -r stamp label _ <<<"$entry"
               old_stamp[${entry#* * }]=$stamp old_label[${entry#* * }]=$label ;;
        esac
    done < <(list_labels | LC_ALL=C comm -z -3 "/dev/fd/$before" - | LC_ALL=C sort -z -t ' ' -k 4)
    ((${#paths[@]})) || return 0
    mapfile -t defaults < <(printf '%s\0' "${paths[@]}" | xargs -0 matchpathcon -n)
    ((${#defaults[@]} == ${#paths[@]})) || return
    [ "$(policy_digest)" = "$policy" ] || policy=changed

    for at in "${!paths[@]}"; do # A folder comes before what it holds.
        read -r stamp label kind _ <<<"${changed[at]}"
        path=${paths[at]} default=${defaults[at]}
        folder=${path%/*}/ wanted=${old_label[$kind $path]-}
        if [ "$stamp" = "${old_stamp[$kind $path]-}" ]; then
            wanted=$label
        elif [ -z "$wanted" ] || is_stray "$wanted"; then
            wanted=$default
            ! same_type "$default" "${default_of[$folder]-}" || wanted=${chosen_for[$folder]-$default}
            ! same_type "$wanted" "$label" || wanted=$label
        elif [ "$policy" = changed ] && same_type "$label" "$default"; then
            wanted=$label
        fi
        [[ $wanted == *:* ]] || continue # The policy says <<none>>.
        if [ "$kind" = d ] && ! same_type "$wanted" "$default" && ! is_stray "$wanted"; then
            default_of[$path/]=$default chosen_for[$path/]=$wanted
        fi
        [ "$wanted" != "$label" ] || continue
        chcon --no-dereference "$wanted" "$path" && printf 'Labelled %q %s\n' "$path" "$wanted"
    done
    return 0
}

# The list has no name, since the command may clean /tmp.
if ! { list=$(mktemp) && exec {before}<"$list" && list_labels >"$list"; }; then
    rm -f "$list"
    echo 'The SELinux labels could not be listed, so nothing was run.' >&2
    exit 1
fi
rm "$list"
policy=$(policy_digest)
# Through pipes, since confined programs such as semanage may not write to our files.
"$@" {before}<&- > >(exec cat) 2> >(exec cat >&2)
code=$?
relabel >&2 || echo 'The SELinux labels could not be checked.' >&2
exit $code
