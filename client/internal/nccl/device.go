package nccl

import (
	"io/fs"
	"strconv"
	"strings"
)

// leastSpeed is what NCCL assumes of a NIC that does not say. Far below it, NCCL's search finds no CollNet graph.
const leastSpeed = 10_000

// Speed returns the rate in Mbit/s of the fastest interface in /sys/class/net. NCCL sees one device, however many
// rails Braid has, and takes only its number of channels from this.
func Speed(interfaces fs.FS) int {
	fastest := leastSpeed
	paths, _ := fs.Glob(interfaces, "*/speed") // the pattern is well formed
	for _, path := range paths {
		text, _ := fs.ReadFile(interfaces, path) // an interface that is down or virtual has none
		speed, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 32)
		if err == nil {
			fastest = max(fastest, int(speed))
		}
	}
	return fastest
}
