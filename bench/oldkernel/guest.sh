#!/bin/busybox sh
# shellcheck shell=busybox disable=SC2329 # scenes are called by name
# The guest's init. Each scene is a job of three ranks, each in a namespace with an emulated NIC, and a switchd in a
# fourth. braid-bench checks every element. Unless a scene says so nothing runs as root, so socket buffers are stock.
/bin/busybox --install -s /bin
export PATH=/usr/bin:/bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
mount -t cgroup2 cgroup /sys/fs/cgroup
mkdir -m 1777 /dev/shm
chmod 1777 /tmp
mkdir /var && ln -s /run /var/run
printf '%s\n' root:x:0:0::/:/bin/sh nobody:x:65534:65534::/tmp:/bin/sh >/etc/passwd
echo '127.0.0.1 localhost' >/etc/hosts
mkdir -p /lib/modules && mv /modules "/lib/modules/$(uname -r)" && depmod
modprobe -qa virtio_pci virtio_net e1000 sch_netem veth bridge

# The shell would take busybox's own, which know neither namespaces nor netem.
ip() { /usr/bin/ip "$@"; }
tc() { /usr/bin/tc "$@"; }

hostname guest
ip link set lo up
for path in /sys/class/net/eth*; do
	IFS=: read -r _ _ _ _ hub node <"$path/address"
	model=virtio && [ "$hub" = 00 ] || model=e1000
	at=$model${node#0}
	ip netns add "$at"
	ip link set "${path##*/}" netns "$at" name nic
	ip -n "$at" -batch - <<-END
		address add 198.18.0.1${node#0}/24 dev nic
		link set lo up
		link set nic up
	END
done
su nobody -c 'switchd keygen /tmp/key' >/dev/null
echo "Linux $(uname -r), net.core.rmem_max $(cat /proc/sys/net/core/rmem_max)"

# become NODE USER COMMAND replaces this shell. Node 0 is the switch.
become() { exec /usr/bin/ip netns exec "$nic$1" /bin/su "$2" -c "exec $3"; }

# serve USER FLAGS starts switchd, and returns once it listens or has ended.
serve() {
	cp /tmp/key /tmp/switch-key && chown "$1" /tmp/switch-key
	become 0 "$1" "switchd --listen 198.18.0.10:7400 --key-file /tmp/switch-key --http 127.0.0.1:7480 $2" >/tmp/switchd 2>&1 &
	switch=$!
	until grep -qs 'listening on' /tmp/switchd; do
		kill -0 $switch 2>/dev/null || return
		sleep 0.2
	done
}

# job SETTINGS [FLAGS] runs the ranks, and succeeds if they all do.
job() {
	ranks=
	for rank in 0 1 2; do
		become $((rank + 1)) nobody "env BRAID_RANK=$rank BRAID_WORLD_SIZE=3 BRAID_JOB=$scene BRAID_SWITCH=198.18.0.10:7400 \
			BRAID_KEY_FILE=/tmp/key BRAID_TIMEOUT=2m BRAID_DEAD_AFTER=1m $1 braid-bench -b 4 -e 1M -f 512 -n 1 -w 0 -c 0 ${2:-}" >"/tmp/rank$rank" 2>&1 &
		ranks="$ranks $!"
	done
	outcome=0
	for pid in $ranks; do wait "$pid" || outcome=1; done
	return $outcome
}

netem() { for node in 0 1 2 3; do tc -n "$nic$node" qdisc replace dev nic root netem "$@" || return; done; }
merged() { grep -q 'Merged by switches *: [1-9]' /tmp/rank0; }
resent() { grep -q 'Sent again *: [1-9]' /tmp/rank0; }
since() { [ "$(printf '%s\n' "$1" "$(uname -r)" | sort -V | head -n 1)" = "$1" ]; }

# The emulated virtio NIC has no offloads, and the e1000 has those of checksums and TCP. This switch is no faster than a
# rank, so with default settings most stripes go round it.
scene_virtio() { nic=virtio && serve nobody && job && merged; }
scene_e1000() { serve nobody && job && merged; }
scene_delay() { netem delay 25ms 2ms && serve nobody && job BRAID_TRANSPORT=switch && merged; }
scene_reordering() { netem delay 5ms reorder 25% && serve nobody && job BRAID_TRANSPORT=switch && merged; }
scene_loss() { netem loss 3% && serve nobody && job BRAID_TRANSPORT=switch && merged && resent; }
scene_everything() { nic=virtio && netem delay 10ms 5ms reorder 10% loss 2% duplicate 1% corrupt 0.5% && serve nobody && job && merged && resent; }
scene_streams() { netem delay 2ms loss 1% && serve nobody && job BRAID_TRANSPORT=stream && merged; }
scene_direct() { netem delay 2ms reorder 10% loss 1% && serve nobody && job BRAID_TRANSPORT=direct && resent; }
scene_encrypted() { serve nobody --encrypt && job BRAID_ENCRYPT=1 '--compress int8' && merged; }
scene_shards() { serve root --spread && grep -q steering=ebpf /tmp/switchd && job BRAID_TRANSPORT=switch && merged; }
scene_shm() { su nobody -c 'BRAID_LOG=info braid-bench --ranks 3 --no-switch -b 4 -e 1M -f 512 -n 2 -w 0' >/tmp/rank0 2>&1 && grep -q 'shm=true' /tmp/rank0; }

# A feature works from the version that the manual gives, and before that is refused with that version's number.
# Before 5.11 the limit on locked memory decides which call fails first.
refused() {
	for limit in 64 unlimited; do
		(ulimit -l $limit && ! serve root "$2") && grep -q "needs Linux $1" /tmp/switchd || return
	done
}
scene_xdp() { if since 5.18; then serve root '--xdp nic' && job BRAID_TRANSPORT=switch && merged; else refused 5.18 '--xdp nic'; fi; }
scene_fanout() { if since 6.6; then serve root --fanout && job BRAID_TRANSPORT=switch && merged; else refused 6.6 --fanout; fi; }
scene_agent() {
	echo 'version 1' >/tmp/policy
	timeout 20 switchd agent --qos /tmp/policy >/tmp/switchd 2>&1
	if since 6.6; then grep -q 'marking the jobs' /tmp/switchd; else grep -q 'needs Linux 6.6' /tmp/switchd; fi
}

scene_tests() {
	outcome=0
	for test in /tests/*; do "$test" -test.short -test.timeout 10m >>/tmp/rank0 2>&1 || outcome=1; done
	return $outcome
}

all=virtio,e1000,delay,reordering,loss,everything,streams,direct,encrypted,shards,shm,xdp,fanout,agent
[ -z "$(ls /tests)" ] || all=tests
failed=
for scene in $(echo "${SCENES:-$all}" | tr , ' '); do
	nic=e1000 switch='' began=$(date +%s) verdict=passed
	rm -f /tmp/switchd /tmp/rank?
	"scene_$scene" || verdict=FAILED failed="$failed $scene"
	if [ -n "$switch" ]; then kill "$switch" && wait "$switch"; fi 2>/dev/null
	for node in 0 1 2 3; do tc -n "$nic$node" qdisc del dev nic root 2>/dev/null; done
	printf '%-11s %s %3d s  %s\n' "$scene" $verdict $(($(date +%s) - began)) \
		"$(sed -n -e 's/^# Merged.*: /merged /p' -e 's/^# Sent again.*: /resent /p' /tmp/rank0 2>/dev/null | xargs)"
	if [ $verdict = passed ]; then
		grep -hs 'level=WARN\|level=ERROR' /tmp/switchd /tmp/rank0 | cut -d ' ' -f 2- | sed 's/^/    /'
	else
		tail -n 60 /tmp/switchd /tmp/rank? 2>/dev/null
	fi
done
if [ -z "$failed" ]; then echo 'all scenes passed'; else echo "failed:$failed"; fi
poweroff -f
