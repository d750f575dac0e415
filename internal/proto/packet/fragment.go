package packet

import (
	"github.com/braid-collectives/braid/internal/cpu/crc"
	"github.com/braid-collectives/braid/internal/cpu/prefetch"
	"github.com/braid-collectives/braid/wire"
)

// Fragment is a labelled payload. Every hop that is to send it holds it, and nobody changes it from then on.
type Fragment struct {
	wire.Label
	Payload  []byte
	HopLimit uint8
	Level    uint8 // of service
	// Token and Size name the job, on a hop that carries many. While Size is 0 the hop's own are sent.
	Token wire.Token
	Size  int
	// Order is set by the first hop that queues a result, and is higher for each later result.
	Order uint64
	// Copies counts the hops that have queued a result.
	Copies int32

	crc     uint32 // of the payload, once it is summed
	summed  bool
	class   uint8
	holders int32
	parked  int32 // of the holders; see Park
	pool    *Pool
	account *Account
	owner   *Borrowed // while the payload is borrowed
	backing *Fragment // has the copy of a borrowed payload that was returned
}

// CopyTo copies the payload and returns its checksum, which costs no pass of its own.
func (f *Fragment) CopyTo(dst []byte) uint32 {
	if f.summed {
		copy(dst[:len(f.Payload)], f.Payload)
	} else {
		f.crc, f.summed = crc.Copy(dst, f.Payload), true
	}
	return f.crc
}

// Checksum returns the payload's. It changes nothing, so several goroutines may call it.
func (f *Fragment) Checksum() uint32 {
	if f.summed {
		return f.crc
	}
	return wire.PayloadCRC(f.Payload)
}

// SetChecksum remembers the payload's, for all who are to send it.
func (f *Fragment) SetChecksum(sum uint32) { f.crc, f.summed = sum, true }

// Hold adds a holder, who must call Release.
func (f *Fragment) Hold() *Fragment {
	f.holders++
	f.charge(holderBytes)
	return f
}

// Release ends one hold. A nil Fragment has none to end.
func (f *Fragment) Release() {
	if f == nil {
		return
	}
	f.holders--
	f.charge(-holderBytes)
	switch {
	case f.holders == 0:
		f.charge(-classBytes[f.class])
		f.account = nil
		if f.class == borrowed {
			f.releaseBorrowed()
		}
		f.pool.held--
		f.pool.free[f.class] = append(f.pool.free[f.class], f)
	case f.holders < 0:
		panic("packet: a fragment was released twice")
	}
}

// classes has the bytes that each kind of fragment has of its own. At an MTU of 1500, 1408 is a payload, and the next
// two are the sums of a block of int8 and of int4.
var classes = [...]int{borrowed: 0, 128, 1408, 2560, 5120, wire.MaxDatagram, 32 << 10, 64 << 10, 128 << 10, 256 << 10}

const borrowed = 0

// Pool recycles fragments. The zero value is ready.
type Pool struct {
	free   [len(classes)][]*Fragment
	held   int
	booked int64
}

// Get returns a fragment with one holder, a copy of label, and a payload of n undefined bytes.
func (p *Pool) Get(label *wire.Label, n int) *Fragment {
	class := uint8(borrowed + 1)
	for n > classes[class] {
		class++
	}
	f := p.take(class, label)
	f.Payload = f.Payload[:n]
	return f
}

func (p *Pool) take(class uint8, label *wire.Label) (f *Fragment) {
	if free := p.free[class]; len(free) > 0 {
		f, p.free[class] = free[len(free)-1], free[:len(free)-1]
		prefetch.Value(free[max(0, len(free)-prefetch.Ahead)])
	} else {
		f = &Fragment{Payload: make([]byte, classes[class]), class: class, pool: p}
	}
	f.Label = *label
	f.HopLimit, f.Level, f.Token, f.Size, f.Order = 0, 0, 0, 0, 0
	f.Copies, f.summed = 0, false
	p.held++
	return f.Hold()
}

// Copy returns a fragment with a copy of payload.
func (p *Pool) Copy(label *wire.Label, payload []byte) *Fragment {
	f := p.Get(label, len(payload))
	copy(f.Payload, payload)
	return f
}

// Keep returns a packet's label and payload, with the checksum that it was verified by. That takes a copy, unless the
// packet is a frame that has a fragment of its own.
func (p *Pool) Keep(d *wire.Data) *Fragment {
	if f := bufferOf(d); f != nil {
		return f.Hold()
	}
	f := p.Copy(&d.Label, d.Payload)
	f.crc, f.summed = d.PayloadCRC, d.Buffer == nil
	return f
}

// Claim returns the fragment that a frame has come in, for the caller to change; or nil if it has none.
func Claim(d *wire.Data) *Fragment {
	f := bufferOf(d)
	if f == nil {
		return nil
	}
	f.summed = false
	return f.Hold()
}

func bufferOf(d *wire.Data) *Fragment {
	if f, ok := d.Buffer.(*Fragment); ok && !f.Borrowed() {
		return f
	}
	return nil
}

// Clone returns a copy of a fragment's label and payload.
func (p *Pool) Clone(f *Fragment) *Fragment {
	c := p.Copy(&f.Label, f.Payload)
	c.crc, c.summed = f.crc, f.summed
	return c
}

// Held is the number of fragments in use.
func (p *Pool) Held() int { return p.held }

// Trim leaves the fragments that are not in use to the garbage collector.
func (p *Pool) Trim() { clear(p.free[:]) }
