// Package launch finds out which rank of which launch this process is, and where its ranks can meet: from a
// launcher's variables, or else from the parent that started it. docs/launchers.md has the rules.
package launch

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/braid-collectives/braid/internal/text/printable"
	"github.com/braid-collectives/braid/wire"
)

// Process is what a launcher leaves its traces on.
type Process struct {
	Getenv    func(string) string
	Ancestors func() []string // their command lines, the parent's first, as far as they can be seen
	Host      uint64          // tells this machine from others
}

func (p Process) get(name string) string { return strings.TrimSpace(p.Getenv(name)) }

// Identity is a process's place in a launch.
type Identity struct {
	Rank, Size int
	Launch
}

// Launch is what a launcher says of the run as a whole. All ranks find the same, but for Keeper, and for Run
// and Host if there is an Alias.
type Launch struct {
	Launcher string // its command; empty without one
	Run      string // tells this run from all that may be alive beside it, or is empty; fit to be a job's name
	Spread   bool   // the ranks are known to be on several machines

	// Host is a machine that all ranks can name, if they may be on several. One process there is the
	// Keeper of the meeting point. Port is a UDP port for that, if the launcher has reserved a number.
	Host   string
	Port   uint16
	Keeper bool
	// Alias tells the run from others that meet on Host. It is set if ranks may have different names for Host.
	Alias string
}

// Localhost is the Host of a rank that was given a loopback address for it.
const Localhost = "localhost"

// Identify takes the rank and size from the first family of variables that is present. With none, the
// process is a job of one, unless there is a sign of others. Where a script has copied a launcher's numbers
// into other variables, the launcher still names the run.
func Identify(p Process) (Identity, error) {
	switch rank, size := p.get(own.rank), p.get(own.size); {
	case size == "1":
		return Identity{Size: 1}, nil
	case (rank == "") != (size == ""):
		return Identity{}, fmt.Errorf("only one of %s and %s is set: set both", own.rank, own.size)
	}
	p = withoutOldStep(p)
	live := slices.DeleteFunc(slices.Clone(families), func(f family) bool { return f.stale != nil && f.stale(p) })
	present := slices.DeleteFunc(slices.Clone(live), func(f family) bool { return p.get(f.rank) == "" || p.get(f.size) == "" })
	if len(present) == 0 {
		return Identity{Size: 1}, checkAlone(p, live)
	}
	id, err := present[0].number(p)
	if err == nil && id.Size == 1 {
		err = checkAlone(p, live)
	}
	for _, f := range present {
		outer, _ := f.number(p)
		if err != nil || id.Run != "" || outer.Size != id.Size || f.describe == nil {
			continue
		}
		var l Launch
		l, err = f.describe(p, outer)
		if l.Run != "" || id.Launcher == "" {
			id.Launch = l
		}
	}
	return id, err
}

func (f family) texts(p Process) (rank, size string) {
	if f.translate != nil {
		return f.translate(p.get(f.rank), p.get(f.size))
	}
	return p.get(f.rank), p.get(f.size)
}

func (f family) number(p Process) (id Identity, err error) {
	rank, size := f.texts(p)
	if id.Size, err = strconv.Atoi(size); err != nil || id.Size < 1 || id.Size > wire.MaxRanks {
		return Identity{}, fmt.Errorf("%s=%q: want a number from 1 to %d", f.size, p.get(f.size), wire.MaxRanks)
	}
	if id.Rank, err = strconv.Atoi(rank); err != nil || id.Rank < 0 || id.Rank >= id.Size {
		return Identity{}, fmt.Errorf("%s=%q: want a number from 0 to %d, since %s is %d", f.rank, p.get(f.rank), id.Size-1, f.size, id.Size)
	}
	return id, nil
}

// runName joins the parts that are not empty. It is empty without an id, since a launcher's name alone tells no
// runs apart. What would not do as a job's name is kept apart by a digest.
func runName(launcher, id string, more ...string) string {
	if id == "" {
		return ""
	}
	return joinName(append([]string{launcher, id}, more...)...)
}

func joinName(parts ...string) string {
	name := strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), "-")
	if printable.Text(name, wire.MaxJob) != name {
		return printable.Text(name, wire.MaxJob-20) + "-" + digest(name)
	}
	return name
}

// OnHost narrows the name of a run to one machine.
func OnHost(run string, host uint64) string { return joinName(run, fmt.Sprintf("%016x", host)) }

// digest stands for a text that is long, or not for logs.
func digest(text string) string {
	if text == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:6])
}
