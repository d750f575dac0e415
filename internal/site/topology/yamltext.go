package topology

import (
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxMarks bounds the parser's work, which is some hundred bytes of memory for each value however short.
const maxMarks = 1 << 19

var (
	mark      = regexp.MustCompile(`[,[{]|[-:?](\s|$)`) // what could begin a value
	tabbed    = regexp.MustCompile(`(?m)^[ -]*\t`)
	yamlError = regexp.MustCompile(`^yaml: (?:unmarshal errors:\s+)?(?:line (\d+): )?(.*)`)
)

// parseYAML returns the only document, ready for decode, or nil if there is none.
func (f *File) parseYAML(text string) (root *yaml.Node, err error) {
	if len(mark.FindAllStringIndex(text, maxMarks+1)) > maxMarks {
		return nil, position{file: f.Path}.errorf("more than %d keys, items and commas, which is the limit in YAML: write lists as ranges, or use topology.conf", maxMarks)
	}
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil && tabbed.MatchString(text):
			return nil, position{f.Path, lineAt(text, tabbed.FindStringIndex(text)[0])}.errorf("YAML forbids indenting with tabs: use spaces")
		case err != nil:
			return nil, f.explainYAML(err)
		case len(document.Content) == 0 || absent(document.Content[0]):
			continue
		case root != nil:
			return nil, f.at(&document).errorf("a second document begins: all topologies go in one list")
		}
		root = document.Content[0]
		if _, err := f.prepare(root, map[*yaml.Node]int{}); err != nil {
			return nil, err
		}
	}
}

// prepare makes every value a trimmed string, so that 007 stays a name, and resolves aliases. It returns about
// how long the node would be with those written out.
func (f *File) prepare(n *yaml.Node, anchored map[*yaml.Node]int) (length int, err error) {
	if n.Alias != nil {
		if length = anchored[n.Alias]; length == 0 {
			return 0, f.at(n).errorf("alias %.40q is inside what it stands for", n.Value)
		}
		*n = *n.Alias
		return length, nil
	}
	if n.Kind == yaml.ScalarNode && !absent(n) {
		n.SetString(strings.TrimSpace(n.Value))
	}
	length = 1 + len(n.Value)
	for _, child := range n.Content {
		more, err := f.prepare(child, anchored)
		if err != nil {
			return 0, err
		}
		length += more
		if length > maxBytes {
			return 0, f.at(child).errorf("with its aliases written out the file is longer than %d MiB, which is the limit", maxBytes>>20)
		}
	}
	if n.Anchor != "" {
		anchored[n] = length
	}
	return length, nil
}

// decode fills a struct from a mapping, leaving out empty values. If any keys are given as known, there may be
// no others. They are checked here since their case makes no difference, and to the library it does.
func (f *File) decode(n *yaml.Node, into any, known ...string) error {
	if n.Kind != yaml.MappingNode {
		return f.at(n).errorf("want \"key: value\" here, with a blank after the colon")
	}
	if len(n.Content) > 2*maxPairs { // the library compares each key with every other
		return f.at(n).errorf("more than %d keys in a mapping, which is the limit", maxPairs)
	}
	plain := yaml.Node{Kind: yaml.MappingNode}
	var seen []string
	for pair := range slices.Chunk(n.Content, 2) {
		key := strings.ToLower(pair[0].Value)
		switch {
		case known != nil && !slices.Contains(known, key):
			return f.at(pair[0]).errorf("unknown key %.40q, where %s may stand", pair[0].Value, strings.Join(known, ", "))
		case slices.Contains(seen, key):
			return f.at(pair[0]).errorf("%.40q is given twice: is a \"- \" missing?", pair[0].Value)
		case !absent(pair[1]) || key == "flat" && pair[1].Kind == yaml.MappingNode: // `flat: {}` chooses that kind
			plain.Content = append(plain.Content, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: key}, pair[1])
		}
		seen = append(seen, key)
	}
	if err := plain.Decode(into); err != nil {
		return f.explainYAML(err)
	}
	return nil
}

// explainYAML gives the library's error a position, and takes Go's types out of it.
func (f *File) explainYAML(err error) error {
	m := yamlError.FindStringSubmatch(err.Error())
	if m == nil {
		return position{file: f.Path}.errorf("not valid YAML: %w", err)
	}
	line, _ := strconv.Atoi(m[1])
	at := position{f.Path, max(line, 1)}
	switch {
	case strings.HasSuffix(m[2], " into string"):
		return at.errorf("want a single value here")
	case strings.HasPrefix(m[2], "cannot unmarshal"):
		return at.errorf("want a list here, each item beginning with \"- \"")
	}
	return at.errorf("not valid YAML: %.200s", m[2])
}

func (f *File) at(n *yaml.Node) position { return position{f.Path, n.Line} }

func absent(n *yaml.Node) bool {
	return n == nil || n.Tag == "!!null" || (n.Kind == yaml.MappingNode || n.Kind == yaml.SequenceNode) && len(n.Content) == 0
}
