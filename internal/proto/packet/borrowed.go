package packet

import "github.com/braid-collectives/braid/wire"

// Borrowed is the owner's handle on memory that a fragment uses as its payload, which saves a pass over it. The
// fragment points back at the handle, so that must not move until Return or the last Release. The zero value is unused.
type Borrowed struct{ by *Fragment }

// Borrow returns a fragment with one holder. Nobody may change the payload until b.Return.
func (p *Pool) Borrow(label *wire.Label, payload []byte, b *Borrowed) *Fragment {
	f := p.take(borrowed, label)
	f.Payload = payload
	f.owner, b.by = b, f
	return f
}

// Return gives the memory back to its owner. A fragment that is still held gets a copy.
func (b *Borrowed) Return() {
	if f := b.by; f != nil {
		f.backing = f.pool.Copy(&f.Label, f.Payload)
		f.Payload = f.backing.Payload
		f.owner, b.by = nil, nil
	}
}

func (f *Fragment) releaseBorrowed() {
	if f.owner != nil {
		f.owner.by = nil
	}
	f.backing.Release()
	f.Payload, f.owner, f.backing = nil, nil, nil
}
