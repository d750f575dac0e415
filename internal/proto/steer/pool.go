package steer

import "github.com/braid-collectives/braid/wire"

// A Pool is a rank's view of switches that may be on servers, and not in the network. If all ranks have the same one,
// each of its NICs is shared by them all.
type Pool struct {
	NICs int
	Name int32 // a hash of them, which is positive; 0 if there are none, or a switch has not named its NIC
}

// Pool returns this rank's view of the switches that have answered.
func (us *Uplinks) Pool() Pool {
	type nic struct {
		of     wire.Nonce
		number uint32
	}
	seen, sum := map[nic]bool{}, uint64(0)
	for _, u := range us.firsts {
		n := nic{u.ID(), u.nic}
		switch {
		case !u.sizer.Done() || seen[n]:
		case n.number == 0:
			return Pool{}
		default:
			seen[n] = true
			sum += (uint64(n.of) | 1) * (uint64(n.number) + 1<<32)
		}
	}
	if len(seen) == 0 {
		return Pool{}
	}
	return Pool{len(seen), int32(sum>>33) | 1}
}
