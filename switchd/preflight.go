package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/netip"
	"os"
	"time"

	"github.com/braid-collectives/braid/client/allreduce"
	"github.com/braid-collectives/braid/faulttol"
	"github.com/braid-collectives/braid/internal/site/setting"
	"github.com/braid-collectives/braid/internal/text/printable"
	"github.com/braid-collectives/braid/internal/text/quantity"
	"github.com/braid-collectives/braid/internal/text/ranklist"
	"github.com/braid-collectives/braid/internal/transport/udp"
	"github.com/braid-collectives/braid/switchd/internal/preflight"
	"github.com/braid-collectives/braid/wire"
)

type preflightCommand struct {
	MTU      uint16        `name:"mtu" placeholder:"BYTES" help:"The MTU that every path should have (default: that of the widest)."`
	Rate     string        `placeholder:"RATE" help:"The least that every path should carry, such as 10gbit."`
	Share    float64       `default:"0.5" help:"A path between hosts is slow below this share of the median; 0 for never."`
	Rounds   uint16        `placeholder:"N" help:"Try only so many partners for each rank (default: all)."`
	Trial    time.Duration `default:"100ms" help:"Transfers double until one takes this long."`
	Patience time.Duration `default:"5s" help:"How long a partner may be silent."`
	Timeout  time.Duration `default:"1m" help:"How long to wait for all ranks to start."`
	JSON     bool          `name:"json" help:"Print JSON, with every path."`
}

func (*preflightCommand) Help() string {
	return "Start it as the job would be started, once for each rank and with the same BRAID_ settings. Rank 0 prints the report. " +
		"The exit status is 3 if a rank is out of reach, 2 if a path is slow or narrow or a switch is not used, 1 on an error, and otherwise 0."
}

// Run is one rank of the preflight.
func (c *preflightCommand) Run(ctx context.Context, out io.Writer) error {
	want, err := c.expectations()
	if err != nil {
		return err
	}
	// A switch that is not in use gets a verdict here, and not an error.
	if err := os.Unsetenv("BRAID_REQUIRE_SWITCH"); err != nil {
		return err
	}
	// The ranks wait for each other while a pair fails, which may take several times Patience.
	g, err := allreduce.Join(ctx, allreduce.Config{Transport: "^shm", Timeout: max(c.Timeout, 4*c.Patience+64*c.Trial)})
	if err != nil {
		return c.failed(out, err)
	}
	defer func() { _ = g.Close() }()
	if g.Size() == 1 {
		return errors.New("a preflight needs two ranks or more: start it with srun, mpirun or torchrun, or set BRAID_RANK and BRAID_WORLD_SIZE")
	}
	self, err := describeSelf()
	if err != nil {
		return err
	}
	report, err := preflight.Measure(ctx, g, self, preflight.Options{Rounds: int(c.Rounds), Trial: c.Trial, Patience: c.Patience})
	if err != nil {
		return c.failed(out, err)
	}
	status := []exitStatus{0}
	if g.Rank() == 0 {
		report.Judge(want)
		status[0] = statusOf(report.Verdicts)
		if err := c.print(out, report); err != nil {
			return err
		}
	}
	if err := allreduce.Broadcast(ctx, g, status, 0); err != nil || status[0] == 0 {
		return err
	}
	return status[0]
}

func (c *preflightCommand) expectations() (preflight.Expectations, error) {
	want := preflight.Expectations{MTU: int(c.MTU), Share: c.Share}
	if !(c.Share >= 0 && c.Share < 1) {
		return want, errors.New("--share is at least 0, and under 1")
	}
	if min(c.Trial, c.Patience, c.Timeout) <= 0 {
		return want, errors.New("--trial, --patience and --timeout must be positive")
	}
	if c.Rate != "" {
		rate, err := quantity.ParseRate(c.Rate)
		if err != nil {
			return want, fmt.Errorf("--rate: %w", err)
		}
		want.Rate = float64(rate)
	}
	return want, nil
}

// describeSelf reads settings that Join has already checked.
func describeSelf() (preflight.Node, error) {
	asked, _ := quantity.ParseBytes(os.Getenv("BRAID_SOCKET_BUFFER"))
	socket, err := udp.Listen(netip.AddrPortFrom(udp.Localhost, 0), udp.Options{Buffer: int(asked), Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		return preflight.Node{}, err
	}
	defer socket.Close()
	host, _ := os.Hostname()
	given := len(setting.List(os.Getenv("BRAID_SWITCH")))
	if given == 0 && os.Getenv("BRAID_SWITCH_MAP") != "" {
		given = 1
	}
	name := printable.Text(cmp.Or(os.Getenv("BRAID_NODE"), os.Getenv("SLURMD_NODENAME"), host), wire.MaxName)
	return preflight.Node{Name: name, Host: fmt.Sprintf("%016x", udp.HostID()), Buffer: socket.Buffer(), Given: given}, nil
}

// failed turns the loss of ranks into a verdict. Every rank prints it, since rank 0 may be among them.
func (c *preflightCommand) failed(out io.Writer, err error) error {
	ranks := preflight.Blamed(err)
	if len(ranks) == 0 {
		return err
	}
	verdict := faulttol.Verdict{Kind: preflight.Unreachable, Culprit: ranklist.Format(ranks), Evidence: err.Error(), Ranks: ranks}
	return cmp.Or(c.print(out, &preflight.Report{Verdicts: []faulttol.Verdict{verdict}, Nodes: []preflight.Node{}}), error(exitStopped))
}

func statusOf(verdicts []faulttol.Verdict) (status exitStatus) {
	for _, v := range verdicts {
		if v.Kind == preflight.Unreachable {
			return exitStopped
		} else if v.Kind != faulttol.SmallBuffers {
			status = exitSlow
		}
	}
	return status
}

func (c *preflightCommand) print(out io.Writer, r *preflight.Report) error {
	if c.JSON {
		return printIndented(out, r)
	}
	t := newTable(out)
	if len(r.Nodes) > 0 {
		t.row("RANK", "NODE", "REACHES", "DATAGRAM", "ROUND TRIP", "SENDS", "AT LEAST", "BUFFER", "SWITCHES")
		for rank, n := range r.Nodes {
			s := n.Summary()
			t.row(rank, n.Name, fmt.Sprint(s.Reached, " of ", len(n.Paths)), s.Datagram, s.RoundTrip.Round(time.Microsecond),
				preflight.FormatRate(s.Rate), preflight.FormatRate(s.LeastRate), mebibytes(int64(n.Buffer)), fmt.Sprint(n.Switches, " of ", n.Given))
		}
		t.row()
		t.row(fmt.Sprintf("allreduce: %s, in datagrams of %d bytes", preflight.FormatRate(r.Rate), r.Datagram))
	}
	if g := r.Gain; g != nil {
		t.row(fmt.Sprintf("sums of %s: %s with the switch, %s without; %.0f%% of a ring's bytes saved",
			mebibytes(int64(g.Bytes)), preflight.FormatRate(g.With), preflight.FormatRate(g.Without), 100*g.Saving))
		t.row(g.Verdict)
	}
	for _, v := range r.Verdicts {
		t.row(v)
	}
	if len(r.Verdicts) == 0 {
		t.row("no verdict")
	}
	return t.Flush()
}
