package relay

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/qos"
	"github.com/braid-collectives/braid/wire"
)

// A script is the choices that a fuzzed run makes. Once it is used up, all are the first.
type script []byte

func (s *script) below(n int) int {
	v := 0
	for span := 1; span < n && len(*s) > 0; span <<= 8 {
		v, *s = v<<8|int((*s)[0]), (*s)[1:]
	}
	return v % n
}

func (s *script) oneIn(n int) bool { return s.below(n) == n-1 }

func oneOf[T any](s *script, values ...T) T { return values[s.below(len(values))] }

func (s *script) rank(size int) wire.Rank {
	return wire.Rank(oneOf(s, 0, 1, 2, 0, 1, 2, size-1, size, s.below(size)))
}

func (s *script) ranks(size int) wire.RankSet {
	if s.oneIn(4) {
		return wire.Everyone(size)
	}
	set := wire.Only(s.rank(size))
	for range oneOf(s, 0, 0, 0, 1, 12) {
		more := wire.Only(wire.Rank(s.below(size)))
		set.Add(&more)
	}
	return set
}

func (s *script) signature(size int) wire.Signature {
	sig := wire.Signature{
		Collective: oneOf(s, wire.AllReduce, wire.AllReduce, wire.AllReduce+wire.Collective(s.below(int(wire.Recv)))),
		Type:       oneOf(s, wire.Float32, wire.Float16, wire.Type(1+s.below(12))),
		Count:      oneOf[uint64](s, 1<<20, 1<<20, 0, 1, 7, 1<<48-1, uint64(s.below(5000))),
	}
	switch {
	case sig.Collective == wire.Barrier:
		return wire.Signature{Collective: wire.Barrier, Type: wire.Uint8}
	case sig.Reduces():
		sig.Op = oneOf(s, wire.Sum, wire.Avg, wire.Op(s.below(12)))
		if !sig.Op.ValidFor(sig.Type) {
			sig.Op = wire.Max
		}
		sig.Reproducible = s.oneIn(4) && sig.Op.NeedsExact(sig.Type)
		if code := wire.Code(s.below(8)); code.Shortens(sig.Op, sig.Type) && !sig.Reproducible {
			sig.Code, sig.Waived = code, s.oneIn(4)
		}
	}
	if sig.Rooted() {
		sig.Root = s.rank(size)
	}
	return sig
}

// A fuzzer plays the members of some jobs, and a neighbouring switch, against the first of three linked switches.
type fuzzer struct {
	*web
	script
	t         *testing.T
	members   []*rank
	neighbour *rank
	labels    map[wire.Token]wire.Label // the latest, so that further packets meet it in a slot
	version   uint64
	streams   *fuzzedStreams // of the first switch
}

const neighbourID = 77

func newFuzzer(t *testing.T, choices []byte) *fuzzer {
	z := &fuzzer{script: choices, t: t, labels: map[wire.Token]wire.Label{}}
	z.web = newWeb(t, [][]int{{1, 2}, {2}, {}}, 0, func(cfg *Config) {
		cfg.Reports = true
		cfg.Static = z.oneIn(4)
	})
	z.streams = &fuzzedStreams{of: map[*rank]*hop.Stream{}}
	z.switches[0].UseStreams(func(wire.Key) hop.Sockets { return z.streams })
	for i, size := range []int{3, 5, 700} {
		datagram := oneOf[uint16](&z.script, 1472, wire.MaxDatagram, wire.MinDatagram, 200)
		for r := range wire.Rank(3) {
			m := z.switches[oneOf(&z.script, 0, 0, 1)].rank(7400+wire.Epoch(i), r, size)
			m.request.Datagram = datagram
			m.attach()
			z.members = append(z.members, m)
		}
	}
	z.neighbour = z.switches[0].rank(7000, 0, 1)
	z.link()
	z.wait(20 * ms)
	return z
}

// ask makes a request of the handshake, and returns the answer if there is one.
func (z *fuzzer) ask(r *rank, nonce wire.Nonce, m wire.Message) wire.Message {
	var answer wire.Handshake
	for range 2 { // the first is challenged
		r.take()
		r.say(testKey.AppendHandshake(nil, wire.Handshake{Nonce: nonce, Cookie: answer.Cookie, Message: m}))
		for _, b := range r.take() {
			if h, err := wire.ParseHandshake(b); err == nil {
				answer = h
			}
		}
	}
	return answer.Message
}

func (z *fuzzer) link() {
	n := z.neighbour
	n.request.Attempt++
	if m, ok := z.ask(n, neighbourID, &wire.Peer{Attempt: n.request.Attempt}).(*wire.Peered); ok {
		n.Sender, n.session, n.seq = wire.Sender{Token: testKey.Token(m.Epoch), Switch: true}, wire.Seq(m.Epoch), wire.Seq(m.Epoch)
		z.state(wire.Record{RecordKey: wire.RecordKey{Origin: neighbourID, Topic: wire.TopicLinks}, Links: &wire.Links{Neighbours: []wire.Nonce{n.self.ID}}})
	}
}

func (z *fuzzer) state(r wire.Record) {
	z.version++
	r.Version = z.version
	z.neighbour.say(wire.AppendControl(nil, z.neighbour.Sender, &wire.Flood{Seq: wire.Seq(z.version), Records: []wire.Record{r}}))
}

func (z *fuzzer) anySwitch() wire.Nonce {
	return oneOf(&z.script, neighbourID, neighbourID+1, z.switches[0].self.ID, z.switches[1].self.ID, z.switches[2].self.ID, 0)
}

func (z *fuzzer) flood(of *rank) {
	s := &z.script
	r := wire.Record{RecordKey: wire.RecordKey{Origin: z.anySwitch(), Topic: oneOf(s, wire.TopicRanks, wire.TopicLinks, wire.TopicName)}}
	r.ID = oneOf(s, uint64(of.Token), 0, 1)
	size := oneOf(s, of.request.Size, of.request.Size, 1, wire.MaxRanks)
	switch {
	case s.oneIn(5): // it is withdrawn
	case r.Topic == wire.TopicRanks:
		r.Ranks = &wire.Presence{Size: size, Datagram: oneOf(s, of.request.Datagram, 0, wire.MaxDatagram), Ranks: oneOf(s, s.ranks(size), wire.RankSet{})}
	case r.Topic == wire.TopicLinks:
		r.Links = &wire.Links{Draining: s.oneIn(4), Neighbours: []wire.Nonce{z.anySwitch(), z.anySwitch(), z.anySwitch()}}
	default:
		r.Name = &wire.Claim{Job: "/job"}
	}
	z.state(r)
}

func (z *fuzzer) label(of *rank) wire.Label {
	s, size := &z.script, of.request.Size
	l, known := z.labels[of.Token]
	if !known || s.oneIn(3) {
		l = wire.Label{Signature: s.signature(size), Operation: wire.Operation(s.below(2)), Leader: s.rank(size)}
		widest := l.Signature.Width(int(of.request.Datagram) - wire.DataHeaderLen(size))
		l.Width = uint32(max(1, oneOf(s, widest, widest, widest+1, 2*widest, 1, 8, s.below(widest+2))))
		l.Block = oneOf(s, 0, 1, l.Signature.Blocks(int(l.Width))-1)
	}
	l.Kind, l.Ranks = oneOf(s, wire.KindPartial, wire.KindPartial, wire.KindResult), oneOf(s, wire.Only(of.Rank), s.ranks(size))
	l.Wide = l.Kind == wire.KindPartial && l.Signature.Reduces() && s.oneIn(3)
	l.Short, l.Bypass = l.Signature.Finishable(int(l.Width)) && s.oneIn(3), oneOf[uint8](s, 0, 0, 0, 1, wire.MaxBypass)
	z.labels[of.Token] = l
	return l
}

func payloadLength(l *wire.Label, single bool) int {
	sig, blocks := l.Signature, l.Signature.BlocksPerDatagram()
	if l.Wide || single && l.Kind == wire.KindPartial {
		blocks = 1
	}
	_, elements := sig.Span(l.Block, blocks, int(l.Width))
	switch {
	case l.Kind == wire.KindPartial && !sig.Reduces(), l.Kind == wire.KindResult && sig.Collective == wire.ReduceScatter:
		return 0
	case l.Wide:
		return sig.BlockLen(elements, true)
	}
	return sig.PayloadLen(elements, int(l.Width))
}

func (z *fuzzer) data(from, of *rank) {
	s, l := &z.script, z.label(of)
	if l.Frame && !s.oneIn(8) { // only one with no payload may be a datagram
		delete(z.labels, of.Token)
		l = z.label(of)
	}
	header := wire.HopHeader{
		Sender: from.Sender, QP: uint8(s.below(256)), Level: uint8(s.below(wire.Levels)), HopLimit: oneOf[uint8](s, 15, 15, 2, 1),
		AckNow: s.oneIn(2), Shared: s.oneIn(30),
	}
	header.Token = of.Token
	from.seq += oneOf[wire.Seq](s, 0, 0, 0, 0, 0, 0, 0, 0, 3, math.MaxUint32)
	values, single, path := rand.NewChaCha8([32]byte{byte(s.below(256))}), s.oneIn(4), from.path
	path.Marked = s.oneIn(8)
	cut := s.oneIn(8)
	for range oneOf(s, 1, 1, 1, 1, 2, 70) {
		payload := make([]byte, payloadLength(&l, single))
		_, _ = values.Read(payload)
		header.Seq = from.seq
		datagram := wire.AppendData(nil, of.request.Size, &header, &l, payload, wire.PayloadCRC(payload))
		if cut {
			for piece, more := wire.Cut(datagram, wire.MinDatagram), true; more; more = piece.Next(datagram) {
				from.Receive(from.now, path, piece.Append(nil))
			}
		} else {
			from.Receive(from.now, path, datagram)
		}
		from.seq++
		l.Block = (l.Block + 1) % l.Signature.Blocks(int(l.Width))
	}
}

// acknowledge answers the latest data in the inbox, or numbers near it.
func (z *fuzzer) acknowledge(r *rank) {
	s := &z.script
	ack := wire.Ack{
		Sender: r.Sender, Next: r.session, Credit: oneOf[uint16](s, math.MaxUint16, 100, 0), Delay: oneOf(s, 0, ms, 4*time.Second),
		Stamp: uint32(s.below(1 << 24)), Heard: uint8(s.below(256)), Marked: oneOf[uint8](s, 0, 0, 9), QP: oneOf(s, 0, uint8(s.below(256))),
	}
	var d wire.Data
	for _, b := range r.take() {
		if d.Parse(b) == nil && !d.Shared {
			ack.Next = d.Seq + 1
		}
	}
	ack.Count = oneOf(s, 0, 0, 1, wire.MaxAckRanges)
	ack.Next += oneOf[wire.Seq](s, 0, 0, 0, 1, 1<<31) - wire.Seq(2*ack.Count)
	for i := range uint16(ack.Count) {
		ack.Ranges[i].Start, ack.Ranges[i].End = 2*i+1, 2*i+2
	}
	r.say(ack.Append(nil))
}

func (z *fuzzer) party(size int) wire.Party {
	return oneOf(&z.script, wire.Party{Rank: z.script.rank(size)}, wire.Party{Switch: z.anySwitch()})
}

func (z *fuzzer) control(from, of *rank) wire.Message {
	s, size := &z.script, of.request.Size
	long := oneOf(s, 0, ms, math.MaxInt64)
	switch s.below(5) {
	case 0:
		return &wire.Poll{Session: from.session, Leave: s.oneIn(8)}
	case 1:
		return &wire.Pulse{
			Ask: s.oneIn(4), Reply: s.oneIn(2), Leave: s.oneIn(20), Stamp: oneOf(s, uint64(from.now), 0, math.MaxUint64),
			Loads: []wire.Load{{Switch: z.anySwitch(), Nanos: oneOf[uint32](s, 1, math.MaxUint32)}},
		}
	case 2:
		return &wire.Report{
			Job: of.Token, To: s.rank(size), HopLimit: uint8(s.below(256)), From: z.party(size), Span: long,
			Hops: []wire.HopReport{{To: z.party(size), Packets: oneOf[uint32](s, 0, math.MaxUint32), Busy: long, Delay: long}},
		}
	case 3:
		verdict := wire.Finding{Kind: "late", Ranks: []wire.Rank{s.rank(size)}}
		return &wire.Findings{Job: of.Token, Judge: s.rank(size), Round: wire.Seq(s.below(256)), Verdicts: []wire.Finding{verdict}}
	}
	farewell := &wire.Farewell{Job: of.Token, Cause: oneOf(s, 0, wire.Lost, wire.Aborted), Ranks: []wire.Rank{s.rank(size)}}
	mtu := &wire.MTUProbe{Reply: s.oneIn(2), Rail: uint8(s.below(2)), Round: uint8(s.below(3)), Reached: oneOf[uint16](s, 0, 600, math.MaxUint16)}
	return oneOf[wire.Message](s, &wire.Flood{Seq: wire.Seq(s.below(4))}, &wire.Roster{}, &wire.Repair{}, &wire.Probe{}, mtu, farewell)
}

func (z *fuzzer) attach(r *rank) {
	s, request := &z.script, r.request
	r.request.Attempt += oneOf[uint32](s, 1, 0)
	request.Attempt, request.Length = r.request.Attempt, oneOf(s, 0, int(request.Datagram))
	if s.oneIn(4) {
		request.Size, request.Datagram = oneOf(s, 3, wire.MaxRanks), oneOf[uint16](s, 0, 1, wire.MaxDatagram)
	}
	asker := *r
	asker.path.Remote = oneOf(s, r.path.Remote, meshAddr(100+s.below(12)), z.neighbour.path.Remote)
	if m, ok := z.ask(&asker, 1, &request).(*wire.Attached); ok && m.Session != r.session {
		r.session, r.seq = m.Session, m.Session
	}
}

func (z *fuzzer) step() {
	s := &z.script
	of := oneOf(s, z.members...)
	from := oneOf(s, of, of, z.neighbour)
	switch n := s.below(38); {
	case n >= 35:
		z.segments(from, of)
	case n >= 32:
		z.stream(from, of)
	case n < 13:
		z.data(from, of)
	case n < 17:
		z.acknowledge(from)
	case n < 21:
		from.say(wire.AppendControl(nil, from.Sender, z.control(from, of)))
	case n < 24:
		z.flood(of)
	case n < 26:
		z.attach(of)
	case n < 27:
		z.link()
	case n < 28:
		policy, err := qos.Parse("policy", "version 1\n"+oneOf(s, "", "rate 1gbit\n"), nil)
		require.NoError(z.t, err)
		from.SetPolicy(from.now, oneOf(s, nil, policy))
		for _, j := range from.jobs.Sorted() {
			from.reporter.Diagnosis(from.now, j)
		}
	case n < 29 && s.oneIn(30):
		from.Drain(from.now)
	default:
		z.wait(oneOf(s, ms, 3*ms, 3*ms, 10*ms, 10*ms, 120*ms))
	}
	from.flush()
	z.serveStreams()
}

// check sees that a switch sends only what its receiver can parse.
func (z *fuzzer) check(datagram []byte) {
	kind, _, err := wire.Peek(datagram)
	switch {
	case err != nil:
	case kind.Handshake():
		_, err = wire.ParseHandshake(datagram)
	case kind == wire.KindPartial || kind == wire.KindResult:
		err = new(wire.Data).Parse(datagram)
	case kind == wire.KindAck:
		err = new(wire.Ack).Parse(datagram)
	case kind == wire.KindPiece:
		err = new(wire.Piece).Parse(datagram)
	case kind == wire.KindSegment:
		err = new(wire.Segment).Parse(datagram)
	case kind == wire.KindNumbering:
		err = new(wire.Numbering).Parse(datagram)
	default:
		_, err = wire.ParseControl(datagram)
	}
	if err != nil || len(datagram) > wire.MaxDatagram {
		z.t.Fatalf("a switch has sent %d bytes of kind %d: %v: %x", len(datagram), kind, err, datagram[:min(len(datagram), 160)])
	}
}

func runScript(t *testing.T, choices []byte) Stats {
	z := newFuzzer(t, choices)
	for _, f := range z.switches {
		f.sent = z.check
	}
	for len(z.script) > 0 {
		z.step()
	}
	for _, f := range z.switches { // each is left alone, and must let go of everything
		f.wait(time.Minute)
		require.Zero(t, f.Stats().Fragments)
		require.Zero(t, f.Stats().Jobs)
		f.fabric.Records.Fits(0) // its own record of links stays
		require.Zero(t, f.pool.Booked()+f.upkeep.memory.Caches.Claimed()+f.upkeep.memory.Sessions.Claimed())
	}
	require.Empty(t, z.streams.open)
	return z.switches[0].Stats()
}

func randomScript(seed uint64) []byte {
	choices := make([]byte, 4096)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(choices)
	return choices
}

func TestWellFormedPacketsOfALiveEpochDoNoHarm(t *testing.T) {
	var all Stats
	for seed := range uint64(30) {
		t.Logf("seed %d", seed)
		stats := runScript(t, randomScript(seed))
		all.Add(&stats)
	}
	for _, reached := range []uint64{all.Slots.Merged, all.Slots.Expired, all.Finished, all.Results, all.Hops.Resent, all.Hops.Streamed, all.Hops.Frames - all.Hops.Streamed, all.Hops.StreamsLost} {
		require.Positive(t, reached)
	}
}

func FuzzSwitch(f *testing.F) {
	f.Add(randomScript(0)[:1024])
	f.Fuzz(func(t *testing.T, choices []byte) { runScript(t, choices) })
}
