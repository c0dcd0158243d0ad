# Lay a Debian 13 folder out like RHEL 9. Run inside it. rpm, authselect, auditd and sshd are Debian's builds.
set -e
mv /var/lib/dpkg /var/lib/dpkg.off; rpm --initdb

sed -i /pam_lastlog/d /usr/share/authselect/default/sssd/postlogin # Debian 13 has no such module.
mkdir -p /etc/authselect/custom /var/lib/authselect/backups /etc/dconf/db/distro.d/locks
rm /etc/nsswitch.conf /usr/sbin/pam-auth-update
authselect select sssd --force --nobackup --quiet
cd /etc/pam.d; rm -f common-* chfn chsh runuser* su-l remote /usr/lib/pam.d/*
stack() { printf 'auth substack %s\n' $1; printf "%s include $1\n" account password session; }
for service in login other passwd chpasswd newusers; do stack system-auth >$service; done
{ echo auth sufficient pam_rootok.so; stack system-auth; } | tee su >su-l
stack password-auth >sshd

printf 'Include /etc/ssh/sshd_config.d/*.conf\n' >/etc/ssh/sshd_config
printf 'Include /etc/crypto-policies/back-ends/opensshserver.config\nUsePAM yes\n' \
    >/etc/ssh/sshd_config.d/50-redhat.conf
printf 'Match final all\nInclude /etc/crypto-policies/back-ends/openssh.config\n' \
    >/etc/ssh/ssh_config.d/50-redhat.conf

# Debian has no crypto-policies. This stand-in has its files and options, and two short policies.
mkdir -p /etc/crypto-policies/back-ends /etc/crypto-policies/state /etc/crypto-policies/local.d
cat >/usr/bin/update-crypto-policies <<'END'
#!/bin/sh
umask 022; cd /etc/crypto-policies; policy=$(cat config 2>/dev/null)
case $1 in --show) echo "$policy"; exit ;; --set) policy=$2 ;; esac
keys=ecdsa-sha2-nistp256,rsa-sha2-512 ciphers=aes256-gcm@openssh.com,aes256-ctr
case $policy in
    DEFAULT) keys=$keys,ssh-ed25519 ciphers=$ciphers,chacha20-poly1305@openssh.com
        gss='GSSAPIKexAlgorithms gss-nistp256-sha256-' ;;
    FIPS) gss='GSSAPIKeyExchange no' ;;
    *) echo "Unknown policy \`$policy\`" >&2; exit 1 ;;
esac
rm -f back-ends/*
printf '%s\n' "Ciphers $ciphers" "PubkeyAcceptedAlgorithms $keys" "$gss" |
    tee state/CURRENT.pol back-ends/openssh.config >back-ends/opensshserver.config
cat local.d/opensshserver-*.config >>back-ends/opensshserver.config 2>/dev/null
[ $policy != DEFAULT ] ||
    { mv back-ends/openssh.config /usr/share/DEFAULT.txt; ln -s /usr/share/DEFAULT.txt back-ends/openssh.config; }
[ "$1" != --set ] || echo "$policy" >config
echo "$policy" >state/current
END
chmod 755 /usr/bin/update-crypto-policies; update-crypto-policies --set DEFAULT
