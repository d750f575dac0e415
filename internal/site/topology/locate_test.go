package topology

import (
	"cmp"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLocate(t *testing.T) {
	t.Chdir(write(t, "tree", fixture(t, "tree.conf"), "switches", "leaf[0-1] l[0-1]:1\nspine[0-1] s[0-1]:1", "strays", "x x:1",
		"mixed", fixture(t, "mixed.yaml")+"- {topology: late, ring: {rings: [{ring: r, nodes: 'gpu01,far'}]}}\n- {topology: cube, torus3d: {x: 1}}",
		"torus", "- {topology: cube, torus3d: {x: 1}}",
		"slurm.conf", "ClusterName=c\nPartitionName=plain Nodes=ALL\nPartitionName=DEFAULT Topology=late\nInclude more",
		"more", `PartitionName=heir JobDefaults=DefCpuPerGPU=2`+"\npartitionname=any TRESBillingWeights=\"CPU=1, Mem=2\" topology=anywhere"))
	type env = map[string]string
	address := env{"SLURM_TOPOLOGY_ADDR": "top.told.gpu01", "SLURM_TOPOLOGY_ADDR_PATTERN": "switch.switch.node"}
	for name, c := range map[string]struct {
		Query
		env            env
		want, log, err string
	}{
		"nothing":            {want: "gpu01.example  "},
		"by the short name":  {Query: Query{Path: "tree"}, want: "gpu01 leaf0 "},
		"by Slurm's name":    {Query: Query{Path: "tree"}, env: env{"SLURMD_NODENAME": "gpu05"}, want: "gpu05 leaf1 "},
		"by the given name":  {Query: Query{Path: "tree", Node: "gpu10"}, env: env{"SLURMD_NODENAME": "gpu05"}, want: "gpu10 leaf2 "},
		"by address":         {env: address, want: "gpu01.example told "},
		"file over address":  {Query: Query{Path: "tree"}, env: address, want: "gpu01 leaf0 "},
		"missing":            {Query: Query{Path: "tree", Node: "new"}, want: "new  ", log: "not in the topology"},
		"own switch":         {Query: Query{Path: "tree", SwitchMap: "switches"}, want: "gpu01 leaf0 l0:1"},
		"switches above":     {Query: Query{Path: "tree", SwitchMap: "switches", Node: "gpu08"}, want: "gpu08 leaf2 s0:1,s1:1"},
		"entry with node":    {Query: Query{Path: "mixed", Node: "nv3"}, want: "nv3 rack1 "},
		"entry with job":     {Query: Query{Path: "mixed"}, env: env{"SLURM_JOB_NODELIST": "gpu01,far"}, want: "gpu01 r "},
		"entry by name":      {Query: Query{Path: "mixed", Name: "late"}, env: env{"SLURM_JOB_PARTITION": "any"}, want: "gpu01 r "},
		"entry of partition": {Query: Query{Path: "mixed"}, env: env{"SLURM_JOB_PARTITION": "heir"}, want: "gpu01 r "},
		"flat partition":     {Query: Query{Path: "mixed"}, env: env{"SLURM_JOB_PARTITION": "any"}, want: "gpu01.example  "},
		"plain partition":    {Query: Query{Path: "mixed"}, env: env{"SLURM_JOB_PARTITION": "plain"}, want: "gpu01 leaf0 "},
		"unknown partition":  {Query: Query{Path: "mixed"}, env: env{"SLURM_JOB_PARTITION": "x"}, want: "gpu01 leaf0 ", log: "no partition named"},
		"unusable default":   {Query: Query{Path: "torus"}, want: "gpu01.example  ", log: "torus3d"},
		"unusable choice":    {Query: Query{Path: "mixed", Name: "cube"}, err: `of the kind "torus3d", which Braid cannot use`},
		"unknown choice":     {Query: Query{Path: "mixed", Name: "x"}, err: `BRAID_TOPOLOGY_NAME: mixed has no topology named "x", only ["anywhere" `},
		"choice of nothing":  {Query: Query{Name: "x"}, err: "there is no BRAID_TOPOLOGY"},
		"bad file":           {Query: Query{Path: "switches"}, err: "BRAID_TOPOLOGY: switches:1: "},
		"map alone":          {Query: Query{SwitchMap: "switches"}, err: "without BRAID_TOPOLOGY"},
		"map of others":      {Query: Query{Path: "tree", SwitchMap: "strays"}, err: "no switch in strays is in the topology"},
	} {
		var log strings.Builder
		c.Host, c.Getenv, c.Log = "gpu01.example", func(name string) string { return c.env[name] }, slog.New(slog.NewTextHandler(&log, nil))
		p, err := Locate(c.Query)
		if c.err != "" {
			assert.ErrorContains(t, err, c.err, name)
			continue
		}
		require.NoError(t, err, name)
		assert.Equal(t, c.want, p.Node+" "+p.Leaf+" "+strings.Join(p.Switches, ","), name)
		assert.Regexp(t, cmp.Or(c.log, "^$"), log.String(), name)
	}
}

func TestLeafInAddress(t *testing.T) {
	const three = "switch.switch.node"
	for _, c := range [][4]string{
		{"", "", "", ""},
		{"n1", "node", "n1", ""},
		{"top.l3.n1", three, "", "l3"},
		{"top.l3.n1", "", "n1", ""},
		{".l3.n1", three, "n1", "l3"},
		{"top..n1", three, "n1", ""},
		{"s[0-1].l[3-4].n1", three, "n1", "l3"},
		{"b7.n1", "block.node", "n1", "b7"},
		{"top.l3.n1.example", three, "n1.example", "l3"},
		{"sw.2.1.sw.1.4.n1", three, "n1", "sw.2.1.sw.1.4"},
		{"sw.2.1.sw.1.4.n1", three, "", ""},
	} {
		assert.Equal(t, c[3], leafInAddress(c[0], c[1], c[2]), c)
	}
}

func TestTheFirstDefaultWinsElseTheFirstEntry(t *testing.T) {
	entry := func(name, isDefault string) string {
		return "- {topology: " + name + ", flat: true, cluster_default: " + isDefault + "}\n"
	}
	assert.Equal(t, "a", parse(t, entry("a", "No")+entry("b", "false")).Default().Name)
	assert.Equal(t, "b", parse(t, entry("a", "no")+entry("b", "Yes")+entry("c", "TRUE")).Default().Name)
	assert.Equal(t, "racks", parse(t, fixture(t, "mixed.yaml")).Defining("rack1").Name)
}
