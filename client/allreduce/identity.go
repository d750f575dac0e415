package allreduce

import (
	"cmp"
	"fmt"
	"os"

	"github.com/braid-collectives/braid/internal/launch"
	"github.com/braid-collectives/braid/internal/udp"
	"github.com/braid-collectives/braid/wire"
)

// identify settles which rank of which job this process is.
func (s *settings) identify() error {
	id, err := launch.Identify(launch.Process{Getenv: os.Getenv, Ancestors: launch.Ancestors, Host: udp.HostID()})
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
	if s.launch.Run = id.Run; s.WorldSize == id.Size && !s.Replacement {
		s.launch = id.Launch
	}
	s.Job = cmp.Or(s.Job, id.Run, "default")
	if s.Job != wire.Printable(s.Job, wire.MaxJob) {
		return fmt.Errorf("BRAID_JOB: %.220q is not up to %d bytes of printable text", s.Job, wire.MaxJob)
	}
	return nil
}
