package packet

import "github.com/braid-collectives/braid/wire"

// A Borrowed lets a fragment use another's memory as its payload, which saves a pass over it. It ends by itself when
// the fragment is released, and must not move until then. The zero value has lent nothing.
type Borrowed struct{ to *Fragment }

// Borrow returns a fragment with one holder. Nobody may change the payload until the loan is called in.
func (p *Pool) Borrow(label *wire.Label, payload []byte, loan *Borrowed) *Fragment {
	f := p.take(borrowed, label)
	f.Payload, f.loan, loan.to = payload, loan, f
	return f
}

// Return ends the loan. A fragment that is still held gets a copy.
func (l *Borrowed) Return() {
	if f := l.to; f != nil {
		f.backing = f.pool.Copy(&f.Label, f.Payload)
		f.Payload, f.loan, l.to = f.backing.Payload, nil, nil
	}
}

func (f *Fragment) endLoan() {
	if f.loan != nil {
		f.loan.to = nil
	}
	f.backing.Release()
	f.Payload, f.loan, f.backing = nil, nil, nil
}
