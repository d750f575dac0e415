package packet

import (
	"errors"

	"github.com/braid-collectives/braid/internal/proto/seal"
	"github.com/braid-collectives/braid/wire"
)

// Drop is a reason to drop a datagram.
type Drop int

// The reasons.
const (
	Foreign     Drop = iota // not Braid's
	Version                 // of another wire version
	Truncated               // too short
	Checksum                // damaged
	Malformed               // intact, but against the protocol
	WrongKey                // signed or sealed with another key
	Replayed                // sealed, and seen before
	Unknown                 // of an unknown epoch, sender or request
	Unreachable             // for a rank that the switch does not serve
	Overflow                // beyond a limit on what may wait
)

var dropNames = [...]string{
	"foreign", "version", "truncated", "checksum", "malformed", "wrong key", "replayed", "stranger", "unreachable", "overflow",
}

// Drops counts dropped datagrams by reason.
type Drops [len(dropNames)]uint64

// Unparsed counts a datagram that failed to parse with err.
func (d *Drops) Unparsed(err error) {
	switch {
	case errors.Is(err, wire.ErrForeign):
		d[Foreign]++
	case errors.Is(err, wire.ErrVersion):
		d[Version]++
	case errors.Is(err, wire.ErrTruncated):
		d[Truncated]++
	case errors.Is(err, seal.ErrForged):
		d[WrongKey]++
	case errors.Is(err, seal.ErrReplayed):
		d[Replayed]++
	case errors.Is(err, wire.ErrChecksum):
		d[Checksum]++
	default:
		d[Malformed]++
	}
}

// ByName returns the counts that are not zero.
func (d *Drops) ByName() map[string]uint64 {
	counts := map[string]uint64{}
	for reason, n := range d {
		if n > 0 {
			counts[dropNames[reason]] = n
		}
	}
	return counts
}

// Total is the sum of the counts.
func (d *Drops) Total() (total uint64) {
	for _, n := range d {
		total += n
	}
	return total
}
