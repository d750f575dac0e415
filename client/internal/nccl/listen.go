package nccl

import (
	"context"
	"sync"

	"github.com/braid-collectives/braid/client/allreduce"
	"github.com/braid-collectives/braid/internal/site/setting"
)

// An inbox has one owner's listeners, and the links that lead to them. It ends with its last listener and connection,
// and the next has another id: so no handle ever leads a sender to a link that is closing.
type inbox struct {
	network   *Network
	owner     Owner
	id        uint64
	lastTag   uint32
	listeners map[uint32]*Listener // that are open
	users     int                  // those, and the connections that they have given out
	links     map[*group]bool
	running   sync.WaitGroup // a goroutine for each listener's join, which then serves the link
}

// A Listener waits for one connection.
type Listener struct {
	inbox    *inbox
	tag      uint32
	stopJoin context.CancelFunc
	settled  chan struct{} // closed once link or err is set
	link     *group
	err      error
	accepted bool
}

// Listen returns a listener and its handle.
func (n *Network) Listen(owner Owner) (*Listener, Handle, error) {
	ctx, stop := context.WithCancel(context.Background())
	l := n.addListener(owner, stop)
	tickets := make(chan []byte, 1)
	l.inbox.running.Go(func() { l.join(ctx, tickets) })
	h, err := l.handle(tickets)
	if err != nil {
		l.Close()
		return nil, Handle{}, err
	}
	return l, h.pack(), nil
}

func (n *Network) addListener(owner Owner, stopJoin context.CancelFunc) *Listener {
	n.mu.Lock()
	defer n.mu.Unlock()
	in := n.inboxes[owner]
	if in == nil {
		in = &inbox{network: n, owner: owner, id: setting.Random().Uint64(), listeners: map[uint32]*Listener{}, links: map[*group]bool{}}
		n.inboxes[owner] = in
	}
	in.lastTag++
	in.users++
	l := &Listener{inbox: in, tag: in.lastTag, stopJoin: stopJoin, settled: make(chan struct{})}
	in.listeners[l.tag] = l
	return l
}

func (l *Listener) id() listenerID { return listenerID{l.inbox.id, l.tag} }

func (l *Listener) handle(tickets <-chan []byte) (handle, error) {
	select {
	case <-l.settled:
		return handle{}, l.err
	case ticket := <-tickets:
		key, err := key()
		if err != nil {
			return handle{}, err
		}
		return shorten(l.id(), ticket, key)
	}
}

// join waits for a sender that has no link to the inbox yet.
func (l *Listener) join(ctx context.Context, tickets chan<- []byte) {
	n := l.inbox.network
	g, err := allreduce.JoinWith(ctx, linkConfig(receiver, n.sink.listenerLogger()), func(_ context.Context, ticket []byte) ([]byte, error) {
		tickets <- ticket
		return nil, nil
	})
	var link *group
	if err == nil {
		link, err = introduce(ctx, g)
	}
	if err == nil {
		err = link.explain(l.inbox.serve(link))
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	l.settle(nil, err)
}

// settle keeps the first outcome. The caller holds the lock.
func (l *Listener) settle(link *group, err error) {
	if l.link == nil && l.err == nil {
		l.link, l.err = link, err
		close(l.settled)
		l.stopJoin()
	}
}

// serve hands a link to each listener that its sender names. It closes the link, and returns why.
func (in *inbox) serve(link *group) (err error) {
	mu := &in.network.mu
	mu.Lock()
	if in.users == 0 {
		err = allreduce.ErrClosed
	}
	in.links[link] = true
	mu.Unlock()
	for err == nil {
		var tag [1]uint32
		_, err = allreduce.RecvTagged(context.Background(), link.Group, tag[:], sender, openTag)
		mu.Lock()
		if l := in.listeners[tag[0]]; l != nil && err == nil {
			l.settle(link, nil)
		}
		mu.Unlock()
	}
	link.closeFor(err)
	mu.Lock()
	defer mu.Unlock()
	delete(in.links, link)
	return err
}

// Accept returns nil until the sender has connected.
func (l *Listener) Accept() (*Conn, error) {
	in := l.inbox
	in.network.mu.Lock()
	defer in.network.mu.Unlock()
	switch {
	case l.accepted || in.listeners[l.tag] == nil:
		return nil, Refuse("the listener has had its connection, or is closed")
	case l.link == nil:
		return nil, l.err
	}
	l.accepted = true
	in.users++
	return newConn(l.link, l.tag, in.release), nil
}

// Close leaves the listener's connection open. It may be called again.
func (l *Listener) Close() {
	in := l.inbox
	in.network.mu.Lock()
	open := in.listeners[l.tag] != nil
	delete(in.listeners, l.tag)
	l.settle(nil, allreduce.ErrClosed)
	in.network.mu.Unlock()
	if open {
		in.release()
	}
}

func (in *inbox) release() {
	n := in.network
	n.mu.Lock()
	in.users--
	last := in.users == 0
	if last {
		delete(n.inboxes, in.owner)
		for link := range in.links {
			go link.Close() // serve waits for this to end
		}
	}
	n.mu.Unlock()
	if last {
		in.running.Wait()
	}
}
