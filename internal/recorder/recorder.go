// Package recorder is the flight recorder's file: what one rank knew of its group at one moment.
// docs/troubleshooting.md describes the format.
package recorder

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/braid-collectives/braid/faulttol"
	"github.com/braid-collectives/braid/internal/proto/diagnosis"
	"github.com/braid-collectives/braid/internal/text/printable"
	"github.com/braid-collectives/braid/wire"
)

const (
	format = "braid-recorder"
	// version changes when a field changes its meaning. New fields may appear without that, and are ignored.
	version = 1
	maxSize = 4 << 20
	maxText = 4096
	// Pattern matches the names that Save gives.
	Pattern = "braid-*.json"
)

// A File is one rank's record.
type File struct {
	Format  string `json:"format"`
	Version int    `json:"version"`

	Job   string    `json:"job"`
	Epoch string    `json:"epoch"`
	Rank  int       `json:"rank"`
	Size  int       `json:"size"`
	Node  string    `json:"node"`
	Time  time.Time `json:"time"`
	Error string    `json:"error,omitempty"` // of a broken group

	Verdicts   []faulttol.Verdict `json:"verdicts"`
	Operations []Operation        `json:"operations"` // oldest first
	Reports    []wire.Report      `json:"reports"`    // likewise
}

// An Operation is one collective.
type Operation struct {
	Number  uint64        `json:"number"`
	Call    string        `json:"call"`
	Started time.Time     `json:"started"`
	Took    time.Duration `json:"took_ns"` // so far, unless it is done
	Done    bool          `json:"done"`
}

// Write writes the file's content.
func (f File) Write(w io.Writer) error {
	f.Format, f.Version = format, version
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", " ")
	return encoder.Encode(f)
}

// Save puts the file in a directory, which it makes if need be, in place of any earlier one of its rank and
// epoch. A reader sees all of it or nothing.
func (f File) Save(dir string) (path string, err error) {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return "", err
	}
	draft, err := os.CreateTemp(dir, ".draft-")
	if err != nil {
		return "", err
	}
	path = filepath.Join(dir, fmt.Sprintf("braid-%s-%d.json", f.Epoch, f.Rank))
	if err = errors.Join(f.Write(draft), draft.Close()); err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err != nil {
		return "", errors.Join(err, os.Remove(draft.Name()))
	}
	return path, nil
}

// Read reads a file. Its names and verdicts come back safe to print.
func Read(r io.Reader) (*File, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxSize {
		return nil, fmt.Errorf("not a recorder file: it is over %d MiB", maxSize>>20)
	}
	f := new(File)
	err = json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), f)
	switch {
	case f.Format == format && f.Version != version:
		return nil, fmt.Errorf("a recorder file of version %d, and this program reads version %d", f.Version, version)
	case err != nil:
		return nil, fmt.Errorf("not a whole recorder file: %w", err)
	case f.Format != format:
		return nil, fmt.Errorf("not a recorder file: its format is not %q", format)
	case f.Size < 1 || f.Size > wire.MaxRanks || f.Rank < 0 || f.Rank >= f.Size:
		return nil, fmt.Errorf("a damaged recorder file: it is of rank %d out of %d", f.Rank, f.Size)
	}
	clean(&f.Job, &f.Epoch, &f.Node, &f.Error)
	Clean(f.Verdicts)
	for i := range f.Reports {
		clean(&f.Reports[i].Name)
	}
	return f, nil
}

// Clean makes verdicts from outside safe to print.
func Clean(verdicts []faulttol.Verdict) {
	for i := range verdicts {
		v := &verdicts[i]
		clean((*string)(&v.Kind), &v.Culprit, &v.Evidence)
		for j := range v.Nodes {
			clean(&v.Nodes[j])
		}
	}
}

func clean(texts ...*string) {
	for _, s := range texts {
		*s = printable.Text(*s, maxText)
	}
}

// Diagnose returns a Diagnosis for each group that some of the files are of, the latest last.
func Diagnose(files []*File) []faulttol.Diagnosis {
	type group struct {
		job, epoch string
		size       int
	}
	var order []group
	groups := map[group]map[int]*File{}
	for _, f := range slices.SortedStableFunc(slices.Values(files), func(a, b *File) int { return a.Time.Compare(b.Time) }) {
		g := group{f.Job, f.Epoch, f.Size}
		if groups[g] == nil {
			groups[g], order = map[int]*File{}, append(order, g)
		}
		groups[g][f.Rank] = f
	}
	all := []faulttol.Diagnosis{}
	for _, g := range order {
		all = append(all, faulttol.Diagnosis{Job: g.job, Size: g.size, Verdicts: prevailing(groups[g], g.size), Matrix: matrix(groups[g], g.size)})
	}
	return all
}

// prevailing returns the verdicts of a rank whose gravest is shared by most, since one that was cut off has
// its own idea of who is to blame. Ranks with none were recorded before there was one.
func prevailing(files map[int]*File, size int) []faulttol.Verdict {
	type opinion struct {
		kind    faulttol.Kind
		culprit string
	}
	votes, most, verdicts := map[opinion]int{}, 0, []faulttol.Verdict{}
	for rank := range size {
		if f := files[rank]; f != nil && len(f.Verdicts) > 0 {
			o := opinion{f.Verdicts[0].Kind, f.Verdicts[0].Culprit}
			votes[o]++
			if votes[o] > most {
				most, verdicts = votes[o], f.Verdicts
			}
		}
	}
	return verdicts
}

func matrix(files map[int]*File, size int) []faulttol.Cell {
	d := diagnosis.NewDoctor(0, size, 0)
	for _, f := range files {
		if n := len(f.Reports); n > 0 {
			d.Hear(&f.Reports[n-1])
		}
	}
	return d.Matrix()
}
