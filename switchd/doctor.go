package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/braid-collectives/braid/faulttol"
	"github.com/braid-collectives/braid/internal/recorder"
	"github.com/braid-collectives/braid/internal/text/printable"
	"github.com/braid-collectives/braid/switchd/internal/web"
	"github.com/braid-collectives/braid/switchd/server"
	"github.com/braid-collectives/braid/wire"
)

// An exitStatus ends the program without a further word.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

// Beside 0, and 1 for an error of the doctor's own.
const (
	exitSlow    exitStatus = 2
	exitStopped exitStatus = 3
)

// stuckInJoin is longer than ranks take to start.
const stuckInJoin = time.Minute

type doctorCommand struct {
	Files []string `arg:"" optional:"" name:"file" help:"Flight recorder files, or directories of them."`
	HTTP  string   `name:"http" placeholder:"ADDR:PORT" help:"Ask the switch that serves HTTP here."`
	Job   string   `placeholder:"NAME" help:"Only this job."`
	Node  string   `placeholder:"NAME" help:"Only verdicts and failures that blame this node or switch."`
	JSON  bool     `name:"json" help:"Print JSON of the jobs that run, with the matrix of delay and loss."`
}

func (doctorCommand) Help() string {
	return "The exit status is 3 if a job is stuck, 2 if one is slowed by a culprit, 1 on an error, and otherwise 0. Jobs that have ended do not count."
}

// A chart is all that the doctor has to go by. Recorder files give only diagnoses.
type chart struct {
	jobs    []faulttol.Diagnosis
	joining []server.JoiningJob
	ended   []server.EndedJob
}

func (c doctorCommand) Run(ctx context.Context, out io.Writer) error {
	all, err := c.examine(ctx)
	if err != nil {
		return err
	}
	if c.Job != "" && !all.keepJob(c.Job) {
		return fmt.Errorf("there is no job %q", c.Job)
	}
	if c.Node != "" {
		all.keepNode(c.Node)
	}
	if err := c.print(out, all); err != nil || all.status() == 0 {
		return err
	}
	return all.status()
}

// keepJob reports whether anything is left.
func (c *chart) keepJob(name string) bool {
	c.jobs = slices.DeleteFunc(c.jobs, func(d faulttol.Diagnosis) bool { return d.Job != name })
	c.joining = slices.DeleteFunc(c.joining, func(j server.JoiningJob) bool { return j.Job != name })
	c.ended = slices.DeleteFunc(c.ended, func(j server.EndedJob) bool { return j.Job != name })
	return len(c.jobs)+len(c.joining)+len(c.ended) > 0
}

func (c *chart) keepNode(name string) {
	for i := range c.jobs {
		d := &c.jobs[i]
		d.Verdicts = slices.DeleteFunc(d.Verdicts, func(v faulttol.Verdict) bool { return !slices.Contains(v.Nodes, name) })
	}
	c.joining = nil // a rank that has not come has no node yet
	c.ended = slices.DeleteFunc(c.ended, func(j server.EndedJob) bool { return !slices.Contains(j.Nodes, name) })
}

// status is of the present alone.
func (c *chart) status() (status exitStatus) {
	if slices.ContainsFunc(c.joining, func(j server.JoiningJob) bool { return j.Waited >= stuckInJoin }) {
		return exitStopped
	}
	for _, d := range c.jobs {
		for _, v := range d.Verdicts {
			if v.Kind.Stops() {
				return exitStopped
			} else if v.Kind.Slows() {
				status = exitSlow
			}
		}
	}
	return status
}

func (c doctorCommand) examine(ctx context.Context) (*chart, error) {
	switch {
	case (c.HTTP == "") == (len(c.Files) == 0):
		return nil, errors.New("give either --http ADDR:PORT, or flight recorder files")
	case c.HTTP != "":
		return askSwitch(ctx, c.HTTP)
	}
	var files []*recorder.File
	for _, name := range c.Files {
		paths, err := recordsIn(name)
		if err != nil {
			return nil, err
		}
		for _, path := range paths {
			f, err := readRecord(path)
			if err != nil {
				return nil, err
			}
			files = append(files, f)
		}
	}
	return &chart{jobs: recorder.Diagnose(files)}, nil
}

func recordsIn(name string) (paths []string, err error) {
	if info, err := os.Stat(name); err != nil || !info.IsDir() {
		return []string{name}, err
	}
	entries, err := os.ReadDir(name)
	for _, e := range entries {
		if ok, _ := filepath.Match(recorder.Pattern, e.Name()); ok {
			paths = append(paths, filepath.Join(name, e.Name()))
		}
	}
	if err == nil && len(paths) == 0 {
		err = fmt.Errorf("%s has no file %s: ranks save them where BRAID_RECORDER says", name, recorder.Pattern)
	}
	return paths, err
}

func readRecord(path string) (*recorder.File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	f, err := recorder.Read(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

func askSwitch(ctx context.Context, addr string) (*chart, error) {
	status, err := web.Fetch(ctx, addr)
	if err != nil {
		return nil, err
	}
	all := &chart{jobs: []faulttol.Diagnosis{}, joining: status.Joining, ended: status.Ended}
	for _, j := range status.Jobs {
		if !j.Broken || len(j.Verdicts) > 0 { // or else its end says all
			recorder.Clean(j.Verdicts)
			all.jobs = append(all.jobs, j.Diagnosis)
		}
	}
	return all, nil
}

func (c doctorCommand) print(out io.Writer, all *chart) error {
	if c.JSON {
		return printIndented(out, all.jobs)
	}
	t := newTable(out)
	for _, d := range all.jobs {
		heading := fmt.Sprintf("job %s, %d ranks:", printable.Text(jobName(d.Tenant, d.Job), 2*wire.MaxJob), d.Size)
		if len(d.Verdicts) == 0 {
			heading += " no verdict"
		}
		t.row(heading)
		for _, v := range d.Verdicts {
			t.row(fmt.Sprintf("  %s: %s", v.Kind, v.Culprit))
			t.row("    " + v.Evidence)
		}
	}
	tellJoining(t, all.joining)
	if len(all.jobs)+len(all.joining) == 0 {
		t.row("no jobs")
	}
	if len(all.ended) > 0 {
		t.row()
	}
	tellEnded(t, all.ended, c.Job != "")
	return t.Flush()
}
