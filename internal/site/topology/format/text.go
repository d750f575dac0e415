package format

import (
	"cmp"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/braid-collectives/braid/internal/site/topology"
	"github.com/braid-collectives/braid/internal/site/topology/placement"
	"github.com/braid-collectives/braid/internal/text/hostlist"
)

// Text writes the report for people: the topology as a tree or, if there are any, the choice and the plan.
func (r Report) Text() string {
	var b strings.Builder
	b.WriteString(Summary(r.Topology) + "\n")
	if r.Choice != nil {
		nodes := hostlist.Fold(r.Choice.Nodes)
		fmt.Fprintf(&b, "\nBest %d: %s\n", len(r.Choice.Nodes), nodes)
		// A name has no quote in it, but may have other things that a shell would read.
		fmt.Fprintf(&b, "  as good:  sbatch %s\n  the same: sbatch %s --nodelist='%s'\n", strings.Join(r.Choice.Sbatch, " "), r.Choice.Sbatch[0], nodes)
	}
	if r.Plan != nil {
		r.groups(&b)
		r.links(&b)
	}
	if r.Choice == nil && r.Plan == nil {
		drawn := map[*topology.Unit]bool{}
		for _, root := range r.Topology.Roots() {
			r.branch(&b, root, "", "", drawn)
		}
	}
	return b.String()
}

// Summary is a topology in a line.
func Summary(t *topology.Topology) string {
	line := string(t.Kind)
	if !t.Kind.Usable() {
		line = fmt.Sprintf("%.40q, which Braid cannot use", t.Kind)
	}
	if t.Name != "" {
		line = fmt.Sprintf("%.80q: %s", t.Name, line)
	}
	if len(t.Units) > 0 {
		line += ", " + count(len(t.Units), t.Kind.Noun()) + ", " + count(t.Size(), "node")
	}
	if t.BlockSizes != nil {
		line += ", block sizes " + commas(t.BlockSizes)
	}
	return line
}

func count(n int, noun string) string {
	if n != 1 && noun == "switch" {
		noun += "es"
	} else if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// branch draws a unit and what is under it. A unit with several parents is drawn once, and after that only named.
func (r Report) branch(b *strings.Builder, u *topology.Unit, first, later string, drawn map[*topology.Unit]bool) {
	drawn[u] = true
	b.WriteString(first + u.Name)
	if u.Level == 0 {
		b.WriteString(": " + cmp.Or(hostlist.Fold(u.Nodes), "no nodes"))
	}
	if addresses, peers := r.switchd(u); addresses != nil {
		fmt.Fprintf(b, "  (switchd at %s; peers: %s)", strings.Join(addresses, ","), cmp.Or(hostlist.Fold(peers), "none"))
	}
	b.WriteByte('\n')
	var again []*topology.Unit
	for i, child := range u.Children {
		switch {
		case drawn[child]:
			again = append(again, child)
		case i == len(u.Children)-1 && again == nil:
			r.branch(b, child, later+"└─ ", later+"   ", drawn)
		default:
			r.branch(b, child, later+"├─ ", later+"│  ", drawn)
		}
	}
	if again != nil {
		b.WriteString(later + "└─ " + fold(again) + ", as above\n")
	}
}

func (r Report) groups(b *strings.Builder) {
	p := r.Plan
	if len(p.Groups)+len(p.Unplaced) < 2 || len(p.Groups) == 0 {
		b.WriteString("\nWith no switchd, each node sends its part of a stripe straight to the stripe's leader.\n")
	} else {
		b.WriteString("\nWith no switchd, each group merges a stripe at one of its nodes, in turn. That one sends a single partial\n" +
			"to the stripe's leader, and hands the result round.\n")
	}
	for _, g := range p.Groups {
		fmt.Fprintf(b, "  %s: %s", g.Leaf, hostlist.Fold(g.Nodes))
		if r.Map != nil {
			b.WriteString("  (nearest switchd: " + cmp.Or(hostlist.Fold(r.Map.Nearest(r.Topology, g.Nodes[0])), "none") + ")")
		}
		b.WriteByte('\n')
	}
	if len(p.Unplaced) > 0 && r.Topology.Kind != topology.Flat {
		fmt.Fprintf(b, "  not in the topology, so each on its own: %s\n", hostlist.Fold(p.Unplaced))
	}
}

func (r Report) links(b *strings.Builder) {
	b.WriteString("\nTensors that one allreduce sends each way over each link:\n")
	w := tabwriter.NewWriter(b, 0, 0, 2, ' ', 0)
	row := func(from, to string, l placement.Loads) {
		_, _ = fmt.Fprintf(w, "  %s\t%s\t%.2f\t%.2f\t%.2f\t%.2f\t%.2f\n", from, to, l.Merged, l.Ring, l.ListedRing, l.Direct, l.Switched)
	}
	_, _ = fmt.Fprintln(w, "  from\tto\tBraid\tring\tring as listed\tBraid, no topology\tBraid, switchd everywhere")
	for _, l := range r.Plan.Links {
		from := l.From
		if l.Host {
			from = "each node"
		}
		row(from, cmp.Or(hostlist.Fold(l.To), "the network"), l.Loads)
	}
	row("busiest", "", r.Plan.Busiest)
	_ = w.Flush()
}
