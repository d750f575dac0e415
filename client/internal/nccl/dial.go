package nccl

import (
	"context"
	"fmt"

	"github.com/braid-collectives/braid/client/allreduce"
)

// A route is what an outbound link is found by.
type route struct {
	owner Owner
	inbox uint64
}

// An outbound is the sender's end of a link, from the start of its join.
type outbound struct {
	route    route
	users    int // dials and connections
	stopJoin context.CancelFunc
	joined   chan struct{} // closed once link or err is set
	link     *group
	err      error
}

type dialKey struct {
	owner    Owner
	listener listenerID
}

// A dial is a connection in the making.
type dial struct {
	stop context.CancelFunc
	done chan struct{} // closed once conn or err is set
	conn *Conn
	err  error
}

// Connect returns nil until the connection is made, and is called again with the same handle.
func (n *Network) Connect(owner Owner, packed *Handle) (*Conn, error) {
	h, err := packed.parse()
	if err != nil {
		return nil, err
	}
	key := dialKey{owner, h.listener}
	n.mu.Lock()
	defer n.mu.Unlock()
	d := n.dials[key]
	if d == nil {
		ctx, stop := context.WithCancel(context.Background())
		d = &dial{stop: stop, done: make(chan struct{})}
		n.dials[key] = d
		go func() {
			defer close(d.done)
			defer stop()
			d.conn, d.err = n.dial(ctx, owner, h)
		}()
	}
	select {
	case <-d.done:
		delete(n.dials, key)
		return d.conn, d.err
	default:
		return nil, nil
	}
}

func (d *dial) abandon() {
	d.stop()
	<-d.done
	if d.conn != nil {
		d.conn.Close()
	}
}

// dial waits for a link, and then for the receiver to hear of the connection.
func (n *Network) dial(ctx context.Context, owner Owner, h handle) (*Conn, error) {
	out := n.useLink(owner, h)
	var err error
	select {
	case <-out.joined:
		err = out.err
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err == nil {
		err = allreduce.SendTagged(ctx, out.link.Group, []uint32{h.listener.tag}, receiver, openTag)
	}
	if err != nil {
		n.releaseLink(out)
		return nil, fmt.Errorf("connecting to %v: %w", h.process, err)
	}
	return newConn(out.link, h.listener.tag, func() { n.releaseLink(out) }), nil
}

// useLink returns the link to a handle's inbox, and starts to join one by that handle if there is none.
func (n *Network) useLink(owner Owner, h handle) *outbound {
	n.mu.Lock()
	defer n.mu.Unlock()
	r := route{owner, h.listener.inbox}
	out := n.links[r]
	if out == nil {
		ctx, stop := context.WithTimeout(context.Background(), dialPatience())
		out = &outbound{route: r, stopJoin: stop, joined: make(chan struct{})}
		n.links[r] = out
		go func() {
			defer close(out.joined)
			defer stop()
			out.link, out.err = n.joinLink(ctx, h)
		}()
	}
	out.users++
	return out
}

func (n *Network) joinLink(ctx context.Context, h handle) (*group, error) {
	key, err := key()
	if err != nil {
		return nil, err
	}
	ticket, err := h.ticket(key)
	if err != nil {
		return nil, err
	}
	log := n.sink.logger().With("to", h.process)
	g, err := allreduce.JoinWith(ctx, linkConfig(sender, log), given(ticket))
	if err != nil {
		return nil, err
	}
	return introduce(ctx, g)
}

// given is how a rank meets that has the ticket already.
func given(ticket []byte) allreduce.MeetFunc {
	return func(context.Context, []byte) ([]byte, error) { return ticket, nil }
}

func (n *Network) releaseLink(out *outbound) {
	n.mu.Lock()
	out.users--
	last := out.users == 0
	if last {
		delete(n.links, out.route)
	}
	n.mu.Unlock()
	if !last {
		return
	}
	out.stopJoin()
	<-out.joined
	if out.link != nil {
		_ = out.link.Close() // a peer that has gone by now owes nothing
	}
}
