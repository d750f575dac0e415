package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const fixtures = "../internal/site/topology/testdata/"

// shows runs the topology command, and returns what it prints and its warnings.
func shows(t *testing.T, args, stdin string) (stdout, stderr string) {
	t.Helper()
	cmd, warnings := command(t, "topology "+args)
	cmd.Stdin = strings.NewReader(stdin)
	out, err := cmd.Output()
	require.NoError(t, err, warnings)
	return string(out), warnings.String()
}

func save(t *testing.T, dir, name, text string) string {
	path := filepath.Join(dir, name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestTopologyAsJSON(t *testing.T) {
	out, warnings := shows(t, "- --json", "SwitchName=top Switches=l\nSwitchName=l Nodes=n[1-2]")
	assert.Empty(t, warnings)
	assert.JSONEq(t, `{"kind": "tree", "units": [
		{"name": "top", "children": ["l"], "nodes": []}, {"name": "l", "children": [], "nodes": ["n1", "n2"]}]}`, out)
	out, _ = shows(t, fixtures+"mixed.yaml --json", "")
	assert.JSONEq(t, `{"kind": "flat", "units": []}`, out)
}

func TestTopologyIsChosen(t *testing.T) {
	conf := save(t, t.TempDir(), "slurm.conf", "PartitionName=big Topology=racks")
	for _, choice := range []string{"--topology racks", "--partition big --slurm-conf " + conf, "--nodes nv[1-3]"} {
		out, _ := shows(t, fixtures+"mixed.yaml "+choice, "")
		assert.Regexp(t, `^"racks": block, 2 blocks, 4 nodes, block sizes 2,4\n`, out)
	}
}

func TestLabelsBecomeSlurmFiles(t *testing.T) {
	out, warnings := shows(t, fixtures+"nodes.json --conf --label topology.k8s.aws/network-node-layer-2", "")
	assert.Equal(t, "SwitchName=nn-a Nodes=w[9-10]\nSwitchName=nn-b Nodes=w11\n", out)
	assert.Contains(t, warnings, "switchd: warning: "+fixtures+"nodes.json: no label places control,small\n")

	out, _ = shows(t, fixtures+"nodes.json --yaml", "")
	out, _ = shows(t, "- --topology block --conf", out)
	assert.Equal(t, "BlockName=u1 Nodes=w[9-10]\n", out)
}

func TestBadTopologyArguments(t *testing.T) {
	const tree = "topology " + fixtures + "tree.conf "
	torus := save(t, t.TempDir(), "t", "- {topology: cube, torus3d: {x: 1}}")
	for args, want := range map[string]string{
		"topology":          "name a topology file",
		"topology absent":   "no such file",
		"topology main.go":  "main.go:1: ",
		"topology " + torus: `"torus3d", which Braid cannot use`,
		"topology " + fixtures + "mixed.yaml --conf": "cannot hold a flat topology",
		tree + "--fabric 127.0.0.1:1":                "or else a switchd",
		"topology --fabric 7400":                     "not host:port",
		tree + "--topology x":                        `no topology named "x"`,
		tree + "--partition x --slurm-conf absent":   "no such file",
		tree + "--json --dot":                        "can't be used together",
		tree + "--nodes gpu[":                        "--nodes: hostlist",
		tree + "--nodes gpu01":                       "a plan is for 2 to 65536 nodes",
		tree + "--best 0":                            "cannot choose 0 out of 11",
		tree + "--best 2 --yaml":                     "a plan has no place",
		tree + "--label x":                           "has no labels",
		tree + "--switch-map absent":                 "no such file",
	} {
		refuses(t, args, want)
	}
}
