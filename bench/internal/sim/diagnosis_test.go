package sim

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/faulttol"
	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/wire"
)

var diagnosed = flag.Int("diagnosed", 16, "ranks in the test of the diagnosis: up to 32, or a multiple of it")

// A clinic is a job on a fabric, whose ranks make one call after another for as long as they are let.
type clinic struct {
	*shaped
	count int             // of the calls that have not begun anywhere
	sizes []int           // of each call
	next  []int           // by rank
	think []time.Duration // before each call; negative for ever
	idle  []bool
}

// In Mbit/s. Hosts' links are slowed once the job has joined, so that seconds of traffic are few packets.
const fabricRate, clinicRate = 100_000, 100

func newClinic(t *testing.T, size int) *clinic {
	c := &clinic{shaped: newShaped(t, fabricRate), count: 1, next: make([]int, size), think: make([]time.Duration, size), idle: slices.Repeat([]bool{true}, size)}
	c.spines, c.qps = []string{"spine0", "spine1"}, 1
	c.reports = true
	for _, name := range c.spines {
		c.addSwitch(name)
	}
	for perLeaf := min(32, size/2); len(c.nodes) < size; {
		name := fmt.Sprint("leaf", len(c.nodes)/perLeaf)
		leaf := c.addSwitch(name, c.spines...)
		c.addRanks(perLeaf, size, []string{name}, leaf.addr)
	}
	for _, n := range c.nodes {
		n.HungAfter, n.Timeout, n.DeadAfter = 5*time.Second, time.Hour, 10*time.Second
	}
	require.True(t, c.run(time.Minute, func() bool { return !slices.Contains(c.groups, nil) }), "the job did not join")
	for r := range size {
		c.setRate(fmt.Sprint(r), c.leaves[fmt.Sprint(r)][0], clinicRate)
		c.resume(r, 200*time.Millisecond)
	}
	return c
}

func (c *clinic) resume(r int, think time.Duration) {
	c.think[r] = think
	if c.idle[r] && think >= 0 {
		c.idle[r] = false
		c.after(think, func() { c.call(r) })
	}
}

func (c *clinic) call(r int) {
	c.next[r]++
	if c.next[r] > len(c.sizes) {
		c.sizes = append(c.sizes, c.count)
	}
	tensor := make([]byte, 4*c.sizes[c.next[r]-1])
	op := &collective.Operation{
		Signature: wire.Signature{Collective: wire.AllReduce, Type: wire.Uint32, Op: wire.Sum, Count: uint64(len(tensor) / 4)}, Dst: tensor, Src: tensor,
		Done: func(err error) {
			require.NoError(c.t, err)
			c.idle[r] = true
			c.resume(r, c.think[r])
		},
	}
	c.step(c.hosts[r], func() { c.groups[r].Start(c.now, op) })
}

// expect waits for a grave verdict at a rank that is no judge, and not the culprit. A hang overrules slowness.
func (c *clinic) expect(kind faulttol.Kind, culprit string) {
	c.t.Helper()
	began := c.now
	for ; !c.troubled() || kind.Stops() && !c.groups[1].Monitor.Verdicts()[0].Kind.Stops(); c.wait(100 * time.Millisecond) {
		require.Less(c.t, c.now-began, 10*time.Second, "no verdict of %s on %s", kind, culprit)
	}
	v := c.groups[1].Monitor.Verdicts()[0]
	c.t.Logf("after %v: %v", c.now-began, v)
	require.Equal(c.t, []any{kind, culprit}, []any{v.Kind, v.Culprit})
}

func (c *clinic) troubled() bool {
	return slices.ContainsFunc(c.groups[1].Monitor.Verdicts(), func(v faulttol.Verdict) bool { return v.Kind.Stops() || v.Kind.Slows() })
}

func (c *clinic) awaitCure() {
	for limit := c.now + time.Minute; c.troubled(); c.wait(100 * time.Millisecond) {
		require.Less(c.t, c.now, limit, "the verdict outlasts its cause")
	}
}

func TestDiagnosisNamesTheCulprit(t *testing.T) {
	size := *diagnosed
	c := newClinic(t, size)
	pick := func() (r int, name, leaf string) {
		r = 2 + c.random.IntN(size-2)
		return r, fmt.Sprintf("rank %d (gpu-%d)", r, r), c.leaves[fmt.Sprint(r)][0]
	}
	c.wait(2 * time.Second)
	require.False(t, c.troubled())

	r, name, _ := pick()
	c.resume(r, -1)
	c.expect(faulttol.HungOutside, name)
	c.resume(r, 200*time.Millisecond)
	c.awaitCure()

	r, name, _ = pick()
	c.resume(r, 400*time.Millisecond)
	c.expect(faulttol.SlowOutside, name)
	c.resume(r, 200*time.Millisecond)
	c.awaitCure()

	r, name, leaf := pick()
	c.count = 1 << 19
	c.setRate(fmt.Sprint(r), leaf, clinicRate/10)
	c.expect(faulttol.SlowInside, fmt.Sprintf("the link between %s and switch %s", name, leaf))

	r, name, leaf = pick()
	c.setRate(fmt.Sprint(r), leaf, 0)
	c.expect(faulttol.HungInside, name)
}

func TestDiagnosisNamesAnUplinkThatIsAvoided(t *testing.T) {
	const rate = clinicRate / 4 // fewer packets to simulate
	c := newClinic(t, 4)
	c.count = 1 << 17
	for r := range c.nodes {
		c.setRate(fmt.Sprint(r), c.leaves[fmt.Sprint(r)][0], rate)
		c.resume(r, 0)
	}
	c.setRate("leaf1", "spine0", rate/10)
	c.expect(faulttol.SlowInside, "the link between switch leaf1 and switch spine0")
}
