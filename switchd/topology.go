package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"strings"

	"github.com/braid-collectives/braid/internal/site/keyfile"
	"github.com/braid-collectives/braid/internal/site/topology"
	"github.com/braid-collectives/braid/internal/site/topology/format"
	"github.com/braid-collectives/braid/internal/site/topology/placement"
	"github.com/braid-collectives/braid/internal/text/hostlist"
	"github.com/braid-collectives/braid/internal/transport/udp"
	"github.com/braid-collectives/braid/switchd/internal/survey"
)

type topologyCommand struct {
	File  string   `arg:"" optional:"" help:"A topology.conf or topology.yaml, a directory with one, or the output of 'kubectl get nodes -o json'; - for standard input."`
	Label []string `placeholder:"KEY" help:"Build the tree from these node labels, the top level's first."`

	Fabric   []string `placeholder:"ADDR:PORT" help:"In place of a file, ask this running switchd and all that it leads to."`
	KeyFile  string   `xor:"trust" placeholder:"FILE" help:"The fabric's secret."`
	Insecure bool     `xor:"trust" help:"Ask switches beyond loopback with no key."`

	Topology  string `xor:"choice" placeholder:"NAME" help:"Which of the file's topologies (default: the one that has --nodes, or the file's default)."`
	Partition string `xor:"choice" placeholder:"NAME" help:"Take the topology of this Slurm partition."`
	SlurmConf string `env:"SLURM_CONF" placeholder:"FILE" help:"Where partitions are defined (default: slurm.conf beside the file)."`

	Nodes     string `placeholder:"HOSTLIST" help:"Show the plan for a job on these nodes, and the load on each link."`
	Best      *int   `placeholder:"N" help:"Choose the N closest of --nodes, or of all, and show how to ask Slurm for them."`
	SwitchMap string `placeholder:"FILE" help:"Check this map of switch names to addresses, and show each switchd's peers."`

	JSON bool `xor:"format" help:"Print JSON."`
	Dot  bool `xor:"format" help:"Print a Graphviz drawing."`
	Conf bool `xor:"format" help:"Print a topology.conf."`
	YAML bool `xor:"format" help:"Print a topology.yaml."`
}

func warn(args ...any) { fmt.Fprintln(os.Stderr, append([]any{"switchd: warning:"}, args...)...) }

// Run prints nothing unless all of it can be printed.
func (c *topologyCommand) Run(ctx context.Context, out io.Writer) error {
	if (c.Conf || c.YAML) && (c.Nodes != "" || c.Best != nil) {
		return errors.New("a plan has no place in Slurm's formats: leave out --nodes and --best, or use --json")
	}
	nodes, err := hostlist.Expand(c.Nodes)
	if err != nil {
		return fmt.Errorf("--nodes: %w", err)
	}
	file, err := c.read(ctx)
	if err != nil {
		return err
	}
	for _, warning := range file.Warnings {
		warn(warning)
	}
	chosen, err := c.choose(file, nodes)
	if err != nil {
		return err
	}
	report, err := c.report(chosen, nodes)
	if err != nil {
		return err
	}
	text, err := c.render(file, report)
	if err == nil {
		_, err = io.WriteString(out, text)
	}
	return err
}

func (c *topologyCommand) read(ctx context.Context) (*topology.File, error) {
	switch info, err := os.Stat(c.File); {
	case (c.File == "") == (c.Fabric == nil):
		return nil, errors.New("name a topology file, or else a switchd with --fabric")
	case c.Fabric != nil && c.Label != nil:
		return nil, errors.New("--label is for Kubernetes nodes, and a fabric has no labels")
	case c.Fabric != nil:
		return c.survey(ctx)
	case c.File == "-":
		return topology.Read("standard input", os.Stdin, c.Label)
	case err == nil && c.Label == nil && (info.Mode().IsRegular() || info.IsDir()):
		return topology.Load(c.File)
	}
	r, err := os.Open(c.File) // which may be a pipe, as from <(kubectl ...)
	if err != nil {
		return nil, err
	}
	defer func() { _ = r.Close() }()
	return topology.Read(c.File, r, c.Label)
}

func (c *topologyCommand) survey(ctx context.Context) (*topology.File, error) {
	key, err := keyfile.Choose(c.KeyFile, c.Insecure)
	if err != nil {
		return nil, err
	}
	var seeds []netip.AddrPort
	for _, text := range c.Fabric {
		e, err := udp.Resolve(ctx, text)
		if err != nil {
			return nil, fmt.Errorf("--fabric: %w", err)
		}
		seeds = append(seeds, e.Dialable().Addrs[0])
	}
	switches, err := survey.Crawl(ctx, seeds, key, c.KeyFile != "" || c.Insecure)
	if err != nil {
		return nil, err
	}
	return survey.Tree(switches)
}

func (c *topologyCommand) choose(file *topology.File, nodes []string) (t *topology.Topology, err error) {
	switch {
	case c.Topology != "":
		t, err = file.Named(c.Topology)
	case c.Partition != "":
		t, err = file.OfPartition(c.Partition, c.SlurmConf)
	}
	if err != nil {
		return nil, err
	}
	if t == nil {
		t = file.Holding(nodes)
	}
	return t, file.Check(t)
}

func (c *topologyCommand) report(t *topology.Topology, nodes []string) (r format.Report, err error) {
	r.Topology = t
	if c.SwitchMap != "" {
		if r.Map, err = topology.LoadSwitchMap(c.SwitchMap); err != nil {
			return r, err
		}
		if strays := r.Map.Strays(t); len(strays) > 0 && t.Kind != topology.Flat {
			warn(fmt.Sprintf("%s: the topology lacks %.200s", c.SwitchMap, hostlist.Fold(strays)))
		}
	}
	if c.Best != nil {
		for i := 0; c.Nodes == "" && i < len(t.Units); i++ {
			nodes = append(nodes, t.Units[i].Nodes...)
		}
		if r.Choice, err = placement.Best(t, nodes, *c.Best); err != nil || *c.Best == 1 {
			return r, err
		}
		nodes = r.Choice.Nodes
	}
	if c.Best != nil || c.Nodes != "" {
		r.Plan, err = placement.NewPlan(t, nodes)
	}
	return r, err
}

func (c *topologyCommand) render(file *topology.File, r format.Report) (string, error) {
	unchosen := cmp.Or(c.Topology, c.Partition) == ""
	switch {
	case c.JSON:
		return r.JSON()
	case c.Dot:
		return r.Graphviz(), nil
	case c.Conf:
		return format.Conf(r.Topology)
	case c.YAML && unchosen:
		return format.YAML(file.Topologies...)
	case c.YAML:
		return format.YAML(r.Topology)
	}
	var others strings.Builder
	for _, t := range file.Topologies {
		if t != r.Topology && unchosen {
			others.WriteString("  " + format.Summary(t) + "\n")
		}
	}
	if others.Len() == 0 {
		return r.Text(), nil
	}
	return r.Text() + "\n--topology chooses among the others:\n" + others.String(), nil
}
