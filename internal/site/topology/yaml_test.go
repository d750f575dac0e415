package topology

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

const mixedSketch = "anywhere flat:; ethernet tree: top>leaf[0-1] leaf0=gpu[01-04] leaf1=gpu[05-07],login; " +
	"racks block[2 4]: rack0=nv[1-2] rack1=nv[3-4]; loops ring: loop0=tpu[3,1-2]"

var yamls = map[string]string{
	"---\n- {topology: a, tree: {}, block: , flat: YES}\n---\n":                        "a flat:",
	"- {topology: a, flat: {}}\n- {topology: b, flat: {any: 1}}":                       "a flat:; b flat:",
	"- {topology: a, flat: false, ring: {rings: [{ring: 007, nodes: [010, 1e3]}]}}":    "a ring: 007=010,1e3",
	`[{"topology": "a", "block": {"block_sizes": "2,4", "blocks": [{"block": "b"}]}}]`: "a block[2 4]: b=",
	"- {topology: a, tree: {switches: [{switch: ' s', children: {}, nodes: []}]}}":     "a tree: s=",
	"- {topology: a, torus3d: {toruses: [{name: t}]}}":                                 "a torus3d:",
	"- {topology: a, tree: &t {switches: [{switch: s}]}}\n- {topology: b, tree: *t}":   "a tree: s=; b tree: s=",
}

func TestYAML(t *testing.T) {
	assert.Equal(t, mixedSketch, sketch(parse(t, fixture(t, "mixed.yaml"))))
	for text, want := range yamls {
		assert.Equal(t, want, sketch(parse(t, text)), text)
	}
}

func TestYAMLSaysWhereAndWhy(t *testing.T) {
	const tree = "- topology: a\n  tree:\n    switches:\n"
	bomb := "- &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := range 30 {
		bomb += fmt.Sprintf("- &a%d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 9))
	}
	refused(t, map[string]string{
		"---\n":                             "f: no topology is defined",
		"[]":                                "f: no topology is defined",
		"topology: a\nflat: true":           "f:1: want a list of entries",
		"- topology:a":                      "f:1: want \"key: value\" here",
		"- flat: true":                      "f:1: this entry has no name",
		"- topology: [a]":                   "f:1: want a single value",
		"- {topology: a, flat: [true]}":     "f:1: want a single value",
		"- topology: a":                     "f:1: topology \"a\" must have one of",
		"- topology: a\n  tree: x":          `but has ["tree"]`,
		bomb:                                "with its aliases written out the file is longer than 16 MiB",
		"- &a [*a]":                         `f:1: alias "a" is inside what it stands for`,
		strings.Repeat("- a\n", maxMarks+1): "more than 524288 keys, items and commas",
		"- *a":                              "not valid YAML: unknown anchor",
		strings.Repeat("[", 1e5):            "not valid YAML",

		"- {topology: a, flat: true, default: true}":               `but has ["default" "flat"]`,
		"- {topology: a, flat: true, cluster_default: maybe}":      `"maybe" is neither true nor false`,
		"- {topology: a, flat: true}\n- {topology: a, flat: true}": `f:2: topology "a" is already defined, at f:1`,
		"- {topology: a, flat: true}\n---\n- {topology: b}":        "f:2: a second document",
		"- topology: a\n  block:\n    block_sizes: [2, 3]":         "f:3: block size 3 is not",
		tree:                                    "f:1: no switch is defined",
		tree + "      switch: s":                "f:4: want a list here",
		tree + "    - switch: s\n      node: x": `f:5: unknown key "node", where switch, children, nodes may stand`,
		tree + "    - switch: s\n      switch: t":                     `f:5: "switch" is given twice`,
		tree + "    - {" + strings.Repeat("a: b, ", maxPairs+1) + "}": "f:4: more than 256 keys",
		tree + "    - switch: s\n      SWITCH: t":                     `f:5: "SWITCH" is given twice`,
		tree + "    - switch: s\n      <<: {nodes: x}":                `f:5: unknown key "<<"`,
		tree + "    - switch: s\n      nodes: {a: b}":                 "f:5: want a single value",
		tree + "    - switch: s\n      nodes: [a, [b]]":               "f:5: want a single value",
		tree + "    - s":                                           `f:4: want "key: value" here`,
		tree + "    -\n    - switch: s":                            `f:4: want "key: value" here`,
		tree + "    - nodes: x":                                    "f:4: switch \"\": the name is empty",
		tree + "    - switch: s\n      children: t":                `f:4: switch "s" lists unknown child "t"`,
		tree + "    - switch: s\n      nodes: n[0-65535][0-65535]": "f:5: hostlist",
		tree + "    - switch: s\n      nodes: x\n     children: y": "not valid YAML",
		tree + "    - switch: s\n\t\t\t\t\t\t\tnodes: x":           "f:5: YAML forbids indenting with tabs",
	})
}

func TestTabsInYAMLAreRefused(t *testing.T) {
	for _, spaces := range []string{"  ", "    ", "        "} {
		_, err := read(strings.ReplaceAll(fixture(t, "mixed.yaml"), spaces, "\t"))
		assert.Regexp(t, `^f:\d+: YAML forbids indenting with tabs: use spaces$`, err)
	}
}

func TestAnAliasMayStandForALargeTree(t *testing.T) {
	text := "- topology: a\n  tree: &big\n    switches:\n"
	for i := range 2000 {
		text += fmt.Sprintf("    - {switch: s%d, nodes: n%[1]d}\n", i)
	}
	assert.Equal(t, 2000, parse(t, text+"- {topology: b, tree: *big}").Topologies[1].Size())
}
