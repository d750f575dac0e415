package steer

import (
	"iter"
	"net/netip"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// Config describes one rank in one epoch, to its switches.
type Config struct {
	Out     *packet.Outbox
	Client  *join.Client
	Self    wire.Sender
	Request wire.Attach // but for its attempt, datagram and length
	Key     wire.Key
	Encrypt bool
	Tunnels Tunnels // or nil
}

// Uplinks is a rank's use of its switches in one epoch.
type Uplinks struct {
	cfg      Config
	switches *Switches
	firsts   []*Uplink // for each address, the one to the first shard
	attempts uint32    // sessions asked for
	datagram int       // 0 until the epoch has agreed on it
}

// NewUplinks starts to ping every known switch.
func NewUplinks(now packet.Time, switches *Switches, cfg Config) *Uplinks {
	us := &Uplinks{cfg: cfg, switches: switches}
	us.Update(now)
	return us
}

// Update follows a change of the known switches. A new one is taken into use like one that was started late.
func (us *Uplinks) Update(now packet.Time) {
	us.firsts = slices.DeleteFunc(us.firsts, func(u *Uplink) bool { return !us.switches.Has(u.Addr) })
	for _, k := range us.switches.known {
		if us.At(k.Addr, 0) == nil {
			us.firsts = append(us.firsts, newUplink(now, us, k))
		}
	}
}

// Firsts lists the uplinks to first shards, which stand for their switches in the setup, the diagnosis and the log.
func (us *Uplinks) Firsts() []*Uplink { return us.firsts }

// All yields the uplinks to all shards.
func (us *Uplinks) All() iter.Seq[*Uplink] {
	return func(yield func(*Uplink) bool) {
		for _, first := range us.firsts {
			for shard := range 1 + len(first.further) {
				if !yield(first.shardAt(uint8(shard))) {
					return
				}
			}
		}
	}
}

// At returns the uplink to a shard at an address, or nil.
func (us *Uplinks) At(addr netip.AddrPort, shard uint8) *Uplink {
	for _, u := range us.firsts {
		if u.Addr == addr {
			return u.shardAt(shard)
		}
	}
	return nil
}

// Session returns the uplink whose session a packet from an address belongs to, or nil.
func (us *Uplinks) Session(addr netip.AddrPort, shard uint8) *Uplink {
	u := us.At(addr, 0)
	if u != nil && u.Hop == nil {
		u = u.alias()
	}
	if u = u.shardAt(shard); u == nil || u.Hop == nil {
		return nil
	}
	return u
}

// Origin returns the address of the session that a packet from any port of a switch belongs to, by the switch's tag.
// If no switch fits, or several do, that is the address that it came from.
func (us *Uplinks) Origin(from netip.AddrPort, tag wire.Rank) netip.AddrPort {
	var found *Uplink
	for _, u := range us.firsts {
		switch {
		case u.ID().Tag() != tag || u.Addr.Addr() != from.Addr():
		case u.Addr == from || found != nil && found.ID() != u.ID():
			return from
		default:
			found = u
		}
	}
	if found == nil {
		return from
	}
	return found.Addr
}

// Uses reports whether there is a session with a switch at an address, or one is being given.
func (us *Uplinks) Uses(addr netip.AddrPort) bool {
	u := us.At(addr, 0)
	return u != nil && (u.Hop != nil || u.railOf != nil || u.dialer.Asking())
}

// Serving counts the switches that serve this rank.
func (us *Uplinks) Serving() (n int) {
	for _, u := range us.firsts {
		if u.Serves(us.cfg.Self.Rank) {
			n++
		}
	}
	return n
}

// Sized reports whether the longest datagram is known to every switch that has not failed.
func (us *Uplinks) Sized() bool {
	return !slices.ContainsFunc(us.firsts, func(u *Uplink) bool { return !u.failed && !u.sizer.Done() })
}

// Ready reports whether every switch that has not failed serves all ranks.
func (us *Uplinks) Ready() bool {
	return !slices.ContainsFunc(us.firsts, func(u *Uplink) bool { return !u.failed && !u.ServesAll() && u.railOf == nil })
}

// Reach is the round trip to the farthest switch that serves every rank, or the longest Duration if none does.
func (us *Uplinks) Reach() time.Duration {
	var trips []time.Duration
	for _, u := range us.firsts {
		if u.ServesAll() {
			trips = append(trips, u.distance)
		}
	}
	if len(trips) == 0 {
		return endless
	}
	return slices.Max(trips)
}

// Measure returns the longest datagram that reaches every switch at some address, and how many switches have answered.
// It warns of the others, which count with what their interfaces allow.
func (us *Uplinks) Measure() (datagram, switches int) {
	datagram = wire.MaxDatagram
	widest, answered := map[wire.Nonce]int{}, map[wire.Nonce]bool{}
	for _, u := range us.firsts {
		widest[u.ID()] = max(widest[u.ID()], u.sizer.Best)
	}
	for _, u := range us.firsts {
		if u.sizer.Done() {
			answered[u.ID()] = true
			datagram = min(datagram, widest[u.ID()])
		} else {
			datagram = min(datagram, u.sizer.Top)
			u.warn("it does not answer")
		}
	}
	return datagram, len(answered)
}

// SetDatagram gives the size that the epoch has agreed on. Only then can sessions be asked for.
func (us *Uplinks) SetDatagram(now packet.Time, datagram int) {
	us.datagram = datagram
	for _, u := range us.firsts {
		u.dialer.Hurry(now)
	}
}

// Tell sends a control packet to every switch that there is a session with.
func (us *Uplinks) Tell(m wire.Message) {
	for _, u := range us.firsts {
		if u.Hop != nil {
			u.tell(m)
		}
	}
}

// Close ends all sessions.
func (us *Uplinks) Close() {
	for _, u := range us.firsts {
		u.detach()
	}
}
