package hop

import (
	"bytes"
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/seal"
	"github.com/braid-collectives/braid/wire"
)

const ethernet = 1472

// A duplex is both ends of a hop that carries frames, and the datagrams and connections between them. Only a dials.
type duplex struct {
	t           *testing.T
	now         packet.Time
	a, b        *frameEnd
	connections []*connection
	dials       []packet.Time
	unreachable bool // dials fail

	take    func() int         // how many bytes a connection takes or gives in one call
	tamper  func(bytes []byte) // is shown what a has written, in order
	copies  func(d []byte) int // how many of a datagram arrive
	late    func() bool        // whether a datagram waits for the next step
	waiting []func()
}

// A frameEnd is a hop, with the Sockets and the Receiver of its Port.
type frameEnd struct {
	*Hop
	d    *duplex
	far  *frameEnd
	pool packet.Pool
	sent map[wire.Block]int // the length of each frame
	got  []wire.Block

	place    func(head *wire.Data, length int) *packet.Fragment
	keep     func(*packet.Fragment) bool
	received func()
}

type connection struct {
	opening wire.Opening
	ends    [2]*Stream // a's and b's; nil before it is accepted, and after a hang-up
	unread  [2][]byte  // by each
	woken   [2]bool
	full    [2]bool // that end can write nothing
	open    bool
	reset   bool
}

func newDuplex(t *testing.T, sealed bool) *duplex {
	d := &duplex{
		t: t, take: func() int { return math.MaxInt }, tamper: func([]byte) {}, copies: func([]byte) int { return 1 }, late: func() bool { return false },
	}
	d.a, d.b = d.newEnd(0, sealed), d.newEnd(1, sealed)
	d.a.far, d.b.far = d.b, d.a
	return d
}

func (d *duplex) newEnd(rank wire.Rank, sealed bool) *frameEnd {
	e := &frameEnd{d: d, sent: map[wire.Block]int{}, received: func() {}}
	e.place = func(head *wire.Data, length int) *packet.Fragment { return e.pool.Get(&head.Label, length) }
	p := NewPort(packet.NewOutbox(), roomy)
	p.Pool, p.Sockets, p.Receiver, p.StreamsFor = &e.pool, e, e, func(*Hop) int { return 1 - int(rank) }
	cfg := Config{Self: wire.Sender{Rank: rank}, Size: 2, First: math.MaxUint32 - 100, Path: somewhere, Datagram: ethernet, Rank: 1 - rank}
	if sealed {
		cfg.Seal = seal.New(wire.Key("the key of both ends"), seal.Uplink, rank == 0)
	}
	e.Hop = p.Open(cfg)
	return e
}

// connectedDuplex returns one whose stream is up.
func connectedDuplex(t *testing.T, sealed bool) *duplex {
	d := newDuplex(t, sealed)
	d.a.DialStreams(d.now)
	d.run(10 * ms)
	require.Equal(t, [2]int{1, 1}, [2]int{d.a.Streams(), d.b.Streams()})
	return d
}

func plainAndSealed(t *testing.T, test func(t *testing.T, sealed bool)) {
	t.Run("plain", func(t *testing.T) { test(t, false) })
	t.Run("sealed", func(t *testing.T) { test(t, true) })
}

var noise = func() []byte {
	b := make([]byte, 2*wire.MaxFrame)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}()

// payloadOf is not to be changed.
func payloadOf(block wire.Block, length int) []byte { return noise[block:][:length] }

func frameLabel(block wire.Block, length int, streamed bool) *wire.Label {
	return &wire.Label{
		Kind: wire.KindResult, Block: block, Width: uint32(length), Frame: true, Streamed: streamed, Ranks: wire.Only(0),
		Signature: wire.Signature{Collective: wire.AllReduce, Type: wire.Uint8, Op: wire.Sum, Count: 1 << 40},
	}
}

func (e *frameEnd) nextLabel(length int, streamed bool) *wire.Label {
	block := wire.Block(len(e.sent))
	e.sent[block] = length
	return frameLabel(block, length, streamed)
}

func (e *frameEnd) queue(streamed bool, lengths ...int) {
	for _, length := range lengths {
		label := e.nextLabel(length, streamed)
		e.give(e.pool.Copy(label, payloadOf(label.Block, length)))
	}
}

func (e *frameEnd) give(f *packet.Fragment) {
	e.Send(f)
	f.Release()
}

func (e *frameEnd) Dial(s *Stream, _ netip.AddrPort, _ wire.Sender, opening wire.Opening) {
	e.d.dials = append(e.d.dials, e.d.now)
	e.d.connections = append(e.d.connections, &connection{opening: opening, ends: [2]*Stream{s}})
}

func (e *frameEnd) Wake(s *Stream) {
	for _, c := range e.d.connections {
		if i := slices.Index(c.ends[:], s); i >= 0 {
			c.woken[i] = true
		}
	}
}

func (e *frameEnd) Hangup(s *Stream) {
	for _, c := range e.d.connections {
		if i := slices.Index(c.ends[:], s); i >= 0 {
			c.ends[i], c.reset = nil, true
		}
	}
}

func (e *frameEnd) Place(_ packet.Time, _ *Hop, head *wire.Data, length int) *packet.Fragment {
	return e.place(head, length)
}

func (e *frameEnd) Frame(_ packet.Time, _ *Hop, d *wire.Data) {
	if !bytes.Equal(payloadOf(d.Block, e.far.sent[d.Block]), d.Payload) {
		e.d.t.Fatalf("frame %d has come with other bytes than were sent", d.Block)
	}
	e.got = append(e.got, d.Block)
	e.received()
}

func (e *frameEnd) arrive(datagram []byte) {
	t, now := e.d.t, e.d.now
	b, err := e.Open(datagram)
	if err != nil { // a copy
		return
	}
	var segment wire.Segment
	var ack wire.Ack
	var d wire.Data
	switch {
	case segment.Parse(b) == nil:
		content, err := e.Assemble(now, &segment, false, e.keep, &d)
		if err != nil {
			t.Fatal(err)
		}
		if content != nil {
			e.Frame(now, e.Hop, &d)
			content.Release()
		}
	case ack.Parse(b) == nil:
		e.Acknowledged(now, &ack)
	case d.Parse(b) == nil && e.Accept(now, &d.HopHeader):
		e.Frame(now, e.Hop, &d)
	}
}

func (e *frameEnd) transmit() {
	d := e.d
	post := func(_ packet.Path, b []byte) {
		if len(b) > ethernet {
			d.t.Fatalf("a datagram has %d bytes", len(b))
		}
		for range d.copies(b) {
			own := slices.Clone(b)
			d.waiting = append(d.waiting, func() { e.far.arrive(own) })
		}
	}
	if d.now >= e.port.Deadline() {
		e.port.Expire(d.now)
	}
	for more := true; more; e.port.out.Drain(post) {
		more = e.port.Transmit(d.now)
	}
}

func (d *duplex) connect(c *connection) {
	if d.unreachable {
		c.reset = true
		return
	}
	salt := payloadOf(wire.Block(len(d.dials)), 2*wire.SaltLen)
	c.open, c.ends[1] = true, d.b.AcceptStream(d.now, &c.opening)
	c.ends[0].Connected(d.now, salt)
	c.ends[1].Connected(d.now, salt)
}

func (d *duplex) write(c *connection, i int) {
	all := bytes.Join(c.ends[i].Unsent(d.now, make([][]byte, 0, 8)), nil)
	taken := all[:min(len(all), d.take())]
	if c.full[i] {
		taken = nil
	}
	if i == 0 {
		d.tamper(taken)
	}
	c.unread[1-i] = append(c.unread[1-i], taken...)
	c.woken[i] = c.ends[i].Wrote(len(taken))
}

func (d *duplex) read(c *connection, i int) {
	s, available := c.ends[i], c.unread[i][:min(len(c.unread[i]), d.take())]
	payload, preamble := s.Space()
	n := copy(payload, available)
	n += copy(preamble, available[n:])
	c.unread[i] = c.unread[i][n:]
	if n > 0 {
		s.Filled(n)
		_ = s.Deliver(d.now) // an error shows as a hang-up
	}
}

// step takes a millisecond, in which each end of a connection writes once and reads once.
func (d *duplex) step() {
	d.a.transmit()
	d.b.transmit()
	d.now += ms
	due := d.waiting
	d.waiting = nil
	for _, arrive := range due {
		if d.late() {
			d.waiting = append(d.waiting, arrive)
		} else {
			arrive()
		}
	}
	for _, c := range d.connections {
		if !c.open && !c.reset {
			d.connect(c)
		}
		for i := range c.ends {
			if c.ends[i] != nil && c.reset {
				c.ends[i].Lost(d.now)
			}
			if c.ends[i] != nil && c.woken[i] {
				d.write(c, i)
			}
			if c.ends[i] != nil {
				d.read(c, i)
			}
		}
	}
	d.connections = slices.DeleteFunc(d.connections, func(c *connection) bool { return c.ends == [2]*Stream{} })
}

func (d *duplex) run(length time.Duration) {
	for end := d.now + length; d.now < end; {
		d.step()
	}
}

func (d *duplex) runUntil(what string, done func() bool) {
	d.t.Helper()
	for end := d.now + 5*time.Minute; !done(); d.step() {
		if d.now >= end {
			d.t.Fatal("waited in vain until", what)
		}
	}
}

func (d *duplex) quiesce() {
	d.t.Helper()
	d.runUntil("nothing is held or waited for", func() bool {
		return d.a.pool.Held()+d.b.pool.Held()+len(d.a.port.scheduler.busy)+len(d.b.port.scheduler.busy) == 0
	})
	for _, e := range []*frameEnd{d.a, d.b} {
		require.Equal(d.t, e.Reading(d.now).Busy, e.Reading(d.now+time.Hour).Busy, "the meter must know that nothing is outstanding")
	}
}

// finish checks that every frame arrives, and returns how many did so again.
func (d *duplex) finish() (repeats int) {
	d.t.Helper()
	d.quiesce()
	for _, e := range []*frameEnd{d.a, d.b} {
		require.Len(d.t, slices.Compact(slices.Sorted(slices.Values(e.got))), len(e.far.sent))
		repeats += len(e.got) - len(e.far.sent)
	}
	return repeats
}

// anyLengths are mostly short.
func anyLengths(r *rand.Rand, n, most int) (lengths []int) {
	for range n {
		lengths = append(lengths, 1+r.IntN(1+most>>r.IntN(12)))
	}
	return lengths
}
