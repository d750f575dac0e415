package ack

import (
	"slices"

	"github.com/braid-collectives/braid/wire"
)

// retell is how many acknowledgements a range goes in before older ones have its place again.
const retell = 3

// ranges are the numbers that have arrived beyond a gap, in order, with a gap before each.
type ranges []arrivedRange

type arrivedRange struct {
	start, end wire.Seq
	told       uint8 // in so many acknowledgements since it last grew, up to retell
}

// add reports whether the number is new.
func (rs *ranges) add(seq wire.Seq) (fresh bool) {
	all := *rs
	i, _ := slices.BinarySearchFunc(all, seq, func(r arrivedRange, seq wire.Seq) int { return r.end.Since(seq) })
	switch {
	case i == len(all) || all[i].start.Since(seq) > 1:
		*rs = slices.Insert(all, i, arrivedRange{start: seq, end: seq + 1})
		return true
	case all[i].start == seq+1:
		all[i].start = seq
	case all[i].end != seq:
		all[i].told = 0 // the sender does not know of it
		return false
	case i+1 < len(all) && all[i+1].start == seq+1:
		all[i].end = all[i+1].end
		*rs = slices.Delete(all, i+1, i+2)
	default:
		all[i].end++
	}
	all[i].told = 0
	return true
}

// advance removes the range that begins at the first missing number, if one does, and returns which is missing then.
func (rs *ranges) advance(next wire.Seq) wire.Seq {
	if all := *rs; len(all) > 0 && all[0].start == next {
		next = all[0].end
		*rs = slices.Delete(all, 0, 1)
	}
	return next
}

// report fills in an Ack's ranges, and reports whether there are more that have never been told. Of too many it takes
// the least told, so that a long path with many losses mends them all in one round trip.
func (rs ranges) report(a *wire.Ack) (untold bool) {
	var places [retell + 1]int // by times told
	for _, r := range rs {
		places[r.told]++
	}
	untold = places[0] > wire.MaxAckRanges
	left := wire.MaxAckRanges
	for told := range places {
		places[told] = min(places[told], left)
		left -= places[told]
	}
	for i := range rs {
		if r := &rs[i]; places[r.told] > 0 {
			places[r.told]--
			r.told = min(r.told+1, retell)
			a.Ranges[a.Count].Start, a.Ranges[a.Count].End = uint16(r.start-a.Next), uint16(r.end-a.Next)
			a.Count++
		}
	}
	return untold
}
