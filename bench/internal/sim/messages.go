package sim

import (
	"math/rand/v2"

	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/wire"
)

// startMessages starts the Sends and Recvs that go beside some operations: every rank sends a few messages,
// now and then more than can be announced at once, to the rank some way further round a ring.
func (p *process) startMessages(index int) {
	r, g := rand.New(rand.NewPCG(p.Seed, 1000+uint64(index))), p.group
	if g.Size() == 1 || r.IntN(5) != 0 {
		return
	}
	shift := 1 + r.IntN(64)%(g.Size()-1)
	for i := range pick(r, 1, 1, 2, 3, 20) {
		sig := wire.Signature{Type: anyType(r), Count: uint64(r.IntN(1 + pick(r, 0, 3, 60)*p.stretch()))}
		for _, sig.Collective = range []wire.Collective{wire.Send, wire.Recv} {
			c := &call{epoch: g.Epoch(), index: (index+1)<<8 + i, rank: g.Rank(), size: g.Size(), signature: sig}
			c.peer = (c.rank + shift) % c.size
			if sig.Collective == wire.Recv {
				c.peer = (c.rank + c.size - shift) % c.size
			}
			if p.blunder && p.net.random.IntN(8) == 0 {
				c.signature = unlike(p.net.random, sig, c.size)
				p.blunder = false
			}
			p.messages++
			p.start(c)
		}
	}
}

func (p *process) start(c *call) {
	c.tensors = p.tensors
	c.allocate(&p.buffers)
	p.calls = append(p.calls, c)
	p.group.Start(p.net.now, &collective.Operation{
		Signature: c.signature, Dst: c.dst, Src: c.src, Peer: wire.Rank(c.peer), Feedback: c.newFeedback(),
		Done: func(err error) { p.done(c, err) },
	})
}
