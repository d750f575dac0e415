package collective

import (
	"slices"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// A Match says which Sends a Recv takes, beside those of its Peer with its signature's tag, which may be wire.AnyTag.
type Match struct {
	AnyRank bool
	Shorter bool // the Send may have fewer elements
	Peek    bool // it only reports the Send, which is left for another Recv
}

// An Envelope describes a Send.
type Envelope struct {
	From      wire.Rank
	Signature wire.Signature
}

// An offer is a Send of which the receiver has heard.
type offer struct {
	Envelope
	number wire.Operation
	values []byte     // if they came with it
	own    *Operation // if it is this rank's
	order  uint64     // among all offers and Recvs
}

func (op *Operation) takes(o *offer) bool {
	return op.Signature.Tag == wire.AnyTag || op.Signature.Tag == o.Signature.Tag
}

// fits reports whether a Recv's buffer suits a Send that it takes.
func (op *Operation) fits(o *offer) bool {
	own, theirs := op.Signature, o.Signature
	return own.Type == theirs.Type && (own.Count == theirs.Count || op.Match.Shorter && own.Count > theirs.Count)
}

// A line is Sends or Recvs in the order that they were started. They time out together, when none has moved for long.
type line struct {
	ops     []*Operation
	movedAt packet.Time
}

func (l *line) push(now packet.Time, op *Operation) {
	if len(l.ops) == 0 {
		l.movedAt = now
	}
	op.line = l
	l.ops = append(l.ops, op)
}

func (l *line) remove(op *Operation) { l.ops = without(l.ops, slices.Index(l.ops, op)) }

// firstFor returns the oldest Recv that waits for such an offer, or nil.
func (l *line) firstFor(o *offer) *Operation {
	for _, op := range l.ops {
		if !op.transferring && op.takes(o) {
			return op
		}
	}
	return nil
}

// without removes an element in the time that it took to find it, which for the first is none.
func without[T any](s []*T, i int) []*T {
	copy(s[1:], s[:i])
	s[0] = nil
	return s[1:]
}
