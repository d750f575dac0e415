package nccl

import (
	"context"
	"sync"

	"github.com/braid-collectives/braid/client/allreduce"
)

// The ranks of a link, and its tags: the sender names each new connection's in a message with the openTag.
const (
	receiver = 0
	sender   = 1

	openTag = 0
	maxTag  = uint32(allreduce.MaxTag)
)

// An Owner stands for one of NCCL's communicators. Links are not shared among owners, since taking back a request breaks
// its link, and aborting one communicator must leave the others alone.
type Owner uint64

// A Network is all of a process's listeners and connections. Any thread may call it.
type Network struct {
	sink Sink

	mu      sync.Mutex // also guards the inboxes, listeners and outbound links
	inboxes map[Owner]*inbox
	links   map[route]*outbound
	dials   map[dialKey]*dial // that Connect has not yet reported the end of
}

// NewNetwork returns one that has no sockets yet.
func NewNetwork(sink Sink) *Network {
	return &Network{sink: sink, inboxes: map[Owner]*inbox{}, links: map[route]*outbound{}, dials: map[dialKey]*dial{}}
}

// Finalize ends what an owner had begun to connect. NCCL leaves that behind when it aborts.
func (n *Network) Finalize(owner Owner) {
	var leftovers []func()
	n.mu.Lock()
	for key, d := range n.dials {
		if key.owner == owner {
			delete(n.dials, key)
			leftovers = append(leftovers, d.abandon)
		}
	}
	if in := n.inboxes[owner]; in != nil {
		for _, l := range in.listeners {
			leftovers = append(leftovers, l.Close)
		}
	}
	n.mu.Unlock()
	var closing sync.WaitGroup
	for _, end := range leftovers {
		closing.Go(end)
	}
	closing.Wait()
}

// A Conn is one end of a connection.
type Conn struct {
	Requests
	tag     int
	release func() // its share of the link
}

func newConn(link *group, tag uint32, release func()) *Conn {
	return &Conn{Requests: Requests{group: link}, tag: int(tag), release: release}
}

// Send starts a message, which ends once it has been received.
func (c *Conn) Send(data []byte) (Slot, error) {
	if c.group.Rank() != sender {
		return Busy, Refuse("the connection is one that was accepted, and cannot send")
	}
	return c.add(func() *request {
		r := allreduce.StartSendTagged(context.Background(), c.group.Group, data, receiver, c.tag)
		return &request{r, [][]byte{data}, func() int { return len(data) }}
	}), nil
}

// Receive starts to wait for the next message, which may be shorter than the buffer.
func (c *Conn) Receive(buffer []byte) (Slot, error) {
	if c.group.Rank() != receiver {
		return Busy, Refuse("the connection is one that was dialled, and cannot receive")
	}
	return c.add(func() *request {
		r := allreduce.StartRecvUpTo(context.Background(), c.group.Group, buffer, sender, c.tag)
		return &request{r, [][]byte{buffer}, func() int { return r.Envelope().Bytes }}
	}), nil
}

// Close is called once. The last on a link waits until the peer has what it needs.
func (c *Conn) Close() {
	c.cancelAll()
	c.release()
}
