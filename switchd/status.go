package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/braid-collectives/braid/internal/text/printable"
	"github.com/braid-collectives/braid/switchd/internal/preflight"
	"github.com/braid-collectives/braid/switchd/internal/web"
	"github.com/braid-collectives/braid/switchd/server"
)

type statusCommand struct {
	HTTP string `name:"http" required:"" placeholder:"ADDR:PORT" help:"Where the switch serves HTTP."`
	JSON bool   `name:"json" help:"Print JSON, with every rank and the whole fabric."`
}

// Run prints how a running switch stands.
func (c *statusCommand) Run(ctx context.Context, out io.Writer) error {
	status, err := web.Fetch(ctx, c.HTTP)
	if err != nil {
		return err
	}
	if c.JSON {
		return printIndented(out, status)
	}
	t := newTable(out)
	describeSwitch(t, status)
	describeLinks(t, status)
	describeJobs(t, status.Jobs)
	describeJoining(t, status.Joining)
	describeEnded(t, status.Ended)
	return t.Flush()
}

func printIndented(out io.Writer, value any) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

func describeSwitch(t table, s *server.Status) {
	state, n := "serving", s.Counters
	if s.Draining {
		state = "draining"
	}
	var dropped []string
	for _, cause := range slices.Sorted(maps.Keys(n.Dropped)) {
		if n.Dropped[cause] > 0 {
			dropped = append(dropped, fmt.Sprint(n.Dropped[cause], " ", cause))
		}
	}
	t.row("switch", fmt.Sprintf("%s: %s, up %v, %d ranks attached, one of %d in the fabric, version %s",
		s.Name, state, seconds(s.Uptime), s.Ranks, len(s.Fabric), s.Version))
	t.row("blocks", fmt.Sprintf("%d in, %d out, merge ratio now %s, %d declined", n.Partials, n.Forwarded, mergeRatio(s.MergeRatio), n.Declined))
	t.row("slots", fmt.Sprintf("%s of %s, peak %s", mebibytes(s.Slots.Bytes), mebibytes(s.Slots.Limit), mebibytes(s.Slots.Peak)))
	t.row("packets", fmt.Sprintf("%d sent, %d resent, %d diverted; dropped: %s", n.Sent, n.Resent, n.Diverted, cmp.Or(strings.Join(dropped, ", "), "none")))
	var blocks []string
	for _, shard := range s.Shards {
		blocks = append(blocks, fmt.Sprint(shard.Partials))
	}
	t.row("shards", fmt.Sprintf("%s blocks in; %d batches copied by the kernel", cmp.Or(strings.Join(blocks, " + "), "0"), n.Cloned))
}

func describeLinks(t table, s *server.Status) {
	if len(s.Links)+len(s.Unlinked)+len(s.Down) == 0 {
		return
	}
	t.row()
	t.row("LINK", "ADDRESS", "SENT", "RECEIVED", "RESENT", "ROUND TRIP", "QUEUE")
	for _, l := range s.Links {
		t.row(l.Name, l.Address, mebibytes(l.Sent), mebibytes(l.Received), l.Resent, roundTrip(l.Base), l.Queue.Round(time.Microsecond))
	}
	for _, d := range s.Down {
		t.row(d.Name, d.Address, fmt.Sprintf("down for %v: %s", seconds(d.Ago), d.Why))
	}
	for _, address := range s.Unlinked {
		if !slices.ContainsFunc(s.Down, func(d server.DownLink) bool { return d.Address == address }) {
			t.row("(no link)", address)
		}
	}
}

func describeJobs(t table, jobs []server.JobStatus) {
	t.row()
	if len(jobs) == 0 {
		t.row("no jobs")
		return
	}
	t.row("JOB", "TENANT", "TAG", "RANKS", "HERE", "MERGE", "RATE", "SAVING", "LEVEL", "WHY THAT LEVEL")
	for _, j := range jobs {
		t.row(cmp.Or(j.Job, "(in transit)"), cmp.Or(j.Tenant, "-"), j.Tag, j.Size, j.Attached, mergeRatio(j.MergeRatio),
			preflight.FormatRate(8*j.Worth.Rate), saving(j.Worth), j.Level, cmp.Or(j.Reason, "-"))
	}
	for _, j := range jobs {
		for _, v := range j.Verdicts {
			t.row()
			t.row(fmt.Sprintf("%s: %v", cmp.Or(j.Job, j.Tag), v))
		}
	}
}

func mergeRatio(ratio float64) string {
	if ratio == 0 {
		return "-"
	}
	return fmt.Sprintf("%.2f", ratio)
}

func roundTrip(d time.Duration) string {
	if d == 0 {
		return "-"
	}
	return d.Round(time.Microsecond).String()
}

func mebibytes[N int64 | uint64](bytes N) string {
	return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20))
}

// A table prints others' text in columns, without anything that a terminal would act on.
type table struct{ *tabwriter.Writer }

func newTable(out io.Writer) table { return table{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)} }

func (t table) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = printable.Text(fmt.Sprint(cell), math.MaxInt)
	}
	_, _ = fmt.Fprintln(t, strings.Join(texts, "\t")) // Flush reports a failure
}
