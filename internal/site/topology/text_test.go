package topology

import (
	"encoding/binary"
	"regexp"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/site/textfile"
	"github.com/braid-collectives/braid/internal/text/hostlist"
)

func TestFilesAsPeopleSaveThem(t *testing.T) {
	replace := func(pairs ...string) func(string) string { return strings.NewReplacer(pairs...).Replace }
	wide := func(order binary.AppendByteOrder) func(string) string {
		return func(s string) string {
			var b []byte
			for _, unit := range utf16.Encode([]rune("\ufeff" + s)) {
				b = order.AppendUint16(b, unit)
			}
			return string(b)
		}
	}
	keys := regexp.MustCompile(`\w+(=|: |:\n)`)
	for name, save := range map[string]func(string) string{
		"CRLF":                replace("\n", "\r\n"),
		"CR":                  replace("\n", "\r"),
		"BOM":                 func(s string) string { return "\ufeff" + s },
		"UTF-16":              wide(binary.LittleEndian),
		"UTF-16 big-endian":   wide(binary.BigEndian),
		"Latin-1 in comments": replace("# ", "# caf\xe9 "),
		"no last newline":     strings.TrimSpace,
		"Ctrl-Z":              func(s string) string { return s + "\x1a" },
		"blank lines":         replace("\n", " \t\n\n"),
		"tabs":                replace(" Nodes", "\tNodes", " Switches", "\t\tSwitches", ": ", ":\t"),
		"no-break spaces":     replace(" ", "\u00a0"),
		"blanks round =":      replace("=", " = "),
		"blanks after commas": replace(",", ", "),
		"keys in capitals":    func(s string) string { return keys.ReplaceAllStringFunc(s, strings.ToUpper) },
		"keys in lower case":  func(s string) string { return keys.ReplaceAllStringFunc(s, strings.ToLower) },
	} {
		for file, want := range map[string]string{"tree.conf": treeSketch, "mixed.yaml": mixedSketch, "nodes.json": labelsSketch} {
			f, err := read(save(fixture(t, file)))
			require.NoError(t, err, "%s with %s", file, name)
			assert.Equal(t, want, sketch(f), "%s with %s", file, name)
		}
	}
}

// fuzz holds that a file is either refused by its name or gives sound topologies.
func fuzz(f *testing.F, file string, seeds map[string]string, parser func(*File, string) error) {
	f.Add(fixture(f, file))
	for seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		text, err := textfile.Read("f", strings.NewReader(content), maxBytes)
		if err != nil || strings.Contains(strings.ToLower(text), "include") {
			return // which would read whatever files there are
		}
		got := &File{Path: "f"}
		if err := parser(got, text); err != nil {
			require.Regexp(t, `^f(:\d+)?: `, err.Error())
			return
		}
		require.NotNil(t, got.Default())
		for _, topology := range got.Topologies {
			require.Len(t, Below(topology.Roots()...), len(topology.Units))
			for _, u := range topology.Units {
				require.Same(t, u, topology.Unit(u.Name))
				for _, child := range u.Children {
					require.True(t, child.Level < u.Level && u.Nodes == nil)
				}
				for _, node := range u.Nodes[:min(len(u.Nodes), 10)] {
					require.NoError(t, hostlist.Check(node))
					require.Contains(t, Names(topology.Leaves(node)), u.Name)
				}
			}
		}
	})
}

func FuzzConf(f *testing.F) { fuzz(f, "tree.conf", confs, (*File).readConf) }
func FuzzYAML(f *testing.F) { fuzz(f, "mixed.yaml", yamls, (*File).readYAML) }

func FuzzLabels(f *testing.F) {
	fuzz(f, "nodes.json", nil, func(f *File, text string) error { return f.readLabels(text, nil) })
}
