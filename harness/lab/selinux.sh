#!/bin/sh
# Build the lab's image as build.sh does, with Debian's SELinux policy, enforcing. The arguments are the same.
set -eu

# The policy is compiled here, while the tree is made: an emulated CPU would take many minutes.
selinux_packages="selinux-policy-default selinux-utils policycoreutils-python-utils acl attr libcap2-bin"
configure_selinux=$(cat <<'END'
set -e
sed -i 's/^SELINUX=.*/SELINUX=enforcing/' "$1/etc/selinux/config"
mkdir -p "$1/etc/default/grub.d"
echo 'GRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX security=selinux"' >"$1/etc/default/grub.d/selinux.cfg"
cat >"$1/label-files" <<'SCRIPT'
#!/bin/sh
export PATH=/usr/sbin:/usr/bin
rm -f /label-files /.autorelabel
# A second mount shows the folders that /dev, /proc, /run and /sys cover.
mount --bind / /mnt
setfiles -F -m -r /mnt /etc/selinux/default/contexts/files/file_contexts /mnt && sync && echo 'Files are labelled'
umount /mnt
mount -o remount,ro / || sync
echo b >/proc/sysrq-trigger
SCRIPT
chmod 755 "$1/label-files"
END
)
mmdebstrap() {
    OFFERED=$offered command mmdebstrap --include="$selinux_packages" --customize-hook="$configure_selinux" "$@"
}
# shellcheck source=harness/lab/build.sh
. "$(dirname "$0")/build.sh"

# A user namespace may not set labels, so the guest is booted once more, without a policy, to do that.
qemu-system-x86_64 -nodefaults -accel tcg -m 512 -display none -serial "file:$scratch/console" -no-reboot \
    -kernel "$root"/boot/vmlinuz-* -initrd "$root"/boot/initrd.img-* \
    -append "root=/dev/vda1 rw $kernel_options quiet panic=-1 init=/label-files" \
    -drive file=disk.qcow2,format=qcow2,if=virtio,cache=unsafe
cat "$scratch/console"
grep -q 'Files are labelled' "$scratch/console"
