// Package packet holds what protocol logic and its drivers share: the Machine interface, batches of
// datagrams on their way out, and the buffers in which data waits to be acknowledged.
package packet

import (
	"math"
	"net/netip"
	"time"
)

// Time is a reading of a monotonic clock whose origin is the driver's own.
type Time = time.Duration

// Never is the deadline of a Machine that waits for nothing.
const Never Time = math.MaxInt64

// Path is where a datagram came from or goes to: the addresses and source port that decide its path through the network.
// An invalid Local leaves the source address to the kernel.
type Path struct {
	Remote netip.AddrPort
	Local  netip.Addr
	// Source is which of the sender's ports a datagram leaves from. 0 is the main one, which alone receives.
	Source uint8
	// Marked is set on a data packet that arrived with a router's congestion mark.
	Marked bool
	// Class is the DSCP that a datagram leaves with.
	Class Mark
}

// A Mark is a DSCP; or if zero, whatever the socket has.
type Mark uint8

// MarkOf returns the Mark of a DSCP.
func MarkOf(dscp uint8) Mark { return Mark(dscp<<2 | 1) }

// TrafficClass returns IP's, with no ECN.
func (m Mark) TrafficClass() uint8 { return uint8(m &^ 3) }

// MaxSources bounds Path.Source, and so the sockets of a process.
const MaxSources = 64

// Machine is protocol logic without sockets, clocks or goroutines. It writes to the Outbox that it was
// made with. A driver calls one method at a time, and calls Transmit after anything else.
type Machine interface {
	// Receive handles one datagram, and keeps no reference to it.
	Receive(now Time, from Path, datagram []byte)
	// Expire does what is due by now. It may be called early.
	Expire(now Time)
	// Transmit sends what it may. It reports true if it stopped early, and is to be called again
	// as soon as the Outbox has been emptied.
	Transmit(now Time) (more bool)
	// Deadline is when Expire is next wanted.
	Deadline() Time
}
