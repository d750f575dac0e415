package format

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/site/topology"
)

func parse(t *testing.T, text string) *topology.File {
	f, err := topology.Read("f", strings.NewReader(text), nil)
	require.NoError(t, err, text)
	return f
}

func asJSON(t *testing.T, topology *topology.Topology) string {
	text, err := Report{Topology: topology}.JSON()
	require.NoError(t, err)
	return text
}

// Whatever can be read can be written in both of Slurm's formats, and read again.
func FuzzSlurmFormats(f *testing.F) {
	for _, name := range []string{"tree.conf", "mixed.yaml", "nodes.json"} {
		content, err := os.ReadFile("../testdata/" + name)
		require.NoError(f, err)
		f.Add(string(content))
	}
	f.Add("SwitchName=\"a b\" Switches=null,007\nSwitchName=null Nodes=*x,[1-2],~\nSwitchName=007 Nodes=yes\nSwitchName={}")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(strings.ToLower(text), "include") {
			return
		}
		file, err := topology.Read("f", strings.NewReader(text), nil)
		if err != nil {
			return
		}
		for _, first := range file.Topologies {
			if !first.Kind.Usable() || first.Size() > 1000 {
				continue
			}
			yaml, err := YAML(first)
			require.NoError(t, err)
			require.Equal(t, asJSON(t, first), asJSON(t, parse(t, yaml).Default()))
			conf, err := Conf(first)
			if first.Kind != topology.Flat {
				require.NoError(t, err)
				require.Equal(t, asJSON(t, first), asJSON(t, parse(t, conf).Default()))
			}
		}
	})
}

func TestAUnitWithManyParentsIsDrawnOnce(t *testing.T) {
	text := "SwitchName=a0 Nodes=n\nSwitchName=b0\n"
	for level := range 30 {
		for _, side := range "ab" {
			text += fmt.Sprintf("SwitchName=%c%d Switches=a%d,b%[3]d\n", side, level+1, level)
		}
	}
	assert.Equal(t, 1+62+30, strings.Count(Report{Topology: parse(t, text).Default()}.Text(), "\n"))
}

func TestLongLabelsAreCut(t *testing.T) {
	label := wrap(strings.Repeat("node,", 1000))
	assert.Equal(t, strings.Repeat(strings.Repeat("node,", 7)+`\n`, 6)+"...", label)
}
