// Package agent keeps the DSCP of each job on a host to what the policy gives it.
package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/braid-collectives/braid/internal/site/textfile"
	"github.com/braid-collectives/braid/wire"
)

// Job is what a scheduler says of a job that runs on this host.
type Job struct {
	Cgroups Patterns `json:"cgroup"` // they need match nothing yet
	Tenant  string   `json:"tenant"`
	Name    string   `json:"job"`
	Ranks   int      `json:"ranks"`
}

// Patterns are the places where a job's cgroup may be. In JSON they are a list, or one string.
type Patterns []string

// UnmarshalJSON takes either form.
func (p *Patterns) UnmarshalJSON(text []byte) error {
	var one string
	if json.Unmarshal(text, &one) == nil {
		*p = Patterns{one}
		return nil
	}
	return json.Unmarshal(text, (*[]string)(p))
}

func (p Patterns) String() string { return strings.Join(p, " or ") }

func (j Job) check() error {
	for _, pattern := range j.Cgroups {
		if _, err := filepath.Match(pattern, ""); err != nil || filepath.Clean("/"+pattern) == "/" {
			return fmt.Errorf("%q is not the path of a job's cgroup", pattern)
		}
	}
	switch {
	case len(j.Cgroups) == 0:
		return errors.New("a job needs a cgroup")
	case j.Ranks < 1 || j.Ranks > wire.MaxRanks:
		return fmt.Errorf("a job has from 1 to %d ranks, not %d", wire.MaxRanks, j.Ranks)
	}
	return nil
}

// A Spool is a directory with a file for each job. Through it, jobs outlive a restart of the agent, and a
// prolog never waits for one.
type Spool string

const suffix = ".json"

var validID = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.+-]{0,99}$`)

func (s Spool) path(id string) (string, error) {
	if !validID.MatchString(id) {
		return "", fmt.Errorf("%.40q is not a job's id: up to 100 letters, digits and _.+-", id)
	}
	return filepath.Join(string(s), id+suffix), nil
}

// Add records a job, in place of any with its id.
func (s Spool) Add(id string, j Job) error {
	path, err := s.path(id)
	if err = errors.Join(err, j.check()); err != nil {
		return err
	}
	content, err := json.Marshal(j)
	if err == nil {
		err = os.MkdirAll(string(s), 0o700)
	}
	if err == nil {
		err = os.WriteFile(path+".new", content, 0o600)
	}
	if err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// Remove forgets a job, if it is known.
func (s Spool) Remove(id string) error {
	path, err := s.path(id)
	if err == nil {
		err = os.Remove(path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// jobs returns those that can be read, by id, and what is wrong with the others.
func (s Spool) jobs() (map[string]Job, error) {
	entries, err := os.ReadDir(string(s))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	jobs := map[string]Job{}
	for _, e := range entries {
		id, ok := strings.CutSuffix(e.Name(), suffix)
		if !ok {
			continue
		}
		path := filepath.Join(string(s), e.Name())
		text, bad := textfile.Load(path, 1<<20)
		if bad == nil {
			if jobs[id], bad = parseJob(text); bad != nil {
				delete(jobs, id)
			}
		}
		if bad != nil && !errors.Is(bad, fs.ErrNotExist) {
			err = errors.Join(err, fmt.Errorf("%s: %w", path, bad))
		}
	}
	return jobs, err
}

func parseJob(text string) (j Job, err error) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	if err = decoder.Decode(&j); err != nil {
		return j, err
	}
	if strings.TrimSpace(text[decoder.InputOffset():]) != "" {
		return j, errors.New("there is more after the job: a file holds one")
	}
	return j, j.check()
}
