package topology

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/braid-collectives/braid/internal/text/hostlist"
	"github.com/braid-collectives/braid/internal/text/spelling"
)

const (
	zoneLabel  = "topology.kubernetes.io/zone"
	layerLabel = "topology.k8s.aws/network-node-layer-" // and a number, 1 for the top
	blockLabel = "topology.k8s.aws/ultraserver-id"
	maxLayers  = 8
)

type kubeNode struct {
	Kind     string `json:"kind"`
	Metadata struct {
		Name   string            `json:"name"`
		Labels map[string]string `json:"labels"`
	} `json:"metadata"`
}

// readLabels reads the output of `kubectl get nodes -o json`, as a topology named tree and one named block.
func (f *File) readLabels(text string, labels []string) error {
	nodes, err := f.kubeNodes(text)
	if err != nil {
		return err
	}
	at := position{file: f.Path}
	if err := checkLabels(nodes, labels); err != nil {
		return at.errorf("%w", err)
	}
	if labels == nil {
		labels = []string{zoneLabel}
		for layer := range maxLayers {
			labels = append(labels, layerLabel+strconv.Itoa(layer+1))
		}
	}
	tree, unplaced := group(at, nodes, labels)
	blocks, _ := group(at, nodes, []string{blockLabel})
	if tree == nil && blocks == nil {
		return at.errorf("none of the %d nodes has a label that places it, such as %s", len(nodes), strings.Join(labels[:min(2, len(labels))], " or "))
	}
	if tree != nil {
		if unplaced != nil {
			f.warnf(at, "no label places %.200s", hostlist.Fold(unplaced))
		}
		err = f.add(&Topology{Name: "tree", Kind: Tree, Default: true}, at, tree)
	}
	if blocks != nil && err == nil {
		err = f.add(&Topology{Name: "block", Kind: Block, Default: tree == nil}, at, blocks)
	}
	return err
}

// checkLabels refuses a label that would leave its level out of the tree.
func checkLabels(nodes []kubeNode, labels []string) error {
	if len(labels) == 0 {
		return nil
	}
	valued := map[string]bool{}
	for _, n := range nodes {
		for label, value := range n.Metadata.Labels {
			valued[label] = valued[label] || strings.TrimSpace(value) != ""
		}
	}
	for i, label := range labels {
		hasValue, known := valued[label]
		switch {
		case slices.Contains(labels[:i], label):
			return fmt.Errorf("the label %.120q is given twice", label)
		case !known:
			return fmt.Errorf("no node has the label %.120q%s", label, spelling.Hint(nearestLabel(label, slices.Sorted(maps.Keys(valued)))))
		case !hasValue:
			return fmt.Errorf("the label %.120q is empty on every node that has it, so it names no unit", label)
		}
	}
	return nil
}

// nearestLabel also knows a label without its prefix, and one with a value as in a selector.
func nearestLabel(typed string, known []string) string {
	typed, _, _ = strings.Cut(typed, "=")
	if i := slices.IndexFunc(known, func(label string) bool { return strings.HasSuffix(label, "/"+typed) }); i >= 0 {
		return known[i]
	}
	return spelling.Nearest(typed, known)
}

func (f *File) kubeNodes(text string) ([]kubeNode, error) {
	var list struct {
		kubeNode
		Items []kubeNode `json:"items"`
	}
	at := position{file: f.Path}
	if err := json.Unmarshal([]byte(text), &list); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			at.line = lineAt(text, int(max(syntax.Offset-1, 0)))
		} else if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			at.line = lineAt(text, int(wrong.Offset))
			err = fmt.Errorf("%.80q is a JSON %s", wrong.Field, wrong.Value)
		}
		return nil, at.errorf("not the output of `kubectl get nodes -o json`: %w", err)
	}
	if list.Kind == "Node" {
		list.Items = []kubeNode{list.kubeNode}
	}
	if len(list.Items) == 0 {
		return nil, at.errorf("no nodes: want the output of `kubectl get nodes -o json`")
	}
	if len(list.Items) > hostlist.MaxNames {
		return nil, at.errorf("%w", hostlist.ErrTooMany)
	}
	for i, n := range list.Items {
		if n.Kind != "" && n.Kind != "Node" {
			return nil, at.errorf("item %d is a %.40q, not a Node", i+1, n.Kind)
		}
		if err := hostlist.Check(n.Metadata.Name); err != nil {
			return nil, at.errorf("item %d, %.80q: %w", i+1, n.Metadata.Name, err)
		}
	}
	return list.Items, nil
}

// group makes a unit of each path of label values. It is named for the last, unless another has that name.
func group(at position, nodes []kubeNode, labels []string) (specs []Spec, unplaced []string) {
	type step struct {
		parent int
		value  string
	}
	known, names := map[step]int{}, Namer{}
	descend := func(parent int, value, name string) int {
		i, ok := known[step{parent, value}]
		if !ok {
			i = len(specs)
			specs = append(specs, Spec{Name: names.Unique(name), at: at})
			known[step{parent, value}] = i
			if parent >= 0 {
				specs[parent].Children = append(specs[parent].Children, specs[i].Name)
			}
		}
		return i
	}
	slices.SortFunc(nodes, func(a, b kubeNode) int { return hostlist.Compare(a.Metadata.Name, b.Metadata.Name) })
	for _, n := range nodes {
		unit := -1
		for _, label := range labels {
			if value := strings.TrimSpace(n.Metadata.Labels[label]); value != "" {
				unit = descend(unit, value, value)
			}
		}
		if unit < 0 {
			unplaced = append(unplaced, n.Metadata.Name)
		} else {
			specs[unit].Nodes = append(specs[unit].Nodes, n.Metadata.Name)
		}
	}
	for i, s := range specs {
		if s.Children != nil && s.Nodes != nil { // the nodes lack the lower labels, and only a leaf may have nodes
			rest := descend(i, "", s.Name+"-rest")
			specs[rest].Nodes, specs[i].Nodes = s.Nodes, nil
		}
	}
	return specs, unplaced
}

// A Namer gives out names, each once.
type Namer map[string]int

// Unique returns the name itself the first time, and then with _2, _3 and so on.
func (n Namer) Unique(name string) string {
	unique := name
	for n[unique] > 0 {
		n[name]++
		unique = name + "_" + strconv.Itoa(n[name])
	}
	n[unique]++
	return unique
}
