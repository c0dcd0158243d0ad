#!/bin/sh
# Build the lab's image in the current folder: disk.qcow2, kernel, initrd, and the SSH keys.
# Usage, as root or in a user namespace: build.sh APT_CONFIG [MIRROR]
set -eu
export PATH="$PATH:/usr/sbin:/sbin"
umask 022

apt_config=$1
shift
# apt reads the tree as a user of its own, who may not be able to enter the cache.
scratch=$(mktemp -d)
trap 'rm -rf --one-file-system "$scratch"' EXIT
chmod 755 "$scratch"
root=$scratch/root

packages="systemd systemd-sysv udev dbus kmod linux-image-cloud-amd64 openssh-server openscap-scanner
    sudo iproute2 procps nginx-light curl auditd rsyslog cron libpam-pwquality python3"
mmdebstrap --mode=root --variant=minbase --aptopt="$apt_config" --include="$packages" bookworm "$root" "$@"

# mmdebstrap copies these from the machine that builds, proxy settings included.
rm -f "$root/etc/apt/apt.conf.d/99mmdebstrap"
: >"$root/etc/apt/sources.list"
: >"$root/etc/resolv.conf"

echo lab >"$root/etc/hostname"
printf '127.0.0.1 localhost\n127.0.1.1 lab\n::1 localhost\n' >"$root/etc/hosts"
echo LANG=C.UTF-8 >"$root/etc/default/locale"
echo '/dev/vda / ext4 defaults 0 1' >"$root/etc/fstab"
printf '[Match]\nType=ether\n\n[Network]\nDHCP=ipv4\n' >"$root/etc/systemd/network/lab.network"
chroot "$root" systemctl enable systemd-networkd.service
# There is no outside network to wait for, and housekeeping would only disturb a run.
chroot "$root" systemctl mask systemd-networkd-wait-online.service apt-daily.timer apt-daily-upgrade.timer \
    dpkg-db-backup.timer e2scrub_all.timer e2scrub_reap.service fstrim.timer

ssh-keygen -q -t ed25519 -N '' -C lab -f key
cp "$root/etc/ssh/ssh_host_ed25519_key.pub" host_key.pub
chroot "$root" useradd --create-home --shell /bin/bash lab
chmod 750 "$root/home/lab"
install -d -m 700 "$root/home/lab/.ssh"
install -m 600 key.pub "$root/home/lab/.ssh/authorized_keys"
chroot "$root" chown -R lab:lab /home/lab/.ssh
echo 'lab ALL=(ALL) NOPASSWD: ALL' >"$root/etc/sudoers.d/lab"
chmod 440 "$root/etc/sudoers.d/lab"

cp "$root"/boot/vmlinuz-* kernel
cp "$root"/boot/initrd.img-* initrd
mkfs.ext4 -q -E lazy_itable_init=0 -d "$root" "$scratch/disk.raw" 4G
qemu-img convert -f raw -O qcow2 "$scratch/disk.raw" disk.qcow2
