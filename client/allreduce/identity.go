package allreduce

import (
	"cmp"
	"crypto/rand"
	"fmt"

	"github.com/braid-collectives/braid/internal/site/launch"
	"github.com/braid-collectives/braid/internal/site/setting"
	"github.com/braid-collectives/braid/internal/text/printable"
	"github.com/braid-collectives/braid/internal/transport/udp"
	"github.com/braid-collectives/braid/wire"
)

// unnamed is what a job is called whose ranks need no name to find each other.
const unnamed = "default"

func launched() (launch.Identity, error) {
	getenv := func(name string) string {
		value, _ := setting.Variable(name) // Identify refuses such a value if it needs a number
		return value
	}
	return launch.Identify(launch.Process{Getenv: getenv, Ancestors: launch.Ancestors, Host: udp.HostID()})
}

// identify settles which rank this process is, and of which job if it or its launcher says so.
func (s *settings) identify() error {
	id, err := launched()
	switch {
	case s.Replacement:
		s.Rank, s.WorldSize = 0, 1
	case s.WorldSize == 0 && s.Rank != 0:
		return fmt.Errorf("the Config has Rank %d but no WorldSize", s.Rank)
	case s.WorldSize == 0 && err != nil:
		return err
	case s.WorldSize == 0:
		s.Rank, s.WorldSize = id.Rank, id.Size
	case s.WorldSize < 0 || s.WorldSize > wire.MaxRanks:
		return fmt.Errorf("the Config has WorldSize %d: want 1 to %d", s.WorldSize, wire.MaxRanks)
	case s.Rank < 0 || s.Rank >= s.WorldSize:
		return fmt.Errorf("the Config has Rank %d: want 0 to %d, since WorldSize is %d", s.Rank, s.WorldSize-1, s.WorldSize)
	}
	s.launch.Run = id.Run
	if s.WorldSize == id.Size && !s.Replacement {
		s.launch = id.Launch
	}
	if s.WorldSize == id.Size || s.Replacement {
		s.Job = cmp.Or(s.Job, id.Run) // a run may have any number of jobs of other sizes
	}
	s.nameless = s.Job == ""
	s.Job = cmp.Or(s.Job, unnamed)
	if s.Job != printable.Text(s.Job, wire.MaxJob) {
		return fmt.Errorf("BRAID_JOB: %.220q is not up to %d bytes of printable text", s.Job, wire.MaxJob)
	}
	return nil
}

// nameJob gives a name to a job that has none. Only ranks with evidence of being of one launch may come to share it.
func (s *settings) nameJob(p *plan, hasRendezvous bool) (err error) {
	switch {
	case !s.nameless:
	case p.meet != nil || s.WorldSize == 1 && !s.Replacement:
		s.Job = cmp.Or(s.launch.Run, unnamed)
	case hasRendezvous:
		p.rendezvousOnly = true
		p.decoy = unnamed + "-" + rand.Text()
	case s.launch.Spread:
		return fmt.Errorf("%s has started ranks on several machines, and nothing tells them from those of another run: "+
			"set BRAID_JOB to a name that only they have", s.launch.Launcher)
	default:
		id, _ := launched()
		p.kin, err = launch.FindKin(launch.Rank{
			Rank: s.Rank, Size: s.WorldSize, Replacement: s.Replacement, Host: udp.HostID(),
			InProgram: !s.Replacement && (id.Rank != s.Rank || id.Size != s.WorldSize),
		})
		if err == nil {
			s.Job = p.kin.Run
		}
	}
	return err
}

// advice follows the words that say whom Join is waiting for, if the job's lack of a name may be why.
func (p *plan) advice() string {
	switch {
	case p.kin != nil:
		return "; a job with no name takes only " + p.kin.Whom + ": otherwise give them all one BRAID_JOB"
	case p.rendezvousOnly && len(p.switches) > 0:
		return "; a job with no name meets only at its rendezvous: to meet at a switch, set BRAID_JOB"
	}
	return ""
}
