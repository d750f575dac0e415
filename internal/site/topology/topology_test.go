package topology

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/text/hostlist"
)

func fixture(t testing.TB, name string) string {
	content, err := os.ReadFile(filepath.Join("testdata", name))
	require.NoError(t, err)
	return string(content)
}

func read(text string) (*File, error) { return Read("f", strings.NewReader(text), nil) }

func parse(t testing.TB, text string) *File {
	t.Helper()
	f, err := read(text)
	require.NoError(t, err, "%.400s", text)
	return f
}

// write makes files from pairs of a name and a text, and returns their directory.
func write(t *testing.T, files ...string) string {
	dir := t.TempDir()
	for i := 0; i < len(files); i += 2 {
		path := filepath.Join(dir, files[i])
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, []byte(files[i+1]), 0o600))
	}
	return dir
}

// sketch is a file in one line, such as "tree: top>leaf[0-1] leaf0=n[1-2] leaf1=".
func sketch(f *File) string {
	var parts []string
	for _, t := range f.Topologies {
		part := strings.TrimSpace(t.Name+" "+string(t.Kind)) + strings.TrimSuffix(fmt.Sprint(t.BlockSizes), "[]") + ":"
		for _, u := range t.Units {
			if u.Level > 0 {
				part += " " + u.Name + ">" + hostlist.Fold(Names(u.Children))
			} else {
				part += " " + u.Name + "=" + hostlist.Fold(u.Nodes)
			}
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, "; ")
}

func refused(t *testing.T, cases map[string]string) {
	t.Helper()
	for text, want := range cases {
		_, err := read(text)
		assert.ErrorContains(t, err, want, "%.200s", text)
	}
}

// chain is a tree of one switch on each level, written from the top or from the bottom.
func chain(levels int, topFirst bool) string {
	text := "SwitchName=s0 Nodes=n\n"
	for level := 1; level < levels; level++ {
		line := fmt.Sprintf("SwitchName=s%d Switches=s%d\n", level, level-1)
		if topFirst {
			text = line + text
		} else {
			text += line
		}
	}
	return text
}

func TestLevelsHaveALimitInEitherOrder(t *testing.T) {
	for _, topFirst := range []bool{true, false} {
		assert.Equal(t, maxLevels-1, parse(t, chain(maxLevels, topFirst)).Default().Roots()[0].Level)
		refused(t, map[string]string{chain(maxLevels+1, topFirst): "more than 32 levels"})
	}
}

func TestANodeOnTwoLeavesIsAWarning(t *testing.T) {
	f := parse(t, "SwitchName=a Nodes=n[1-3,1]\nSwitchName=b Nodes=n[2-4]")
	assert.Equal(t, "tree: a=n[1-3] b=n[2-4]", sketch(f))
	assert.Equal(t, []string{`f:2: switch "b" has n[2-3], as an earlier one does; ranks there merge with the first's`}, f.Warnings)
	assert.Equal(t, []string{"a", "b"}, Names(f.Default().Leaves("n2")))
	assert.Equal(t, []string{"a"}, Names(f.Default().Leaves("n1")))
	assert.Equal(t, 4, f.Default().Size())
}

func TestLeafIDIsFNV1a(t *testing.T) {
	assert.Equal(t, uint64(0xaf63dc4c8601ec8c), LeafID("a"))
	assert.Zero(t, LeafID(""))
}

func TestADirectoryMeansItsYAMLFirst(t *testing.T) {
	dir := write(t, "topology.conf", "SwitchName=a")
	f, err := Load(dir)
	require.NoError(t, err)
	assert.Equal(t, "tree: a=", sketch(f))

	dir = write(t, "topology.conf", "SwitchName=a", "topology.yaml", "- {topology: t, flat: true}")
	f, err = Load(dir)
	require.NoError(t, err)
	assert.Equal(t, "t flat:", sketch(f))
	f, err = Load(filepath.Join(dir, "topology.conf"))
	require.NoError(t, err)
	assert.Contains(t, f.Warnings[0], "topology.yaml beside this file")
}

// large describes 100,000 nodes, with every name written out, in each format.
func large() map[string]string {
	var conf, yaml, json strings.Builder
	yaml.WriteString("- topology: t\n  tree:\n    switches:\n    - {switch: top, children: 'leaf[0-4999]'}\n")
	conf.WriteString("SwitchName=top Switches=leaf[0-4999]\n")
	for leaf := range 5000 {
		var nodes []string
		for slot := range 20 {
			nodes = append(nodes, fmt.Sprintf("rack%d-node%d-ib", leaf, slot))
			fmt.Fprintf(&json, `,{"metadata":{"name":%q,"labels":{"%s1":"top","%[2]s2":"leaf%d"}}}`, nodes[slot], layerLabel, leaf)
		}
		fmt.Fprintf(&conf, "SwitchName=leaf%d Nodes=%s\n", leaf, strings.Join(nodes, ","))
		fmt.Fprintf(&yaml, "    - switch: leaf%d\n      nodes: %s\n", leaf, strings.Join(nodes, ","))
	}
	return map[string]string{"conf": conf.String(), "yaml": yaml.String(), "labels": `{"items":[` + json.String()[1:] + "]}"}
}

func TestAHundredThousandNodes(t *testing.T) {
	for format, text := range large() {
		topology := parse(t, text).Default()
		assert.Equal(t, 100_000, topology.Size(), format)
		assert.Equal(t, []string{"leaf4999", "top"}, Names(Above(topology.Leaves("rack4999-node19-ib")...)), format)
	}
}

func BenchmarkAHundredThousandNodes(b *testing.B) {
	for format, text := range large() {
		b.Run(format, func(b *testing.B) {
			for b.Loop() {
				parse(b, text)
			}
		})
	}
}
