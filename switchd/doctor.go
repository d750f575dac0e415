package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/braid-collectives/braid/faulttol"
	"github.com/braid-collectives/braid/internal/recorder"
	"github.com/braid-collectives/braid/internal/text/printable"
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

const (
	doctorPatience = 10 * time.Second
	maxDiagnoses   = 256 << 20 // bytes
)

type doctorCommand struct {
	Files []string `arg:"" optional:"" name:"file" help:"Flight recorder files, or directories of them."`
	HTTP  string   `name:"http" placeholder:"ADDR:PORT" help:"Ask the switch that serves HTTP here."`
	Job   string   `placeholder:"NAME" help:"Only this job."`
	Node  string   `placeholder:"NAME" help:"Only verdicts that blame this node or switch."`
	JSON  bool     `name:"json" help:"Print JSON, with the matrix of delay and loss."`
}

func (doctorCommand) Help() string {
	return "The exit status is 3 if a job is stuck, 2 if one is slowed by a culprit, 1 on an error, and otherwise 0."
}

func (c doctorCommand) Run(ctx context.Context, out io.Writer) error {
	jobs, err := c.examine(ctx)
	if err != nil {
		return err
	}
	if c.Job != "" {
		if jobs = slices.DeleteFunc(jobs, func(d faulttol.Diagnosis) bool { return d.Job != c.Job }); len(jobs) == 0 {
			return fmt.Errorf("there is no job %q", c.Job)
		}
	}
	var status exitStatus
	for i := range jobs {
		d := &jobs[i]
		d.Verdicts = slices.DeleteFunc(d.Verdicts, func(v faulttol.Verdict) bool { return c.Node != "" && !slices.Contains(v.Nodes, c.Node) })
		for _, v := range d.Verdicts {
			if v.Kind.Stops() {
				status = exitStopped
			} else if v.Kind.Slows() {
				status = max(status, exitSlow)
			}
		}
	}
	if err := c.print(out, jobs); err != nil || status == 0 {
		return err
	}
	return status
}

func (c doctorCommand) examine(ctx context.Context) ([]faulttol.Diagnosis, error) {
	switch {
	case (c.HTTP == "") == (len(c.Files) == 0):
		return nil, errors.New("give either --http ADDR:PORT, or flight recorder files")
	case c.HTTP != "":
		jobs, err := askDiagnoses(ctx, c.HTTP)
		if err != nil {
			return nil, fmt.Errorf("asking the switch at %s: %w", c.HTTP, err)
		}
		return jobs, nil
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
	return recorder.Diagnose(files), nil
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

func askDiagnoses(ctx context.Context, addr string) ([]faulttol.Diagnosis, error) {
	ctx, cancel := context.WithTimeout(ctx, doctorPatience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+addr+"/doctor.json", nil)
	if err != nil {
		return nil, err
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request) // with no proxy, and no redirects
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it answers with status %d", response.StatusCode)
	}
	jobs := []faulttol.Diagnosis{}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxDiagnoses)).Decode(&jobs); err != nil {
		return nil, fmt.Errorf("its answer is not a list of diagnoses: %w", err)
	}
	for _, d := range jobs {
		recorder.Clean(d.Verdicts)
	}
	return jobs, nil
}

func (c doctorCommand) print(out io.Writer, jobs []faulttol.Diagnosis) error {
	if c.JSON {
		return printIndented(out, jobs)
	}
	var b strings.Builder
	for _, d := range jobs {
		name := printable.Text(strings.TrimPrefix(d.Tenant+"/", "/")+cmp.Or(d.Job, "(in transit)"), 2*wire.MaxJob)
		fmt.Fprintf(&b, "job %s, %d ranks:", name, d.Size)
		if len(d.Verdicts) == 0 {
			b.WriteString(" no verdict")
		}
		for _, v := range d.Verdicts {
			fmt.Fprintf(&b, "\n  %s: %s\n    %s", v.Kind, v.Culprit, v.Evidence)
		}
		b.WriteString("\n")
	}
	_, err := io.WriteString(out, cmp.Or(b.String(), "no jobs\n"))
	return err
}
