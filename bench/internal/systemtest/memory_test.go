//go:build system

package systemtest

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/bench/internal/testnet"
)

func (p *process) peakResident() int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	require.NoError(p.t, err)
	kibibytes, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s+(\d+)`).FindSubmatch(status)[1]))
	require.NoError(p.t, err)
	return kibibytes << 10
}

// It is not parallel, since its 80 processes would starve the other tests.
func TestMemoryBoundsASwitchWhoseJobsShareASlowReceiver(t *testing.T) {
	const jobs, memory, floor = 40, 1 << 20, 48 << 20
	config := star(3)
	config.MTU = 9000
	s := &site{Network: testnet.ForTest(t, config), job: &job{t: t}}
	leaf, slow := s.Leaves[0], s.Hosts[0]
	sw := startSwitchd(t, leaf, fmt.Sprint(":", port), "--insecure", "--shards", "1", "--memory", strconv.Itoa(memory))
	join := func(hosts ...*testnet.Node) ranks {
		j := newJob(t, len(hosts)).set("BRAID_DEAD_AFTER", 2*patience).set("GOMAXPROCS", 1)
		j.set("BRAID_SWITCH", addressOf(leaf)).set("BRAID_TRANSPORT", "switch").set("BRAID_INSECURE", 1).hosts = hosts
		return j.join()
	}
	var crowd []ranks
	for range jobs {
		crowd = append(crowd, join(slow, s.Hosts[1]))
	}
	bystander, idle := join(s.Hosts[1], s.Hosts[2]), sw.peakResident()

	shape := func(qdisc string) {
		s.shell(leaf, fmt.Sprint("tc qdisc replace dev ", leaf.Port(slow), " root ", qdisc))
	}
	shape("tbf rate 100mbit burst 128kb limit 1mb")
	for _, all := range crowd {
		all.tell(order{Do: "sum", Count: 1 << 19})
	}
	sums := 0
	for start := time.Now(); time.Since(start) < 3*time.Second; sums++ {
		bystander.sum()
	}
	shape("noqueue")
	for _, all := range crowd {
		all.succeed()
	}
	t.Logf("resident: %d MiB with the jobs idle, and at most %d MiB; the bystander made %d sums", idle>>20, sw.peakResident()>>20, sums)
	require.Less(t, sw.peakResident(), memory+floor)
}
