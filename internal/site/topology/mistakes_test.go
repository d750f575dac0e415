package topology

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func loadMap(t *testing.T, text string) (*SwitchMap, error) {
	path := filepath.Join(t.TempDir(), "switches")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return LoadSwitchMap(path)
}

func TestAMapRefusesHostsThatCannotExist(t *testing.T) {
	for address, want := range map[string]string{
		"198.18.0.256:7400":           `switches:1: "198.18.0.256" is not an IP address`,
		"198.18.0.[255-256]:7400":     `"198.18.0.256" is not an IP address`,
		"198.18.1:7400":               "is not an IP address",
		"198.18.0.1.7:7400":           "is not an IP address",
		"198.18.0.010:7400":           "leading zero",
		"198.18.0.1/24:7400":          `cannot have '/'`,
		"[fd00::g]:7400":              "is not an IP address",
		"[fe80::1%eth0]:7400":         "link-local or multicast",
		"224.0.0.1:7400":              "link-local or multicast",
		"spine..example.com:7400":     "two dots",
		"root@spine0:7400":            `cannot have '@'`,
		"udp://198.18.0.1:7400":       "leave out udp://",
		"198.18.0.1:7400;spine0:7400": "not host:port",
	} {
		_, err := loadMap(t, "leaf0 "+address)
		assert.ErrorContains(t, err, want, address)
	}
	m, err := loadMap(t, "leaf0 0.0.0.0:1 [::1]:1 localhost:1 sw_1.example.com.:1 10-0-0-1.pods.local:1 3com:1 1.2.3.example:1")
	require.NoError(t, err)
	assert.Len(t, m.Addresses("leaf0"), 7)
}

func TestAMisspeltLabelIsRefused(t *testing.T) {
	for label, want := range map[string]string{
		"topology.k8s.aws/netwrok-node-layer-2": "did you mean topology.k8s.aws/network-node-layer-2?",
		"ultraserver-id":                        "did you mean topology.k8s.aws/ultraserver-id?",
		zoneLabel + "=east":                     "did you mean " + zoneLabel + "?",
		"example.com/rack":                      `no node has the label "example.com/rack"`,
	} {
		for _, labels := range [][]string{{label}, {zoneLabel, label}} {
			_, err := Read("f", strings.NewReader(fixture(t, "nodes.json")), labels)
			assert.ErrorContains(t, err, want, labels)
		}
	}
	_, err := Read("f", strings.NewReader(fixture(t, "nodes.json")), []string{zoneLabel, zoneLabel})
	assert.ErrorContains(t, err, "given twice")
}

func TestAMisspeltKindIsRefusedThoughItIsNotChosen(t *testing.T) {
	_, err := read("- topology: a\n  flat: true\n- topology: b\n  blocks:\n    blocks:\n      - block: b0\n        nodes: n1\n")
	assert.ErrorContains(t, err, `f:3: topology "b" is of the unknown kind "blocks": did you mean block?`)
}

func TestFilesPastedWithTheirFencesAreRead(t *testing.T) {
	for file, want := range map[string]string{"tree.conf": treeSketch, "mixed.yaml": mixedSketch, "nodes.json": labelsSketch} {
		for _, fences := range [][2]string{{"```yaml\n", "```\n"}, {"\n```\n", "```"}, {"~~~\r\n", "~~~\r\n\r\n"}, {"", "```\n"}, {"```\n", ""}} {
			f, err := read(fences[0] + fixture(t, file) + fences[1])
			if assert.NoError(t, err, "%s in %q", file, fences) {
				assert.Equal(t, want, sketch(f))
			}
		}
	}
	_, err := read("```\nSwitchName=a Node=b\n```\n")
	assert.ErrorContains(t, err, "f:2: unknown key")
	_, err = read("Here is the file:\n\n```yaml\n" + fixture(t, "mixed.yaml") + "```\nGood luck.\n")
	assert.ErrorContains(t, err, "f:3: this is a Markdown fence")
	_, err = loadMap(t, "```\nleaf0 198.18.0.1:7400\n```\n")
	assert.NoError(t, err)
}

func TestAFileOfAnotherKindIsNamed(t *testing.T) {
	const table = "NAME   STATUS   ROLES    AGE   VERSION\nw1     Ready    <none>   9d    v1.33.1\n"
	for text, want := range map[string]string{
		table:                           "the table that `kubectl get nodes` prints",
		"$ kubectl get nodes\n" + table: "the table that `kubectl get nodes` prints",
		"w1   Ready,SchedulingDisabled   <none>   9d   v1.33.1\n": "the table that `kubectl get nodes` prints",
		"node/w1\nnode/w2\n":                                             "`kubectl get nodes -o name`",
		"apiVersion: v1\nitems:\n- kind: Node\n":                         "Kubernetes YAML",
		"Name:   w1\nRoles:  <none>\nLabels: a=b\n        c=d\n":         "`kubectl describe`",
		"ClusterName=hpc\nNodeName=gpu[1-4] CPUs=8\n":                    "a slurm.conf",
		"PARTITION AVAIL  TIMELIMIT  NODES  STATE NODELIST\n":            "what sinfo prints",
		"vendid=0x2c9\nswitchguid=0x1(1)\nSwitch 36 \"S-0000000001\"\n":  "what ibnetdiscover prints",
		"qos-ulps\n  default : 0\nend-qos-ulps\n":                        "OpenSM's qos-policy.conf",
		"version 1\nrule tenant=serving level=2\n":                       "a policy",
		"<!DOCTYPE html>\n<html><body>Please sign in.</body></html>\n\n": "a web page",
	} {
		_, err := read(text)
		assert.ErrorContains(t, err, want, text)
		assert.ErrorContains(t, err, "kubectl get nodes -o json", "it says what would do")
		_, err = loadMap(t, text)
		assert.ErrorContains(t, err, want, text)
	}
	_, err := read("leaf0 198.18.0.1:7400\n")
	assert.ErrorContains(t, err, "a switch map")
	_, err = Read("f", strings.NewReader(table), []string{"rack"})
	assert.ErrorContains(t, err, "the table that `kubectl get nodes` prints")
	for _, file := range []string{"tree.conf", "mixed.yaml", "nodes.json"} {
		_, err = loadMap(t, fixture(t, file))
		assert.ErrorContains(t, err, "and not a switch map", file)
	}
}
