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

// Return gives the memory back to its owner. A fragment that is still held gets a copy, unless all its holds are parked.
func (b *Borrowed) Return() {
	f := b.by
	if f == nil {
		return
	}
	f.owner, b.by = nil, nil
	if f.parked == f.holders {
		f.Payload = nil
		return
	}
	f.backing = f.pool.Copy(&f.Label, f.Payload)
	f.Payload = f.backing.Payload
}

// Borrowed reports whether the fragment began with another's memory. Its Payload may then move between calls.
func (f *Fragment) Borrowed() bool { return f.class == borrowed }

// Park says that a holder has sent the payload, and wants it only to send it again. An owner takes a payload back once
// nobody needs it any more, so for such a holder it is not copied then.
func (f *Fragment) Park() { f.parked++ }

// Unpark undoes that, and reports whether the fragment still has its payload.
func (f *Fragment) Unpark() bool {
	f.parked--
	return f.Payload != nil
}

func (f *Fragment) releaseBorrowed() {
	if f.owner != nil {
		f.owner.by = nil
	}
	f.backing.Release()
	f.Payload, f.owner, f.backing = nil, nil, nil
}
