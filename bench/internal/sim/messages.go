package sim

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/wire"
)

// startMessages starts the Sends and Recvs that go beside some operations: every rank sends a few messages,
// now and then more than may bring their values along, to the rank some way further round a ring.
func (p *process) startMessages(index int) {
	r, g := rand.New(rand.NewPCG(p.Seed, 1000+uint64(index))), p.group
	long := p.Ways != nil && index < p.Ways.LongSends
	if g.Size() == 1 || r.IntN(5) != 0 && !long {
		return
	}
	shift := 1 + r.IntN(64)%(g.Size()-1)
	var sends, recvs []*call
	for i := range pick(r, 1, 1, 2, 3, 20) {
		sig := wire.Signature{Collective: wire.Send, Type: anyType(r), Count: uint64(r.IntN(1 + pick(r, 0, 3, 60)*p.stretch()))}
		if long && i == 0 {
			sig.Count = uint64(chooserSample / sig.Type.Size())
		}
		send := call{epoch: g.Epoch(), index: (index+1)<<8 + i, rank: g.Rank(), size: g.Size(), signature: sig}
		recv := send
		recv.signature.Collective = wire.Recv
		send.peer, recv.peer = (g.Rank()+shift)%g.Size(), (g.Rank()+g.Size()-shift)%g.Size()
		sends, recvs = append(sends, &send), append(recvs, &recv)
	}
	if p.Varied {
		sends, recvs = mingle(r, sends, recvs, wire.Tag(index+1)<<8)
	}
	for i := range max(len(sends), len(recvs)) {
		for _, calls := range [][]*call{sends, recvs} {
			if i < len(calls) {
				p.startMessage(calls[i])
			}
		}
	}
}

// mingle gives messages tags, and their Recvs another order or wildcards. Which Send each must get is still certain,
// but for its rank where all send to one. No other messages have the tags from own on.
func mingle(r *rand.Rand, sends, recvs []*call, own wire.Tag) (_, _ []*call) {
	how := r.IntN(4)
	if how == 0 {
		return fanIn(sends[0], recvs[0], own)
	}
	for i := range sends {
		tag := wire.Tag(r.IntN(3))
		if how == 1 {
			tag += own
			recvs[i].match.AnyRank = r.IntN(2) == 0
		}
		sends[i].signature.Tag, recvs[i].signature.Tag = tag, tag
		if how == 2 {
			recvs[i].signature.Tag = wire.AnyTag
		}
	}
	slices.SortStableFunc(recvs, func(a, b *call) int { return cmp.Compare(b.signature.Tag, a.signature.Tag) })
	return sends, recvs
}

// fanIn has every rank send one message to rank 0, which takes them as they come.
func fanIn(send, recv *call, tag wire.Tag) (sends, recvs []*call) {
	send.peer, send.signature.Tag = 0, tag
	recv.peer, recv.signature.Tag, recv.match.AnyRank = 1, tag, true
	if recv.rank == 0 {
		for range recv.size {
			recvs = append(recvs, new(*recv))
		}
	}
	return []*call{send}, recvs
}

func (p *process) startMessage(c *call) {
	if p.blunder && p.net.random.IntN(8) == 0 {
		c.signature = unlike(p.net.random, c.signature, c.size)
		p.blunder = false
	}
	p.messages++
	p.start(c)
}

func (p *process) start(c *call) {
	c.tensors = p.tensors
	c.allocate(&p.buffers)
	p.calls = append(p.calls, c)
	op := &collective.Operation{Signature: c.signature, Dst: c.dst, Src: c.src, Peer: wire.Rank(c.peer), Match: c.match, Feedback: c.newFeedback()}
	if c.uneven {
		op.Signature, op.Parts = c.signature.Uneven(), c.parts()
		op.Dst, op.Src = op.Parts.Sum()
	}
	op.Done = func(err error) {
		if c.match.AnyRank {
			c.peer = int(op.Envelope.From)
		}
		p.done(c, err)
	}
	p.group.Start(p.net.now, op)
}
