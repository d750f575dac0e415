package wire

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"flag"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite testdata/golden.txt")

const testEpoch Epoch = 0x0123456789abcdef

var (
	testKey    = Key("0123456789abcdef")
	fromRank   = Sender{Token: testKey.Token(testEpoch), Rank: 2}
	fromSwitch = Sender{Token: testKey.Token(testEpoch), Switch: true}
	fromShard  = Sender{Token: testKey.Token(testEpoch), Switch: true, Shard: 3}
	testCard   = Card{Nonce: 0xa1a2a3a4a5a6a7a8, Host: 0xb1b2b3b4b5b6b7b8, Leaf: 0xc1c2c3c4c5c6c7c8, Name: "gpu-17", Rails: []Rail{
		{netip.MustParseAddrPort("192.0.2.1:4000"), 1472}, {netip.MustParseAddrPort("[2001:db8::1]:4001"), 8952},
	}}
)

// dataPacket is a Data with the size of job that gives its header's length.
type dataPacket struct {
	size int
	Data
}

type controlPacket struct {
	from Sender
	Message
}

type example struct {
	name   string
	packet any // a dataPacket, Ack, Numbering, Piece, Segment, controlPacket or Handshake
}

func setOf(ranks ...Rank) (s RankSet) {
	for _, r := range ranks {
		only := Only(r)
		s.Add(&only)
	}
	return s
}

func data(size int, link HopHeader, label Label, payload ...byte) dataPacket {
	return dataPacket{size, Data{link, label, append([]byte{}, payload...), PayloadCRC(payload), nil}}
}

func dataExamples() []example {
	up, down := HopHeader{Sender: fromRank, Seq: 0x01020304, HopLimit: 15, AckNow: true}, HopHeader{Sender: fromSwitch, Seq: 9}
	sum := Signature{Collective: AllReduce, Type: Int32, Op: Sum, Count: 6}
	avg := Signature{Collective: AllReduce, Type: Float16, Op: Avg, Count: 3, Tag: TagFused | 0x01020304}
	broadcast := Signature{Collective: Broadcast, Type: Uint8, Count: 3, Root: 700}
	exact := Signature{Collective: ReduceScatter, Type: Float32, Op: Sum, Count: 2, Reproducible: true}
	ack := Ack{Sender: fromRank, Next: 0x01020304, Credit: 144, Delay: 250 * time.Microsecond, Stamp: 0x0a0b0c0d, Punctuality: 3, Count: 2}
	ack.Ranges[0].Start, ack.Ranges[0].End, ack.Ranges[1].Start, ack.Ranges[1].End = 1, 3, 7, 8
	return []example{
		{"partial", data(8, up, Label{7, sum, 1, 4, 5, KindPartial, false, false, 0, 0, 0, 0, false, false, Only(2), false}, 1, 0, 0, 0, 2, 0, 0, 0)},
		{"partial-two-blocks", data(8, up, Label{7, avg, 0, 2, 5, KindPartial, false, false, 0, 0, 0, 0, false, false, Only(2), false}, 0, 0x3c, 0, 0x40, 0, 0x42)},
		{"partial-wide", data(40, down, Label{7, avg, 1, 2, 5, KindPartial, true, false, 0, 0, 0, 0, false, false, setOf(0, 2, 39), false}, 0, 0, 0x80, 0x3f)},
		{"partial-barrier", data(8, up, Label{1, Signature{Collective: Barrier, Type: Uint8}, 0, 1168, 1, KindPartial, false, false, 0, 0, 0, 0, false, false, Only(2), true})},
		{"result-large-job", data(1000, down, Label{7, broadcast, 1, 8, 700, KindResult, false, false, 0, 0, 0, 0, false, false, Everyone(700), false}, 1, 2, 3)},
		{"partial-large-job", data(1000, down, Label{Operation: 300, Signature: Signature{Collective: Barrier, Type: Uint8}, Width: 8, Kind: KindPartial, Ranks: setOf(1, 2, 700)})},
		{"partial-reproducible", data(8, up, Label{7, exact, 0, 1, 5, KindPartial, false, false, 3, 0, 0, 0, false, false, Only(2), false}, 0, 0, 0x80, 0x3f, 0, 0, 0, 0x40)},
		{"result-direct-reduce-scatter", data(8, up, Label{7, exact, 0, 1, 2, KindResult, false, true, 0, 2, 0, 0, false, false, setOf(0, 4), false})},
		{"partial-recv", data(8, up, Label{3, Signature{Collective: Recv, Type: Int64, Count: 5}, 0, 1, 2, KindPartial, false, false, 0, 0, 0, 0, false, false, Only(6), false})},
		{"ack", ack},
		{"result-shared", data(8, HopHeader{Sender: fromShard, Seq: 129, Shared: true}, Label{7, sum, 1, 4, 5, KindResult, false, false, 0, 0, 0, 0, false, false, Everyone(5), false}, 1, 0, 0, 0, 2, 0, 0, 0)},
		{"piece", Piece{Sender: fromRank, ID: 0x01020304, Length: 11, Index: 2, Count: 3, Part: []byte{9, 10, 11}}},
		{"result-proposal", data(8, up, Label{Operation: 7, Signature: sum, Block: 1, Width: 4, Kind: KindResult, Proposal: 0x4d, Scale: 3, Ranks: setOf(1, 2)}, 1, 0, 0, 0, 2, 0, 0, 0)},
		{"partial-ready-for-frames", data(8, up, Label{Operation: 7, Signature: Signature{Collective: Broadcast, Type: Uint8, Count: 1 << 20}, Width: 1 << 17, Leader: 7, Kind: KindPartial, Frame: true, Streamed: true, Ranks: Only(2)})},
		{"segment", Segment{Sender: fromRank, Seq: 0x01020304, QP: 1, AckNow: true, Length: 11, Index: 2, Count: 3, Part: []byte{9, 10, 11}}},
		{"numbering-before", Numbering{Sender: fromShard, Run: 128, Packets: 2, Length: 40, Count: 1, Recipients: [MaxRecipients]Recipient{{1, 0x01020304, 0, true}}}},
		{"opening", controlPacket{fromRank, &Opening{To: 5, Session: 0x01020304, Salt: [SaltLen]byte([]byte("sixteen byte tag"))}}},
		{"mtu-probe", controlPacket{fromRank, &MTUProbe{Rail: 1, Round: 7, Length: 32}}},
		{"numbering", Numbering{Sender: fromShard, Run: 128, Packets: 2, Count: 2, Recipients: [MaxRecipients]Recipient{{1, 0x01020304, 0, true}, {4, 9, 33, false}}}},
	}
}

func controlExamples() []example {
	fault := &Fault{Cause: Mismatched, Origin: 1, Operation: 9, Ranks: []Rank{0, 1, 2, 5}, Reason: "why", Calls: []Call{
		{Signature{Collective: AllReduce, Type: Float32, Op: Max, Count: 10}, []Rank{3}},
	}}
	decision := &Decision{Epoch: 0xfedcba9876543210, Incomplete: 9, Gone: []Rank{0, 3, 4}, Newcomers: []Card{testCard}}
	return []example{
		{"probe", controlPacket{fromRank, &Probe{To: 5, Rail: 1, Status: Status{Entered: 4, Completed: 3, Alarm: true}, Received: 2, Length: 56}}},
		{"probe-fault", controlPacket{fromRank, &Probe{
			Reply: true, To: 5, Reached: 48, Stamp: 0x0a0b0c0d, Status: Status{Broken: true, Leaving: true}, Fault: fault, Length: 97,
		}}},
		{"repair", controlPacket{fromRank, &Repair{Partials: true, Operation: 7, Block: 44, Datagrams: 0b1011}}},
		{"vote-prepare", controlPacket{fromRank, &Vote{Phase: Prepare, Ballot: MaxRanks + 2}}},
		{"vote-promise", controlPacket{fromRank, &Vote{Phase: Promise, Ballot: 2 * MaxRanks, Prior: MaxRanks + 2, Decision: decision}}},
		{"poll", controlPacket{fromRank, &Poll{Leave: true, Session: 0x01020304}}},
		{"roster", controlPacket{fromSwitch, &Roster{Service: Service{true, 1, 18, "why"}, Draining: true, Crowded: true, Session: 0x01020304, Version: 3, Ranks: Everyone(70)}}},
		{"roster-unknown", controlPacket{fromSwitch, &Roster{Unknown: true, Session: 0x01020304}}},
		{"report", controlPacket{fromRank, &Report{
			Job: fromRank.Token, To: 7, From: Party{Rank: 2}, Name: "gpu-17", Span: time.Second / 2, Buffer: 1 << 22, Entered: 4, Completed: 3,
			Inside: time.Second, Outside: 5, Still: time.Millisecond, Lopsided: true, Narrow: &Narrow{Party{Rank: 5}, 1472, 8972},
			Hops: []HopReport{{To: Party{Switch: 0x1122334455667788}, Packets: 900, Resent: 2, Busy: time.Second / 4, Delay: time.Millisecond, Large: true}},
		}}},
		{"farewell", controlPacket{fromRank, &Farewell{
			Job: fromRank.Token, Cause: Lost, Resumed: true, Worth: Worth{Moved: 1000, Ring: 1750},
			Culprit: "rank 1", Evidence: "why", Ranks: []Rank{1}, Nodes: []string{"gpu-16"},
		}}},
		{"findings", controlPacket{fromRank, &Findings{Job: fromRank.Token, Judge: 2, Round: 9, Verdicts: []Finding{
			{Kind: "hung-outside", Culprit: "rank 1", Evidence: "why", Ranks: []Rank{1}, Nodes: []string{"gpu-16"}},
		}}}},
	}
}

func handshakeExamples() []example {
	nonce, cookie := testCard.Nonce, Cookie([]byte("sixteen byte tag"))
	return []example{
		{"lookup", Handshake{Nonce: nonce, Message: &Lookup{Job: "demo"}}},
		{"lookup-claim", Handshake{Nonce: nonce, Cookie: cookie, Message: &Lookup{Job: "demo", Claim: &testCard}}},
		{"join", Handshake{Nonce: nonce, Encrypts: true, Cookie: cookie, Message: &Join{Owner: 0x1122334455667788, Size: 8, Rank: 2, First: 4, Card: testCard}}},
		{"attach", Handshake{Nonce: nonce, Cookie: cookie, Message: &Attach{Epoch: testEpoch, Job: "demo", Node: "gpu-17", Size: 8, Rank: 2, Attempt: 1, Datagram: 1472, Level: 2, Length: 88}}},
		{"wait", Handshake{Nonce: nonce, Cookie: cookie, Message: &Wait{Job: "demo", Node: "gpu-17", Size: 8, Rank: 2, Missing: []Rank{1, 4, 5}, Words: "why"}}},
		{"challenge", Handshake{Nonce: nonce, Cookie: cookie, Message: &Challenge{}}},
		{"bad-key", Handshake{Nonce: nonce, Message: &BadKey{}}},
		{"refusal", Handshake{Nonce: nonce, Message: &Refusal{Reason: "no"}}},
		{"found", Handshake{Nonce: nonce, Message: &Found{Owner: &testCard}}},
		{"waiting", Handshake{Nonce: nonce, Message: &Waiting{Missing: []Rank{1, 4, 5, 6}}}},
		{"page", Handshake{Nonce: nonce, Message: &Page{Epoch: testEpoch, Size: 5, First: 4, Cards: []Card{testCard}}}},
		{"attached", Handshake{Nonce: nonce, Shard: 2, Message: &Attached{Epoch: testEpoch, Switch: 0x99, Further: 3, NIC: 2, Attempt: 1, Session: 0x01020304, Name: "s0", Length: 88}}},
	}
}

func fabricExamples() []example {
	cookie := Cookie([]byte("sixteen byte tag"))
	return []example{
		{"peer", Handshake{Nonce: testCard.Nonce, Cookie: cookie, Message: &Peer{Attempt: 1, Name: "s0"}}},
		{"peered", Handshake{Nonce: testCard.Nonce, Message: &Peered{Switch: 0x77, Attempt: 1, Epoch: testEpoch, Name: "s1"}}},
		{"survey", Handshake{Nonce: testCard.Nonce, Cookie: cookie, Message: &Survey{First: 11}}},
		{"surveyed", Handshake{Nonce: testCard.Nonce, Message: &Surveyed{Switch: 0x77, Name: "s1", First: 11, Total: 13, Contacts: []Contact{
			{"s0", &Neighbour{0x99, testCard.Rails[0].Addr}}, {Name: "gpu-17"},
		}}}},
		{"pulse-ask", controlPacket{fromSwitch, &Pulse{Ask: true, Stamp: 5_000_000}}},
		{"pulse-report", controlPacket{fromSwitch, &Pulse{Loads: []Load{{0x77, 12_000_000}}}}},
		{"flood", controlPacket{fromSwitch, &Flood{Seq: 3, Records: []Record{
			{RecordKey: RecordKey{0x99, TopicLinks, 0}, Version: 1, Links: &Links{Draining: true, Neighbours: []Nonce{0x55, 0x77}}},
			{RecordKey: RecordKey{0x99, TopicRanks, 0xabcd}, Version: 2, Ranks: &Presence{Size: 8, Datagram: 1472, Ranks: setOf(0, 1)}},
			{RecordKey: RecordKey{0x99, TopicName, 0x1234}, Version: 3, Name: &Claim{Job: "demo", Owner: testCard}},
			{RecordKey: RecordKey{0x77, TopicName, 0x1234}, Version: 4},
		}}}},
		{"flood-answer", controlPacket{fromSwitch, &Flood{Seq: 3}}},
	}
}

func examples() []example {
	return slices.Concat(dataExamples(), controlExamples(), handshakeExamples(), fabricExamples())
}

func bytesOf(name string) []byte {
	all := examples()
	return encode(nil, all[slices.IndexFunc(all, func(e example) bool { return e.name == name })].packet)
}

func encode(dst []byte, packet any) []byte {
	switch p := packet.(type) {
	case dataPacket:
		return AppendData(dst, p.size, &p.HopHeader, &p.Label, p.Payload, p.PayloadCRC)
	case Ack:
		return p.Append(dst)
	case Numbering:
		return p.Append(dst)
	case Piece:
		return p.Append(dst)
	case Segment:
		b := make([]byte, SegmentHeaderLen+p.Stride())
		copy(b[SegmentHeaderLen:], p.Part)
		p.PutHeader(b, PayloadCRC(b[SegmentHeaderLen:]))
		return append(dst, b...)
	case controlPacket:
		return AppendControl(dst, p.from, p.Message)
	}
	return testKey.AppendHandshake(dst, packet.(Handshake))
}

// decode picks the parser as a receiver does. A data packet is taken to be of a job of the given size.
func decode(b []byte, size int) (any, error) {
	switch kind, sender, err := Peek(b); {
	case err != nil:
		return nil, err
	case kind.Handshake():
		return ParseHandshake(b)
	case kind == KindPartial || kind == KindResult:
		d := dataPacket{size: size}
		err = d.Parse(b)
		return d, err
	case kind == KindAck:
		var a Ack
		err = a.Parse(b)
		return a, err
	case kind == KindPiece:
		var p Piece
		err = p.Parse(b)
		return p, err
	case kind == KindSegment:
		var s Segment
		err = s.Parse(b)
		return s, err
	case kind == KindNumbering:
		var r Numbering
		err = r.Parse(b)
		return r, err
	default:
		m, err := ParseControl(b)
		return controlPacket{sender, m}, err
	}
}

func otherVersion(b []byte) []byte {
	b = slices.Clone(b)
	b[1] = Version + 1
	return b
}

func TestGolden(t *testing.T) {
	var text strings.Builder
	fmt.Fprintf(&text, "# One example of each packet; golden_test.go has their fields. Rewrite with: go test ./wire -run Golden -update\n"+
		"# The key is %q and the epoch %v, so the token is %016x.\n", testKey, testEpoch, fromRank.Token)
	kinds := map[Kind]bool{}
	write := func(name string, b []byte) {
		kinds[Kind(b[6])] = true
		fmt.Fprintf(&text, "\n%s\n", name)
		for at := 0; at < len(b); at += 16 {
			fmt.Fprintf(&text, "%4d  % x\n", at, b[at:min(at+16, len(b))])
		}
	}
	for _, e := range examples() {
		write(e.name, encode(nil, e.packet))
	}
	refusal, _ := RefuseVersion(nil, otherVersion(bytesOf("lookup")))
	write("version-refusal", refusal)
	for k := range 256 {
		require.True(t, kinds[Kind(k)] || newMessage(Kind(k)) == nil, "no example of kind %d", k)
	}
	if *update {
		require.NoError(t, os.WriteFile("testdata/golden.txt", []byte(text.String()), 0o644))
	}
	want, err := os.ReadFile("testdata/golden.txt")
	require.NoError(t, err)
	require.Equal(t, string(want), text.String(), "a change of the format needs a new Version")
}

// The tests below assemble packets from docs/protocol.md, without this package's code.

func unhex(t *testing.T, fields ...string) []byte {
	b, err := hex.DecodeString(strings.Join(fields, ""))
	require.NoError(t, err)
	return b
}

// bitwiseCRC is CRC32C by its definition, as four little-endian bytes.
func bitwiseCRC(parts ...[]byte) []byte {
	crc := ^uint32(0)
	for _, b := range slices.Concat(parts...) {
		crc ^= uint32(b)
		for range 8 {
			crc = crc>>1 ^ 0x82f63b78*(crc&1)
		}
	}
	return []byte{^byte(crc), ^byte(crc >> 8), ^byte(crc >> 16), ^byte(crc >> 24)}
}

func hmacOf(purpose string, message []byte) []byte {
	h := hmac.New(sha256.New, []byte("0123456789abcdef"))
	h.Write(append([]byte(purpose), message...))
	return h.Sum(nil)
}

func TestPartialAsDocumented(t *testing.T) {
	require.Equal(t, unhex(t, "839206e3"), bitwiseCRC([]byte("123456789")), "CRC32C's check value")
	token := hmacOf("braid token", unhex(t, "efcdab8967452301"))[:8]
	header := unhex(t, "20", "02", hex.EncodeToString(token), "0200", // kind, flags, token, rank
		"00", "0f", "04030201", "00", "00", "00", "01", // QP, lane and hop limit, seq, wide, proposal, the set's form, lengths
		"0500", "0400", "13", "02", "01", "06", "07") // leader, width, collective and type, op, block, count, operation
	payload := unhex(t, "01000000", "02000000")
	require.Equal(t, slices.Concat(unhex(t, "bd03"), bitwiseCRC(payload, header), header, payload), bytesOf("partial"))
}

func TestLookupAsDocumented(t *testing.T) {
	signed := unhex(t, "01", "00", "a8a7a6a5a4a3a2a1", strings.Repeat("00", 16), "04", hex.EncodeToString([]byte("demo")), "00", "00")
	signed = append(signed, hmacOf("braid key id", nil)[:4]...)
	checked := slices.Concat(signed, hmacOf("braid handshake", signed)[:16])
	require.Equal(t, slices.Concat(unhex(t, "bd03"), bitwiseCRC(checked), checked), bytesOf("lookup"))
}

func TestRunsAsDocumented(t *testing.T) {
	runs := unhex(t, "0000", "0000", "0600000000000000", "0a00", "0a00", "0000000000000010")
	b := bytesOf("partial-large-job")
	require.Equal(t, byte(20), b[26])
	require.Equal(t, runs, b[38:])
}

func TestNumberingAsDocumented(t *testing.T) {
	token := hmacOf("braid token", unhex(t, "efcdab8967452301"))[:8]
	checked := unhex(t, "2c", "31", hex.EncodeToString(token), "0000", "02", "02", "80000000", // kind, flags, token, rank, packets, recipients, run
		"0100", "00", "01", "04030201", "0400", "21", "00", "09000000") // rank, QP, flags, first number
	require.Equal(t, slices.Concat(unhex(t, "bd03"), bitwiseCRC(checked), checked), bytesOf("numbering"))
}
