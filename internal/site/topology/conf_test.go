package topology

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const treeSketch = "tree: leaf0=gpu[01-04] leaf1=gpu[05-07],login leaf2=gpu[08,10-11] spine0>leaf[0-2] spine1>leaf[0-2]"

var confs = map[string]string{
	"SwitchName=t Switches=m,b\nSwitchName=b Nodes=y\nSwitchName=m Switches=a.1\nSwitchName=a.1 Nodes=x": "tree: t>m,b b=y m>a.1 a.1=x",

	"SwitchName=a\nSwitchName=A Nodes=\nSwitchName=b Nodes= LinkSpeed=1": "tree: a= A= b=",
	`SwitchName = "rack 1" Nodes = "x y, z" LinkSpeed=1`:                 "tree: rack 1=x,y,z",
	"SwitchName=a Nodes=x , y ,z, LinkSpeed = 1":                         "tree: a=x,y,z",
	"SwitchName=a Nodes=x,\\ # more\n   y\\\nz # not joined \\\n":        "tree: a=x,yz",
	"SwitchName=a Nodes=x\\":                                             "tree: a=x",
	"SwitchName=a Nodes=x SwitchName=b Nodes=y":                          "tree: a=x b=y",
	"SwitchName=a Nodes=x Nodes=y":                                       "tree: a=y",
	"BlockSizes=3, 12,6\nBlockName=a Nodes=n[1-2]\nBlockName=b":          "block[3 6 12]: a=n[1-2] b=",
	"RingName=a Nodes=n[3,1-2]":                                          "ring: a=n[3,1-2]",

	"SwitchName=a Level=0 LinkSpeed=1 Nodes=n[1-2]\nSwitchName=t Level=1 LinkSpeed=1 Nodes=n[1-2] Switches=a": "tree: a=n[1-2] t>a",
	"BlockName=a BlockIndex=0 Nodes=n1 BlockSize=1\nAggregatedBlock=a,b BlockIndex=2 Nodes=n1 BlockSize=2":    "block[1 2]: a=n1",
}

func TestConf(t *testing.T) {
	assert.Equal(t, treeSketch, sketch(parse(t, fixture(t, "tree.conf"))))
	for text, want := range confs {
		assert.Equal(t, want, sketch(parse(t, text)), text)
	}
}

func TestConfSaysWhereAndWhy(t *testing.T) {
	refused(t, map[string]string{
		"":                                         "f: no switch, block or ring is defined",
		"# nothing\n":                              "f: no switch, block or ring is defined",
		"BlockSizes=2":                             "f:1: no block is defined",
		"\n\nSwitchName=a Switches=b":              `f:3: switch "a" lists unknown child "b"`,
		"SwitchName=a\r\nSwitchName=a":             `f:2: switch "a" is already defined, at f:1`,
		"SwitchName=a Switches=a":                  "f:1: switches form a cycle: a > a",
		"SwitchName=a Nodes=x Switches=a":          "both nodes and child switches",
		"SwitchName=a Node=x":                      `f:1: unknown key "Node" after SwitchName`,
		"BlockName=a Switches=x":                   `unknown key "Switches"`,
		"Nodes=x SwitchName=a":                     `not with "Nodes"`,
		"SwitchName= Nodes=x":                      "the name is empty",
		"SwitchName=a[1-2] Nodes=x":                "cannot have '['",
		"SwitchName=a Nodes=x y":                   `f:1: "y" is not key=value`,
		"SwitchName=a Nodes=x,\ny":                 `f:2: "y" is not key=value`,
		"SwitchName=a Nodes=x,LinkSpeed=1":         "cannot have '='",
		"SwitchName=a Nodes=x[1-2 LinkSpeed=1":     "not closed",
		"SwitchName=a Nodes=\"x":                   "Nodes: a quote is not closed",
		"SwitchName=a Nodes=\u201cx\u201d":         `cannot have '\u201c'`,
		"SwitchName=a Nodes=caf\xe9":               `cannot have '\ufffd'`,
		"SwitchName=a\nBlockName=b":                "f:2: BlockName belongs in a block topology, but f:1 began a tree",
		"BlockName=a\nBlockSizes=2,6":              "f:2: block size 6 is not the first, 2, times a power of two",
		"BlockName=a\nBlockSizes=4,2":              "block size 2 is not the first, 4,",
		"BlockName=a\nBlockSizes=0":                `block size "0" is not a number`,
		"BlockSizes=2\nBlockSizes=2":               "f:2: BlockSizes is already given, at f:1",
		"SwitchName=a\n\x7fELF\x02":                "f:2: this is not text",
		strings.Repeat("RingName=a\n", maxUnits+1): "f:131073: more than 131072 switches, blocks or rings",
		strings.Repeat("RingName=a ", maxPairs+1):  "more than 256 keys in a line",
		"Include":                                  "f:1: Include names no file",
		"SwitchName=a Nodes=n[0-65535][0-65535]":   "f:1: hostlist \"n[0-65535][0-65535]\": more than 1048576 names",
		"SwitchName=a \\\nNodes=x\nSwitchName=b c": `f:3: "c" is not`,
		strings.Repeat("#", maxBytes+1):            "longer than 16 MiB",

		"SwitchName=t Switches=a\nSwitchName=a Switches=b\nSwitchName=b Switches=a": "f:2: switches form a cycle: a > b > a",
		strings.Repeat("SwitchName=a Nodes=[0-999][0-599]\n", 2):                    "f:2: the file lists more than 1048576 names",
	})
}

func TestInclude(t *testing.T) {
	dir := write(t, "topology.conf", "SwitchName=t Switches=a,b\ninclude\t\"pods/one pod\" # the first",
		"pods/one pod", "\ufeffSwitchName=a Nodes=x\r\nINCLUDE b.conf", "pods/b.conf", "SwitchName=b Nodes=y")
	f, err := Load(dir)
	require.NoError(t, err)
	assert.Equal(t, "tree: t>a,b a=x b=y", sketch(f))
	assert.Len(t, f.Sources, 3)
}

func TestIncludesAreBounded(t *testing.T) {
	files := []string{
		"cycle", "Include other", "other", "\nInclude link", "missing", "Include nowhere", "piped", "Include pipe",
		"wrong", "Include inner", "inner", "\n\nSwitchName", "heavy", "Include half\nInclude half", "half", strings.Repeat("#", maxBytes/2),
	}
	for i := range 20 {
		files = append(files, fmt.Sprint("deep", i), fmt.Sprint("Include deep", i+1), fmt.Sprint("wide", i+1), strings.Repeat(fmt.Sprintln("Include", fmt.Sprint("wide", i)), 10))
	}
	dir := write(t, append(files, "wide0", "")...)
	require.NoError(t, os.Symlink("cycle", filepath.Join(dir, "link")))
	require.NoError(t, syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600))
	for name, want := range map[string]string{
		"cycle":   "other:2: includes form a cycle: cycle > other > link",
		"missing": "missing:1: Include: open nowhere: no such file",
		"piped":   "piped:1: Include: pipe is not an ordinary file",
		"wrong":   "inner:3: ",
		"heavy":   "longer than 16 MiB",
		"deep0":   "more than 16 deep",
		"wide12":  "more than 1024 includes",
	} {
		_, err := Load(filepath.Join(dir, name))
		require.Error(t, err, name)
		assert.Contains(t, strings.ReplaceAll(err.Error(), dir+"/", ""), want)
	}
}
