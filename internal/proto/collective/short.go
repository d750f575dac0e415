package collective

import "github.com/braid-collectives/braid/wire"

// A small operation's time is its four crossings, to the leader and back. On the short path it has two: the leader
// sends its values to the switch like any other rank, and the switch finishes the sum.
//
// The switch may die when only some ranks have that result, and a sum made again could round differently. So the
// leader makes one only when it knows that no rank has the switch's, or ever will take it:
//
//   - its own values have come back unfinished. They went out once, so no sum can have been finished with them; or
//   - every other rank has sent it its partial directly, and thereby promised to take no result from the switch.
//
// A rank that has the result when it is asked for its partial sends that instead, so all keep theirs as a leader does.
type shortPath struct {
	out      uint64 // the datagrams whose values the leader has sent, and not got back
	promised ledger // by datagram, once promises is set
	promises bool
}

func (s *shortPath) reset() { s.out, s.promises = 0, false }

// learn takes in what a partial says beyond its values.
func (s *shortPath) learn(r *reduction, datagram int, d *wire.Data) {
	switch {
	case d.Ranks.Has(r.leader):
		s.out &^= 1 << datagram
	case d.Short && !d.Switch && d.Ranks == wire.Only(d.Rank):
		if !s.promises {
			s.promises = true
			s.promised.reset(r.datagrams, r.ranks)
		}
		s.promised.admit(datagram, &d.Ranks)
	}
}

// awaits reports whether the leader cannot finish a datagram before it has a rank's promise.
func (s *shortPath) awaits(datagram int, r wire.Rank) bool {
	return s.out&(1<<datagram) != 0 && (!s.promises || !s.promised.has(datagram, r))
}

// mayFinish reports whether the leader is sure that none of so many ranks takes a switch's result of a datagram.
func (s *shortPath) mayFinish(datagram, ranks int) bool {
	return s.out&(1<<datagram) == 0 || s.promises && s.promised.count(datagram) == ranks-1
}

// goesShort reports whether this rank sends a stripe's values to a switch that is to finish it.
func (f *inFlight) goesShort() bool { return f.short && f.via != nil && f.via.ServesAll() }

// promisedAway reports whether this rank has promised not to take a result.
func (f *inFlight) promisedAway(datagram int, d *wire.Data) bool {
	return d.Short && d.Switch && f.direct&(1<<datagram) != 0
}
