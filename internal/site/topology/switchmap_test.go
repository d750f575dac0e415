package topology

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/text/hostlist"
)

const mapText = "# comment\na 192.0.2.1:1, [2001:db8::1]:2\nb = b.example:3\nc: c.example:4\nl[1-2] 192.0.2.[7,9]:5\n"

func TestSwitchMap(t *testing.T) {
	m, err := readSwitchMap("m", mapText)
	require.NoError(t, err)
	assert.Equal(t, []string{"192.0.2.1:1", "[2001:db8::1]:2", "b.example:3", "c.example:4", "192.0.2.9:5"}, m.Addresses("a", "b", "c", "l2", "none"))
	assert.Equal(t, []string{"b", "c", "l1", "l2"}, m.Strays(parse(t, "SwitchName=a").Default()))

	for text, want := range map[string]string{
		"":                  "m names no switch",
		"a":                 "m:1: want a switch's name and then its host:port",
		"\na host":          `m:2: "host" is not host:port`,
		"a host:0":          "a port from 1 to 65535",
		"a ::1:7400":        "goes in brackets",
		"a h:1\na h:2":      `m:2: switch "a" already has its addresses, at m:1`,
		"a[1-3] h[1-2]:1":   "3 switches have 2 addresses",
		"a[0-4096] h:1":     "more than 4096 switches",
		"a h[0-4096]:1":     "more than 4096 addresses",
		"192.0.2.1:7400 a1": `"a1" is not host:port`,
	} {
		_, err := readSwitchMap("m", text)
		assert.ErrorContains(t, err, want, text)
	}
}

func FuzzSwitchMap(f *testing.F) {
	f.Add(mapText)
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(strings.ToLower(text), "include") {
			return
		}
		if m, err := readSwitchMap("m", text); err == nil {
			for _, name := range m.Strays(new(Topology)) {
				require.NotEmpty(t, m.Addresses(name))
			}
		}
	})
}

// Two pods of two leaves and two spines, under a core.
const pods = `
SwitchName=l0 Nodes=n0,both
SwitchName=l1 Nodes=n1,both
SwitchName=l2 Nodes=n2,n4
SwitchName=l3 Nodes=n3
SwitchName=s0 Switches=l[0-1]
SwitchName=s1 Switches=l[0-1]
SwitchName=s2 Switches=l[2-3]
SwitchName=s3 Switches=l[2-3]
SwitchName=core Switches=s[0-3]`

func mapOf(names ...string) *SwitchMap {
	m := &SwitchMap{addresses: map[string][]string{}}
	for _, name := range names {
		m.addresses[name] = []string{name + ":1"}
	}
	return m
}

func TestPeersAndNearestSwitches(t *testing.T) {
	topology := parse(t, pods).Default()
	for _, c := range []struct{ mapped, unit, peers, node, nearest string }{
		{"l[0-3],s[0-3],core", "s0", "core,l[0-1]", "n2", "l2"},
		{"l[0-3],s[0-3],core", "l3", "s[2-3]", "both", "l[0-1]"},
		{"l[0-3],s[0-3],core", "core", "s[0-3]", "stranger", "core"},
		{"l[0-2],core", "core", "l[0-2]", "n3", "core"},
		{"l[0-3],s[0-3]", "s0", "l[0-1],s[2-3]", "n0", "l0"},
		{"s[0-3]", "s2", "s[0-1]", "n1", "s[0-1]"},
		{"l[0-2]", "l0", "l[1-2]", "n3", "l2"},
		{"l0", "l0", "", "n3", "l0"},
	} {
		names, err := hostlist.Expand(c.mapped)
		require.NoError(t, err)
		m := mapOf(names...)
		assert.Equal(t, c.peers, hostlist.Fold(m.Peers(topology, topology.Unit(c.unit))), c)
		assert.Equal(t, c.nearest, hostlist.Fold(m.Nearest(topology, c.node)), c)
	}
	assert.Equal(t, []string{"a", "b"}, mapOf("b", "a").Nearest(&Topology{Kind: Flat}, "n"))
}

// Whichever units have a switchd, both ends name each link, and any two nodes can meet.
func TestEveryChoiceOfSwitchesMakesOneFabric(t *testing.T) {
	for _, text := range []string{pods, strings.TrimSuffix(pods, "SwitchName=core Switches=s[0-3]")} {
		topology := parse(t, text).Default()
		for chosen := 1; chosen < 1<<len(topology.Units); chosen++ {
			var names []string
			for i, u := range topology.Units {
				if chosen>>i&1 == 1 {
					names = append(names, u.Name)
				}
			}
			m, peers := mapOf(names...), map[*Unit][]*Unit{}
			for _, name := range names {
				u := topology.Unit(name)
				for _, peer := range m.Peers(topology, u) {
					require.Contains(t, m.Peers(topology, topology.Unit(peer)), name, names)
					peers[u] = append(peers[u], topology.Unit(peer))
				}
			}
			reached := func(node string) (all []string) {
				for _, name := range m.Nearest(topology, node) {
					all = append(all, Names(walk([]*Unit{topology.Unit(name)}, func(u *Unit) []*Unit { return peers[u] }))...)
				}
				return all
			}
			nodes := []string{"n0", "n1", "n2", "n3", "stranger"}
			for _, a := range nodes {
				for _, b := range nodes {
					fromA, meet := reached(a), false
					for _, name := range reached(b) {
						meet = meet || slices.Contains(fromA, name)
					}
					require.True(t, meet, "%s and %s with %v", a, b, names)
				}
			}
		}
	}
}
