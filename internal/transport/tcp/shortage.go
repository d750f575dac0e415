package tcp

import (
	"fmt"
	"syscall"

	"github.com/braid-collectives/braid/internal/transport/descriptor"
)

// Shortage returns why a connection could not be had for want of descriptors, if that has ever happened.
func (c *Carrier) Shortage() error { return c.shortage }

// noteShortage keeps the first error that came of a want of descriptors, and warns of it.
func (c *Carrier) noteShortage(err error) {
	if c.shortage != nil {
		return
	}
	if err = descriptor.Shortage(err); err != nil {
		c.shortage = fmt.Errorf("a TCP connection could not be opened: %w", err)
		c.Log.Warn("tcp: ranks may be cut off", "why", c.shortage)
	}
}

// noteLimit is for a connection beyond the Carrier's share of the descriptors.
func (c *Carrier) noteLimit() {
	if c.limit == c.most && c.most < maxConnections { // a lower limit is for want of memory
		c.noteShortage(syscall.EMFILE)
	}
}
