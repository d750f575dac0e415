package main

import (
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/maxlen"
	"github.com/braid-collectives/braid/switchd/server"
)

// tier starts switches that each name all of those above, and waits for the links.
func tier(t *testing.T, prefix string, count int, key string, above []*daemon, flags ...string) (made []*daemon) {
	t.Helper()
	for i := range count {
		made = append(made, start(t, fmt.Sprint(prefix, i), key, append(flags, peers(above...))...))
	}
	for _, d := range made {
		d.awaitLinks(above...)
	}
	return made
}

// merged stops a switch, and returns what it merged.
func merged(d *daemon) int { return d.stop()["merged"] }

const withStatus = "--http 127.0.0.1:0"

// sumUntilEachMerges is for switches withStatus. On a busy machine one may miss all its chances in a sum.
func (j *job) sumUntilEachMerges(switches []*daemon) {
	j.t.Helper()
	deadline := time.Now().Add(patience)
	for _, d := range switches {
		for d.status().Counters.Merged == 0 {
			require.True(j.t, time.Now().Before(deadline), "%s merges nothing", d.name)
			require.NoError(j.t, j.trySum())
		}
	}
}

func (d *daemon) status() (s server.Status) {
	var out strings.Builder
	require.NoError(d.t, (&statusCommand{HTTP: d.httpAddr(), JSON: true}).Run(d.t.Context(), &out))
	require.NoError(d.t, json.Unmarshal([]byte(out.String()), &s))
	return s
}

func TestTwoTiersMergeInLeavesAndSpines(t *testing.T) {
	for _, policy := range []string{"adaptive", "static"} {
		t.Run(policy, func(t *testing.T) {
			key := newKey(t)
			spines := tier(t, "spine", 2, key, nil, withStatus, "--policy", policy)
			leaves := tier(t, "leaf", 3, key, spines, withStatus, "--policy", policy)
			j := join(t, 6, leaves...)
			j.sumUntilMerged(4.5) // of 5
			j.sumUntilMerged(4.5)
			j.sumUntilEachMerges(slices.Concat(spines, leaves))
			j.close()
			for _, d := range slices.Concat(spines, leaves) {
				counters := d.stop()
				assert.Positive(t, counters["merged"], d.name)
				require.Contains(t, counters, "diverted")
				if policy == "static" {
					assert.Zero(t, counters["diverted"], d.name)
				}
			}
		})
	}
}

// A core merges only what comes from two pods and goes to a third.
func TestThreeTiersMergeAtEachOne(t *testing.T) {
	cores := tier(t, "core", 2, "", nil, withStatus)
	var spines, leaves []*daemon
	for pod := range 3 {
		own := tier(t, fmt.Sprintf("pod%d-spine", pod), 1, "", cores, withStatus)
		spines = append(spines, own...)
		leaves = append(leaves, tier(t, fmt.Sprintf("pod%d-leaf", pod), 2, "", own, withStatus)...)
	}
	j := join(t, 12, leaves...)
	j.sumUntilMerged(9) // of 11
	j.sumUntilEachMerges(slices.Concat(cores, spines, leaves))
}

func TestJobsShareAFabric(t *testing.T) {
	leaves := tier(t, "leaf", 2, "", tier(t, "spine", 2, "", nil))
	one, other := join(t, 4, leaves...), join(t, 5, leaves[1], leaves[0])
	one.during(func() { other.sumUntilMerged(3.5) })
	other.close()
	one.sumUntilMerged(2.5)
}

// Each spine in turn is the only one, so full merging shows that the leaves have taken it back.
func TestASpineIsKilledAndRestarted(t *testing.T) {
	key := newKey(t)
	spines := tier(t, "spine", 2, key, nil)
	leaves := tier(t, "leaf", 3, key, spines)
	j := join(t, 6, leaves...)
	j.sumUntilMerged(4.5)
	kill := func(spine *daemon) {
		j.during(func() {
			spine.kill()
			for _, leaf := range leaves {
				leaf.await(`"link down" peer=\S+ name=` + spine.name + " ")
			}
		})
	}
	var reborn *daemon
	kill(spines[0])
	j.sumUntilMerged(4.5)
	j.during(func() {
		reborn = start(t, "reborn", key, "--listen", spines[0].addr)
		reborn.awaitLinks(leaves...)
	})
	kill(spines[1])
	j.sumUntilMerged(4.5)
	j.close()
	assert.Positive(t, merged(reborn))
}

func TestAJobOutlivesTheOnlySpineAndTakesANewOne(t *testing.T) {
	spine := start(t, "spine", "")
	leaves := tier(t, "leaf", 2, "", []*daemon{spine})
	j := join(t, 4, leaves...)
	j.sumUntilMerged(2.5)
	j.during(spine.kill)
	require.NoError(t, j.trySum())

	other := start(t, "other", "", peers(leaves...)) // of which the leaves were never told
	j.during(func() { other.awaitLinks(leaves...) })
	j.sumUntilMerged(2.5)
}

func TestRanksOutliveTheirLeafAndReturnToIt(t *testing.T) {
	spines := tier(t, "spine", 2, "", nil)
	leaves := tier(t, "leaf", 2, "", spines)
	j := join(t, 4, leaves...)
	j.sumUntilMerged(2.5)
	j.during(leaves[0].kill)
	require.NoError(t, j.trySum())

	reborn := start(t, "reborn", "", "--listen", leaves[0].addr, peers(spines...))
	j.sumUntilMerged(2.5)
	j.close()
	assert.Positive(t, merged(reborn))
}

func TestASpineDrainsUnderAJob(t *testing.T) {
	spines := tier(t, "spine", 2, "", nil)
	j := join(t, 4, tier(t, "leaf", 2, "", spines)...)
	j.during(func() { spines[0].stop() })
	j.sumUntilMerged(2.5)
}

func TestLinksNamedAtBothEndsOrTwiceAreOne(t *testing.T) {
	first := start(t, "first", "")
	other := start(t, "other", "", peers(first, first))
	other.awaitLinks(first)
	first.kill()
	again := start(t, "again", "", "--listen", first.addr, peers(first, other)) // the same list may name a switch itself
	again.awaitLinks(other)
	join(t, 4, again, other).sumUntilMerged(2.5)
	assert.NotRegexp(t, `"link up" peer=\S+ name=again`, again.logged())
}

func TestPeersNeedTheSameKey(t *testing.T) {
	key := newKey(t)
	for name, keys := range map[string][2]string{"another": {key, newKey(t)}, "none": {key, ""}, "one too many": {"", key}} {
		t.Run(name, func(t *testing.T) {
			spine := start(t, "spine", keys[0])
			stranger := start(t, "stranger", keys[1], peers(spine))
			stranger.await(`level=WARN .*peer=` + spine.addr + `.*key`)

			join(t, 4, tier(t, "leaf", 2, keys[0], []*daemon{spine})...).sumUntilMerged(2.5)
			assert.NotContains(t, stranger.logged(), "link up")
			assert.NotRegexp(t, `"link up" .*name=stranger`, spine.logged())
			assert.Zero(t, stranger.stop()["partials"])
		})
	}
}

func TestBadPeersAndPolicies(t *testing.T) {
	neighbour, err := net.ListenPacket("udp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { require.NoError(t, neighbour.Close()) }()
	good := " --peer " + neighbour.LocalAddr().String()
	for args, want := range map[string]string{
		"--peer":                   "--peer",
		"--peer 7400":              "not host:port",
		"--peer 127.0.0.1":         "not host:port",
		"--peer 127.0.0.1:0":       "has port 0",
		"--peer 127.0.0.1:70000":   "70000",
		good + " --peer 127.0.0.1": "not host:port",
		"--policy":                 "--policy",
		"--policy random":          `--policy must be one of "adaptive","static"`,

		strings.Repeat(good, maxlen.Neighbours+1): fmt.Sprint("the limit is ", maxlen.Neighbours),
	} {
		refuses(t, "--listen 127.0.0.1:0 "+args, want)
	}
}
