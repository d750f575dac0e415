package allreduce

import (
	"context"

	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// A message has a tag from 0 to MaxTag. A receive may name AnyRank, AnyTag or both.
const (
	MaxTag  = int(wire.MaxMessageTag)
	AnyRank = -1
	AnyTag  = -1
)

// ErrWithdrawn ends a receive or a probe that [Request.Withdraw] has taken back.
var ErrWithdrawn = collective.ErrWithdrawn

// An Envelope describes a message.
type Envelope struct {
	Rank, Tag    int // its sender's
	Count, Bytes int // its length, in its own elements and in bytes
}

// Send gives buf to another rank's Recv, of the same type and length, and returns once that has it. So two
// ranks that both Send first wait for each other: let one use StartSend. Sends and Recvs match in order for
// each pair of ranks, and are independent of the collectives. Both have the tag 0.
func Send[T Element](ctx context.Context, g *Group, buf []T, to int) error {
	return g.call(ctx, send(g, buf, to, 0).withAnother(g, to))
}

// StartSend is Send without the wait.
func StartSend[T Element](ctx context.Context, g *Group, buf []T, to int) *Request {
	return g.start(ctx, send(g, buf, to, 0).withAnother(g, to))
}

// Recv fills buf from another rank's Send.
func Recv[T Element](ctx context.Context, g *Group, buf []T, from int) error {
	return g.call(ctx, recv(g, buf, from, 0).withAnother(g, from))
}

// StartRecv is Recv without the wait.
func StartRecv[T Element](ctx context.Context, g *Group, buf []T, from int) *Request {
	return g.start(ctx, recv(g, buf, from, 0).withAnother(g, from))
}

// SendTagged is Send with a tag. The receiver may be this rank.
func SendTagged[T Element](ctx context.Context, g *Group, buf []T, to, tag int) error {
	return g.call(ctx, send(g, buf, to, tag))
}

// StartSendTagged is SendTagged without the wait.
func StartSendTagged[T Element](ctx context.Context, g *Group, buf []T, to, tag int) *Request {
	return g.start(ctx, send(g, buf, to, tag))
}

// RecvTagged fills buf from the oldest message that has the sender and the tag, which must be of buf's type and
// length. Where several receives could take a message, the oldest does. It sees the 16,384 oldest sends that each
// rank has in flight to this one.
//
// A receive from AnyRank fails with a [*RankLostError] once a rank is lost, or all the others have left.
func RecvTagged[T Element](ctx context.Context, g *Group, buf []T, from, tag int) (Envelope, error) {
	return g.receive(ctx, recv(g, buf, from, tag))
}

// StartRecvTagged is RecvTagged without the wait.
func StartRecvTagged[T Element](ctx context.Context, g *Group, buf []T, from, tag int) *Request {
	return g.start(ctx, recv(g, buf, from, tag))
}

// RecvUpTo is RecvTagged for a message that may be shorter than buf, whose rest is then left alone.
func RecvUpTo[T Element](ctx context.Context, g *Group, buf []T, from, tag int) (Envelope, error) {
	return g.receive(ctx, recvUpTo(g, buf, from, tag))
}

// StartRecvUpTo is RecvUpTo without the wait.
func StartRecvUpTo[T Element](ctx context.Context, g *Group, buf []T, from, tag int) *Request {
	return g.start(ctx, recvUpTo(g, buf, from, tag))
}

// Probe waits for a message that RecvTagged would take, and leaves it to be received.
func (g *Group) Probe(ctx context.Context, from, tag int) (Envelope, error) {
	return g.receive(ctx, probe(g, from, tag))
}

// StartProbe is Probe without the wait. If the message is there, the Request is done when it returns.
func (g *Group) StartProbe(ctx context.Context, from, tag int) *Request {
	return g.start(ctx, probe(g, from, tag))
}

// Envelope waits for a receive or a probe, and describes its message. It is zero after an error, and for any other call.
func (r *Request) Envelope() Envelope {
	if r.Wait() != nil || r.op.Signature.Collective != wire.Recv {
		return Envelope{}
	}
	sent := r.op.Envelope.Signature
	return Envelope{Rank: int(r.op.Envelope.From), Tag: int(sent.Tag), Count: int(sent.Count), Bytes: int(sent.Count) * sent.Type.Size()}
}

// Withdraw takes back a receive or a probe that has met no message yet, and reports whether it has. The call then ends
// with ErrWithdrawn, and the group is as it was. Any other call goes on.
func (r *Request) Withdraw() (withdrawn bool) {
	if g := r.group; g != nil {
		g.process.loop.Do(func(now packet.Time) { withdrawn = g.inner.Withdraw(now, &r.op) })
	}
	return withdrawn
}

func (g *Group) receive(ctx context.Context, c call) (Envelope, error) {
	if c.err != nil {
		return Envelope{}, c.err
	}
	r := packets{}.perform(ctx, g, c)
	return r.Envelope(), r.Wait()
}

func send[T Element](g *Group, buf []T, to, tag int) call {
	return newCall(wire.Send, buf, nil, buf).with(g, to).withTag(tag)
}

func recv[T Element](g *Group, buf []T, from, tag int) call {
	c := newCall(wire.Recv, buf, buf, nil)
	c.match.AnyRank = from == AnyRank
	if !c.match.AnyRank {
		c = c.with(g, from)
	}
	if tag == AnyTag {
		return c.tagged(wire.AnyTag)
	}
	return c.withTag(tag)
}

func recvUpTo[T Element](g *Group, buf []T, from, tag int) call {
	c := recv(g, buf, from, tag)
	c.match.Shorter = true
	return c
}

func probe(g *Group, from, tag int) call {
	c := recv[byte](g, nil, from, tag)
	c.match.Peek = true
	return c
}

func (c call) with(g *Group, peer int) call {
	if peer < 0 || peer >= g.Size() {
		return c.refuse("%d is not a rank of this group of %d", peer, g.Size())
	}
	c.peer = wire.Rank(peer)
	return c
}

func (c call) withAnother(g *Group, peer int) call {
	if peer == g.Rank() {
		return c.refuse("rank %d is this one", peer)
	}
	return c.with(g, peer)
}

func (c call) withTag(tag int) call {
	if tag < 0 || tag > MaxTag {
		return c.refuse("the tag %d is not from 0 to %d", tag, MaxTag)
	}
	return c.tagged(wire.Tag(tag))
}
