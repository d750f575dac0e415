#!/bin/bash
# Boots a Debian kernel under qemu, with software emulation, and runs guest.sh in it. It needs no root, and installs
# nothing. The guest's NICs lead only to each other.
set -euo pipefail
usage="usage: $0 BIN [KERNEL.deb [TEST...]]: BIN has switchd and braid-bench; a TEST is a program from go test -c"
bin=${1:?$usage} package=${2:-}
tests=("${@:3}")
PATH=$PATH:/usr/sbin:/sbin

fail() {
	echo "old-kernel: $*" >&2
	exit 1
}

for program in qemu-system-x86_64 busybox cpio ip tc dpkg-deb; do
	command -v $program >/dev/null ||
		fail "there is no $program: this needs Debian's qemu-system-x86, busybox-static, cpio and iproute2"
done
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
root=$scratch/root

if [ -z "$package" ]; then
	name=$(apt-cache depends linux-image-amd64 | awk '$1 == "Depends:" { print $2 }')
	(cd "$scratch" && apt-get -qq download "$name") || fail "cannot download the kernel: name a linux-image package's file"
	package=$(echo "$scratch"/*.deb)
fi

# One that the package lacks is built into its kernel.
modules=(virtio virtio_ring virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci failover net_failover virtio_net e1000 sch_netem veth bridge stp llc)
wanted=(-e '/boot/vmlinuz-')
for module in "${modules[@]}"; do wanted+=(-e "/$module\.ko"); done
dpkg-deb --fsys-tarfile "$package" >"$scratch/kernel.tar"
mkdir -p "$root"/{bin,dev,etc,proc,run,sys,tmp,modules,tests,usr/bin}
tar -tf "$scratch/kernel.tar" | grep "${wanted[@]}" |
	tar -xf "$scratch/kernel.tar" -C "$root/modules" --transform 's,.*/,,' -T -
mv "$root"/modules/vmlinuz-* "$scratch/vmlinuz" || fail "$package holds no kernel"

# carry DIR PROGRAM... copies programs into the guest, with any libraries that they need.
carry() {
	local dir=$1
	shift
	cp -L "$@" "$root/$dir"
	{ ldd "$@" 2>/dev/null || true; } | awk '/\(0x/ && $(NF-1) ~ /^\// { print $(NF-1) }' | sort -u |
		xargs -r cp -L --parents -t "$root"
}
carry bin "$(command -v busybox)"
carry usr/bin "$bin/switchd" "$bin/braid-bench" "$(command -v ip)" "$(command -v tc)"
[ ${#tests[@]} -eq 0 ] || carry tests "${tests[@]}"
install "$(dirname "$0")/guest.sh" "$root/init"
chmod -R a+rX "$root"
(cd "$root" && find . | cpio --quiet -o -H newc -R 0:0) >"$scratch/initramfs"

# Four NICs of each model on a hub of their own: one for the switch, and one for each rank.
nics=() hub=0
for model in virtio-net-pci e1000; do
	for node in 0 1 2 3; do
		nics+=(-netdev "hubport,id=n$hub$node,hubid=$hub" -device "$model,netdev=n$hub$node,romfile=,mac=52:54:00:00:0$hub:0$node")
	done
	hub=$((hub + 1))
done
timeout --foreground 30m qemu-system-x86_64 -accel tcg -cpu max -smp 2 -m 2G -nodefaults -no-user-config -no-reboot \
	-display none -serial stdio "${nics[@]}" -kernel "$scratch/vmlinuz" -initrd "$scratch/initramfs" \
	-append "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests SCENES=${SCENES:-}" </dev/null 2>&1 |
	sed -u -e 's/\r$//' -e '/hub . is not connected to host network/d' | tee "$scratch/console"
grep -qx 'all scenes passed' "$scratch/console" || fail "not all scenes passed"
