# Packages. One that a change removes has its exact archive saved first.

uses_dpkg() { [ -s /var/lib/dpkg/status ] && ! { has rpm && rpm --quiet --query rpm; }; }

# A line for each package: its name and its version, or `settings` if only those are left.
list_packages() {
    if uses_dpkg; then
        dpkg-query --show --showformat '${Package} ${db:Status-Status} ${Version}\n' >"$1.raw" || return
        { grep ' config-files ' "$1.raw" | cut -d ' ' -f 1 | xargs -r printf '%s settings\n'
          grep -vE ' (config-files|not-installed) ' "$1.raw" | cut -d ' ' -f 1,3; }
    elif has rpm; then
        rpm --query --all --queryformat '%{NAME} %{EVR}\n' | grep -v '^gpg-pubkey '
    fi | tr ' ' "$sep" | sort -u >"$1"
}

installed_version() {
    if uses_dpkg; then
        dpkg-query --show --showformat '${db:Status-Status} ${Version}\n' -- "$1" | grep -m 1 '^installed ' |
            cut -d ' ' -f 2
    elif has rpm && rpm --quiet --query -- "$1"; then
        rpm --query --queryformat '%{EVR}' -- "$1"
    fi 2>/dev/null
}

apt_get() { apt-get -qq -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= "$@" </dev/null; }

cached_archive() {
    for archive in /var/cache/apt/archives/"$1"_*.deb; do
        if [ -f "$archive" ] && [ "$(dpkg-deb --field "$archive" Version)" = "$2" ]; then return 0; fi
    done
    return 1
}

# Prints the packages that would go if $installs came and $removals went.
simulate_removals() {
    if uses_dpkg; then
        # shellcheck disable=SC2046,SC2086
        set -- $(for name in $removals; do echo "$name-"; done)
        # shellcheck disable=SC2086
        { apt_get --simulate install -- $installs "$@" || apt_get --simulate install -- "$@"; } 2>/dev/null |
            grep -E '^(Remv|Purg) ' | cut -d ' ' -f 2 | cut -d : -f 1
    elif [ -n "$removals" ]; then
        # shellcheck disable=SC2086
        rpm --erase --test -- $removals 2>&1 | grep -o '(installed) .*' | cut -d ' ' -f 2 |
            xargs -r rpm --query --queryformat '%{NAME}\n'
    fi | sort -u
}

# check-packages INSTALLS REMOVALS: print why the step must not run, if there is a reason. It only reads.
check_packages() {
    installs=$1 removals=
    for name in $2; do
        version=$(installed_version "$name")
        [ -n "$version" ] || continue
        removals="$removals $name"
        if uses_dpkg && ! cached_archive "$name" "$version" &&
            ! apt_get --print-uris download -- "$name=$version" >/dev/null 2>&1; then
            echo "it removes $name, and apt has no archive of version $version to put back"
        fi
    done
    for name in $(simulate_removals); do
        case " $2 " in *" $name "*) ;; *) echo "it would also remove the package $name, which the plan lacks" ;; esac
    done
}

save_packages() {
    list_packages "$change/packages.before" && mkdir "$change/archives" || return
    while read -r name; do
        version=$(installed_version "$name")
        [ -z "$version" ] || (cd "$change/archives" && fetch_archive) >&2 </dev/null || [ -e "$change/spare" ] ||
            { echo "no archive of $name $version could be saved" >&2; return 1; }
    done <"$change/removals"
}

fetch_archive() {
    if ! uses_dpkg; then
        dnf --quiet download -- "$name-$version"
    elif cached_archive "$name" "$version"; then
        cp "$archive" .
    else
        apt_get -o APT::Sandbox::User=root download -- "$name=$version"
    fi
}

seal_packages() {
    [ ! -e "$change/packages" ] || return 0
    list_packages "$change/packages.after" &&
        publish "$change/packages" differences "$change/packages.before" "$change/packages.after"
}

restore_packages() {
    [ -s "$change/packages" ] || return 0
    export DEBIAN_FRONTEND=noninteractive
    new=$(grep "$sep-$sep" "$change/packages" | cut -d "$sep" -f 1)
    had_settings=$(grep "${sep}settings$sep" "$change/packages" | cut -d "$sep" -f 1)
    # shellcheck disable=SC2086
    (
        umask 022
        if uses_dpkg; then
            dpkg --configure --pending --force-confold
            # Only these: what somebody has installed on top of them since makes dpkg refuse.
            [ -z "$new" ] || dpkg --purge --force-remove-reinstreq $new
            [ -z "$had_settings" ] || dpkg --remove --force-remove-reinstreq $had_settings
            find "$change/archives" -name '*.deb' -exec dpkg --install --force-confold --force-confmiss {} +
        else
            [ -z "$new" ] || rpm --erase $new
            find "$change/archives" -name '*.rpm' -exec rpm --upgrade --replacepkgs {} +
        fi
    ) </dev/null
    list_packages "$change/packages.now"
    with_state_now "$change/packages" <"$change/packages.now" | while IFS=$sep read -r name before _ now; do
        case $before:$now in
            "$now:$now") ;;
            -:* | settings:*) left "the package $name is still installed" ;;
            *:- | *:settings) left "the package $name is gone" ;;
            *) left "the package $name is at version $now, and was at $before" ;;
        esac
    done
}
