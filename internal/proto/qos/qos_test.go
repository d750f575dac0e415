package qos

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/maxlen"
	"github.com/braid-collectives/braid/wire"
)

const opensm = `# The subnet's key
m_key 0x0000000000000000
qos TRUE
qos_policy_file /etc/opensm/qos-policy.conf
qos_max_vls 0
qos_high_limit -1
qos_vlarb_high (null)
qos_vlarb_low 0:1,1:1
qos_sl2vl 0,1,2,15
qos_ca_vlarb_low 0:200
qos_swe_vlarb_low 0:10, 1 : 30,2:0,0:10
`

const example = `version 1
large_job 8
rule tenant=serving level=2
Rule  job = infer-*  Level = 2 # a comment
rule tenant=guest job=* level=3
dscp 0, 10, 0x2e
rate 25gbit
rate 200Mbit spine0 192.0.2.1
qos_vlarb_high 2:100
opensm opensm.conf
`

func parse(text string) (*Policy, error) {
	return Parse("policy", text, func(name string) (string, error) {
		if name != "opensm.conf" {
			return "", errors.New("no such file")
		}
		return opensm, nil
	})
}

func TestThePolicyDecides(t *testing.T) {
	p, err := parse(example)
	require.NoError(t, err)
	require.Equal(t, wire.Service{Governed: true, Reason: "it has 7 ranks, and jobs of under 8 get level 0, though it asked for level 1"}, p.Decide("", "train", 7, 1))
	require.Equal(t, wire.Service{Governed: true, Level: 1, DSCP: 10, Reason: "it has 8 ranks, and jobs of 8 or more get level 1"}, p.Decide("", "train", 8, 0))
	require.Equal(t, wire.Service{Governed: true, Level: 2, DSCP: 46, Reason: "it matches the rule on line 3 of the policy"}, p.Decide("serving", "x", 900, 2))
	require.EqualValues(t, 2, p.Decide("guest", "infer-a/b", 1, 0).Level, "the first rule wins, and a slash is a letter")
	require.EqualValues(t, DropLane, p.Lanes[p.Decide("guest", "a", 1, 0).Level])
	require.Equal(t, []int64{25e9, 200e6, 200e6}, []int64{p.Rate("leaf1", ""), p.Rate("spine0"), p.Rate("", "192.0.2.1")})
	require.Equal(t, []int{20, 30, 100}, []int{p.Weight(0), p.Weight(1), p.Weight(2)})
	require.False(t, (*Policy)(nil).Decide("", "", 1, 5).Governed)
}

func TestOpenSMFileIsAPolicy(t *testing.T) {
	p, err := parse(opensm)
	require.NoError(t, err)
	entry := func(lane, weight uint8) Entry { return Entry{Lane: lane, Weight: weight} }
	require.Equal(t, Tables{High: []Entry{entry(0, 4)}, Low: []Entry{entry(0, 10), entry(1, 30), entry(2, 0), entry(0, 10)}}, p.Tables)
	require.Equal(t, [wire.Levels]uint8{0, 1, 2, 15}, p.Lanes)
}

func TestBadPoliciesSayWhereAndWhy(t *testing.T) {
	for text, want := range map[string]string{
		"":                                        "policy is neither a policy",
		"rule level=1\nqos_sl2vl 0":               "policy:1: rule: this is a line of a policy, and the file lacks the line `version 1`",
		"novelty on\nversion 2":                   `policy:2: version: this release reads version 1, and not "2"`,
		"version 1\nlarge_jobs 3":                 "policy:2: large_jobs: no such setting",
		"version 1\nlarge_job 3\nlarge_job 4":     "policy:3: large_job: it is on line 2 already",
		"version 1\nrule job=a":                   "it lacks level=N",
		"version 1\nrule job=[a level=1":          "is not a pattern",
		"version 1\nrule user=a level=1":          `"user=a" is out of place`,
		"version 1\nrule level=16":                "not a number from 0 to 15",
		"version 1\nrule level=5":                 "level 5 maps to lane 5, which has no weight",
		"version 1\nqos_max_vls 1":                "level 1 maps to lane 1, and qos_max_vls is 1",
		"version 1\ndscp 64":                      "not a number from 0 to 63",
		"version 1\nrate 100":                     "is not a rate",
		"version 1\nrate 1gbit a\nrate 2gbit b a": `"a" has a rate already`,
		"version 1\nopensm gone":                  "policy:2: opensm: no such file",
		"qos_vlarb_low 0:256":                     `policy:1: qos_vlarb_low: "0:256" is not LANE:WEIGHT`,
		"qos_vlarb_low 15:1":                      "is not LANE:WEIGHT",
		"version 1\ndetours 0 2":                  "write a level",
	} {
		_, err := parse(text)
		require.ErrorContains(t, err, want, "%q", text)
	}
}

func TestDragonflyLanes(t *testing.T) {
	const head = "version 1\nqos_max_vls 8\n"
	for text, want := range map[string]Fit{
		"detours 0 2 2\ndetours 1 3 3":                {Classes: 2, PerClass: 2, Room: 4},
		"detours 0 2 3\ndetours 1 4 5":                {Classes: 2, PerClass: 3, Room: 2},
		"detours 0 1 1\ndetours 1 2 2":                {Classes: 2, PerClass: 2, Room: 4},
		"qos_sl2vl 0,0\ndetours 0 7 7\ndetours 1 7 7": {Classes: 1, PerClass: 2, Room: 4},
	} {
		p, err := parse(head + text)
		require.NoError(t, err, text)
		fit, err := p.Dragonfly()
		require.Equal(t, []any{want, nil}, []any{fit, err}, text)
	}
	for text, want := range map[string]string{
		"detours 0 2 2\ndetours 1 1 3": "lane 1 between groups > lane 1 between groups",
		"detours 0 2 0\ndetours 1 3 3": "lane 0 up > lane 0 between groups > lane 0 down > lane 0 up",
		"detours 0 1 1\ndetours 1 0 2": "2 classes fit in 8 lanes",
		"detours 0 2 8\ndetours 1 3 3": "detours on lane 8",
	} {
		_, err := parse(head + text)
		require.ErrorContains(t, err, want, text)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(example)
	f.Add(opensm)
	f.Add("version 1\nrule tenant=\"a, b\",[!c]* job='#' level=2\nrate 1gbit s[0-1],[::1]:7400")
	f.Add("version 1\ndetours 0 2 2\ndetours 1 3 3")
	f.Fuzz(func(t *testing.T, text string) {
		p, err := parse(text)
		if err != nil {
			return
		}
		for _, level := range p.Levels() {
			var a Arbiter
			_, _, served := a.Next(&p.Tables, 1<<p.Lanes[level])
			require.Equal(t, p.Lanes[level] != DropLane, served)
		}
		require.LessOrEqual(t, len(p.Decide("a", "b", 1, 15).Reason), maxlen.ServiceReason)
	})
}
