package topology

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const labelsSketch = "tree tree: east>nn-top,east-rest nn-top>nn-a,nn-b nn-a=w[9-10] nn-b=w11 east-rest=small; block block: u1=w[9-10]"

func TestLabels(t *testing.T) {
	f := parse(t, fixture(t, "nodes.json"))
	assert.Equal(t, labelsSketch, sketch(f))
	assert.Equal(t, []string{"f: no label places control"}, f.Warnings)
	assert.Equal(t, "tree tree: z=n", sketch(parse(t, `{"kind": "Node", "metadata": {"name": "n", "labels": {"`+zoneLabel+`": "z"}}}`)))
}

func TestChosenLabelsWhoseValuesRepeat(t *testing.T) {
	f, err := Read("f", strings.NewReader(`{"items": [
		{"metadata": {"name": "a", "labels": {"row": "1", "rack": "1"}}},
		{"metadata": {"name": "b", "labels": {"row": "2", "rack": "1"}}},
		{"metadata": {"name": "c", "labels": {"row": "2", "rack": "1"}}}]}`), []string{"row", "rack"})
	require.NoError(t, err)
	assert.Equal(t, "tree tree: 1>1_2 1_2=a 2>1_3 1_3=b,c", sketch(f))
}

func TestLabelsSayWhereAndWhy(t *testing.T) {
	refused(t, map[string]string{
		"{}":                           "f: no nodes",
		"{\n\"items\": [\n,]}":         "f:3: not the output of",
		"{\n\"items\": 5}":             `f:2: not the output of ` + "`kubectl get nodes -o json`" + `: "items" is a JSON number`,
		`{"items": [{"kind": "Pod"}]}`: `item 1 is a "Pod", not a Node`,
		`{"items": [{"metadata": {"name": "a b"}}]}`: `item 1, "a b": a name cannot have ' '`,
		`{"items": [{"metadata": {"name": "a"}}]}`:   "none of the 1 nodes has a label that places it",
		"apiVersion: v1\nitems: []":                  "kubectl get nodes -o json",
	})
}
