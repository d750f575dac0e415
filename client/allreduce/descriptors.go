package allreduce

import (
	"errors"
	"fmt"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/transport/descriptor"
)

// groupDescriptors covers what an endpoint holds with the default settings, and what a group opens for a moment as it joins.
const groupDescriptors = 16

// checkDescriptors comes before anything is opened: later a want of descriptors looks like a peer or a file that is absent.
func checkDescriptors() error {
	if err := descriptor.Spare(groupDescriptors); err != nil {
		return fmt.Errorf("allreduce: %w: a group needs %d", err, groupDescriptors)
	}
	return nil
}

// explain adds to the error of a Join any want of descriptors that may have caused it.
func (p *process) explain(err error) error {
	var shortage error
	if c := p.sockets.TCP; c != nil {
		p.loop.Do(func(packet.Time) { shortage = c.Shortage() })
	}
	if _, said := errors.AsType[*descriptor.ShortageError](err); said || shortage == nil {
		return descriptor.Explain(err)
	}
	return fmt.Errorf("%w; %w", err, shortage)
}
