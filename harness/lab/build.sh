#!/bin/sh
# Build the lab's image in the current folder: disk.qcow2, and the SSH keys.
# Usage, as root or in a user namespace: build.sh RELEASE APT_CONFIG OFFERED_PACKAGES [MIRROR]
set -eu
export PATH="$PATH:/usr/sbin:/sbin"
umask 022

release=$1 apt_config=$2 offered=$3
shift 3
# apt reads the tree as a user of its own, who may not be able to enter the cache.
scratch=$(mktemp -d)
trap 'rm -rf --one-file-system "$scratch"' EXIT
chmod 755 "$scratch"
root=$scratch/root

# The guest's own repository. One package at a time, since some exclude each other, and since content
# also asks for packages that only other systems have.
cat >"$scratch/download" <<'END'
mkdir -p "$1/srv/packages/partial"
for package in $OFFERED; do
    APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get install --yes --quiet --download-only --reinstall \
        -o Dir::Cache::Archives="$1/srv/packages" -- "$package" || {
        ! APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get install --simulate -- "$package" >/dev/null 2>&1
    } || exit
done
rm -r "$1/srv/packages/partial" "$1/srv/packages/lock" 2>/dev/null || true
END
# Under emulation a boot takes most of a minute. So the guest is spared all work for hardware that it lacks.
cat >"$scratch/initramfs" <<'END'
mkdir -p "$1/etc/initramfs-tools/conf.d" "$1/usr/share/initramfs-tools/modules.d"
printf '%s\n' MODULES=list RESUME=none >"$1/etc/initramfs-tools/conf.d/lab"
printf '%s\n' virtio_pci virtio_blk ext4 >"$1/usr/share/initramfs-tools/modules.d/lab"
END
kernel_options="console=ttyS0 mitigations=off cryptomgr.notests udev.children_max=1 8250.nr_uarts=1"
kernel_options="$kernel_options modprobe.blacklist=kvm_amd,ata_piix,ata_generic,evdev,serio_raw,qemu_fw_cfg"
idle_units="getty-static.service getty@tty1.service modprobe@.service systemd-binfmt.service
    systemd-network-generator.service systemd-pstore.service dev-hugepages.mount dev-mqueue.mount
    sys-fs-fuse-connections.mount sys-kernel-config.mount sys-kernel-debug.mount sys-kernel-tracing.mount"
packages="systemd systemd-sysv udev dbus kmod linux-image-cloud-amd64 grub-pc fdisk openssh-server
    openscap-scanner sudo iproute2 procps nginx-light curl auditd rsyslog cron python3
    libpam-pwquality cracklib-runtime"
OFFERED=$offered mmdebstrap --mode=root --variant=minbase --aptopt="$apt_config" --include="$packages" \
    --setup-hook="sh '$scratch/initramfs' \"\$1\"" \
    --customize-hook="sh '$scratch/download' \"\$1\"" "$release" "$root" "$@"

# mmdebstrap copies these from the machine that builds, proxy settings included.
rm -f "$root/etc/apt/apt.conf.d/99mmdebstrap" "$root"/etc/apt/sources.list.d/*
: >"$root/etc/resolv.conf"

(
    cd "$root/srv/packages"
    for deb in *.deb; do
        [ -e "$deb" ] || continue
        # apt spells the colon of a version as %3a, and would not find that name again.
        name=$(echo "$deb" | tr -d %)
        [ "$name" = "$deb" ] || mv "$deb" "$name"
        dpkg-deb --field "$name"
        printf 'Filename: ./%s\nSize: %s\nSHA256: %s\n\n' \
            "$name" "$(stat -c %s "$name")" "$(sha256sum <"$name" | cut -d ' ' -f 1)"
    done >Packages
)
echo 'deb [trusted=yes] file:/srv/packages ./' >"$root/etc/apt/sources.list"
chroot "$root" apt-get update --quiet

echo lab >"$root/etc/hostname"
printf '127.0.0.1 localhost\n127.0.1.1 lab\n::1 localhost\n' >"$root/etc/hosts"
echo LANG=C.UTF-8 >"$root/etc/default/locale"
echo '/dev/vda1 / ext4 defaults 0 1' >"$root/etc/fstab"
printf '[Match]\nType=ether\n\n[Network]\nDHCP=ipv4\n' >"$root/etc/systemd/network/lab.network"
chroot "$root" systemctl enable systemd-networkd.service
# There is no outside network to wait for, and housekeeping would only disturb a run.
chroot "$root" systemctl mask systemd-networkd-wait-online.service apt-daily.timer apt-daily-upgrade.timer \
    dpkg-db-backup.timer e2scrub_all.timer e2scrub_reap.service fstrim.timer
# shellcheck disable=SC2086
chroot "$root" systemctl mask $idle_units

ssh-keygen -q -t ed25519 -N '' -C lab -f key
cp "$root/etc/ssh/ssh_host_ed25519_key.pub" host_key.pub
chroot "$root" useradd --create-home --shell /bin/bash lab
chmod 750 "$root/home/lab"
install -d -m 700 "$root/home/lab/.ssh"
install -m 600 key.pub "$root/home/lab/.ssh/authorized_keys"
chroot "$root" chown -R lab:lab /home/lab/.ssh
echo 'lab ALL=(ALL) NOPASSWD: ALL' >"$root/etc/sudoers.d/lab"
chmod 440 "$root/etc/sudoers.d/lab"

sed -i -e 's/^GRUB_TIMEOUT=.*/GRUB_TIMEOUT=0/' -e 's/^#GRUB_TERMINAL=.*/GRUB_TERMINAL=console/' \
    -e "s/^GRUB_CMDLINE_LINUX=.*/GRUB_CMDLINE_LINUX=\"$kernel_options\"/" "$root/etc/default/grub"
# GRUB installs itself only on a real disk, so the guest is booted once, straight from its kernel, to do that.
cat >"$root/install-grub" <<'END'
#!/bin/sh
export PATH=/usr/sbin:/usr/bin
rm /install-grub
grub-install --locales= --fonts= /dev/vda && update-grub && sync && echo 'GRUB is installed'
mount -o remount,ro / || sync
echo b >/proc/sysrq-trigger
END
chmod 755 "$root/install-grub"

truncate --size=4G "$root/tmp/disk.raw"
echo 'start=1MiB, bootable' | chroot "$root" sfdisk --quiet /tmp/disk.raw
mv "$root/tmp/disk.raw" "$scratch"
mkfs.ext4 -q -E offset=1048576,lazy_itable_init=0,nodiscard -d "$root" "$scratch/disk.raw" 4095M
qemu-system-x86_64 -nodefaults -accel tcg -m 512 -display none -serial "file:$scratch/console" -no-reboot \
    -kernel "$root"/boot/vmlinuz-* -initrd "$root"/boot/initrd.img-* \
    -append "root=/dev/vda1 rw $kernel_options quiet panic=-1 init=/install-grub" \
    -drive "file=$scratch/disk.raw,format=raw,if=virtio,cache=unsafe"
cat "$scratch/console"
grep -q 'GRUB is installed' "$scratch/console"
qemu-img convert -f raw -O qcow2 "$scratch/disk.raw" disk.qcow2
