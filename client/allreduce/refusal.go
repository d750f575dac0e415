package allreduce

import (
	"errors"
	"slices"

	"github.com/braid-collectives/braid/internal/tcp"
	"github.com/braid-collectives/braid/wire"
)

// refusedByDirectory hands a directory's refusal of a TCP connection to the Agent, which knows whether the job
// can meet elsewhere. It reports false for any other error. The caller holds the loop's lock.
func (p *process) refusedByDirectory(err error) bool {
	refused, ok := errors.AsType[*tcp.RefusedError](err)
	agent := p.node.Agent()
	if !ok || !slices.Contains(agent.Directories, refused.Addr) {
		return false
	}
	agent.Answered(refused.Addr, &wire.Refusal{Reason: refused.Reason.Error()})
	return true
}
