package udp

import (
	"hash/fnv"
	"os"
)

// HostID is the same for processes that share a loopback interface: those of one boot and network namespace.
func HostID() uint64 {
	h := fnv.New64a()
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		name, _ := os.Hostname()
		boot = []byte(name)
	}
	namespace, _ := os.Readlink("/proc/self/ns/net")
	h.Write(append(boot, namespace...))
	return h.Sum64()
}
