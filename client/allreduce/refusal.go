package allreduce

import (
	"errors"
	"slices"

	"github.com/braid-collectives/braid/internal/transport/tcp"
	"github.com/braid-collectives/braid/wire"
)

// refused takes in that a far end has refused one of the endpoint's TCP connections, which fails a Join that needs it.
// Where a ticket has vouched for the job, it is a stranger's. The caller holds the loop's lock.
func (p *process) refused(err error) {
	p.node.Touch()
	if p.node.Vouched || p.refusedByDirectory(err) || p.refusedBySwitch(err) {
		return
	}
	if refused, ok := errors.AsType[*tcp.RefusedError](err); ok && p.dialler.sought[refused.Addr] {
		p.dialler.sought = nil
		p.dialler.fail(err)
	}
}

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

// refusedBySwitch reports whether a refusal is that of a switch, which a job can go on without. The caller holds the loop's lock.
func (p *process) refusedBySwitch(err error) bool {
	refused, ok := errors.AsType[*tcp.RefusedError](err)
	return ok && p.node.KnownSwitches().Has(refused.Addr)
}
