package wire

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/maxlen"
)

func TestRoundTrip(t *testing.T) {
	for _, e := range examples() {
		d, _ := e.packet.(dataPacket)
		b := encode(nil, e.packet)
		got, err := decode(b, d.size)
		require.NoError(t, err, e.name)
		require.Equal(t, e.packet, got, e.name)
		require.Equal(t, append([]byte("before"), b...), encode([]byte("before"), e.packet), e.name)
	}
}

func TestDamageIsRejected(t *testing.T) {
	for _, e := range examples() {
		b := encode(nil, e.packet)
		for i := range 8 * len(b) {
			flipped := slices.Clone(b)
			flipped[i/8] ^= 1 << (i % 8)
			_, err := decode(flipped, 0)
			require.Error(t, err, "%s with bit %d flipped", e.name, i)
		}
		for n := range len(b) {
			_, err := decode(b[:n:n], 0)
			require.Error(t, err, "%s cut to %d bytes", e.name, n)
		}
		_, err := decode(append(b, 0), 0)
		require.Error(t, err, "%s with a byte added", e.name)
	}
}

func TestIntactButMalformed(t *testing.T) {
	for why, c := range map[string]struct {
		example string
		at      int
		value   byte
	}{
		"unknown flag":              {"partial", 7, 4},
		"block beyond the count":    {"partial", 34, 2},
		"payload of another length": {"partial", 35, 7},
		"root in a reduction":       {"partial-two-blocks", 37, 1},
		"unknown type":              {"partial", 32, byte(AllReduce)<<4 | 13},
		"integer Avg":               {"partial", 33, byte(Avg) << 1},
		"zero width":                {"partial", 30, 0},
		"count of no bytes":         {"partial", 27, 0},
		"empty set":                 {"partial-recv", 37, 0},
		"range that runs backwards": {"result-large-job", 44, 3},
		"wide barrier":              {"partial-barrier", 24, 1},
		"reproducible integers":     {"partial", 33, byte(Sum)<<1 | 1},
		"reproducible Max":          {"partial-reproducible", 33, byte(Max)<<1 | 1},
		"unknown collective":        {"partial-recv", 32, 12<<4 | byte(Int64)},
		"overlapping runs":          {"partial-large-job", 50, 0},
		"range that touches Next":   {"ack", 36, 0},
		"ranges that touch":         {"ack", 40, 3},
		"unknown kind":              {"poll", 6, 200},
		"padding that is not zero":  {"probe", 55, 1},
		"unknown cause":             {"probe-fault", 53, 7},
		"Accept without a decision": {"vote-prepare", 18, byte(Accept)},
		"rank beyond the size":      {"attach", 42, 8},
		"cards beyond the size":     {"page", 42, 5},
		"escape in text":            {"refusal", 33, 0x1b},
		"lists that touch":          {"waiting", 38, 2},
	} {
		b := bytesOf(c.example)
		b[c.at] = c.value
		_, err := decode(resealed(b), 0)
		require.ErrorIs(t, err, ErrMalformed, why)
	}
}

func TestSignatures(t *testing.T) {
	other := Key("0123456789abcdeg")
	b := bytesOf("join")
	require.True(t, testKey.Signed(b))
	require.False(t, other.Signed(b))
	require.False(t, Key(nil).Signed(b))
	require.False(t, testKey.Signed(bytesOf("bad-key")))
	for i := checkedAt; i < len(b); i++ {
		b[i] ^= 1
		require.False(t, testKey.Signed(b), "byte %d", i)
		b[i] ^= 1
	}
	require.NotEqual(t, testKey.Token(1), testKey.Token(2))
	require.NotEqual(t, testKey.Token(1), other.Token(1))
}

func TestOnlyRequestsOfOtherVersionsAreRefused(t *testing.T) {
	for _, e := range examples() {
		b := encode(nil, e.packet)
		_, ok := RefuseVersion(nil, b)
		require.False(t, ok, e.name)
		_, err := decode(otherVersion(b), 0)
		require.ErrorIs(t, err, ErrVersion)

		refusal, ok := RefuseVersion(nil, otherVersion(b))
		require.Equal(t, Kind(b[6]).Request(), ok, e.name)
		if !ok {
			continue
		}
		version, to, ok := ParseVersionRefusal(otherVersion(refusal))
		require.Equal(t, []any{Version + 1, testCard.Nonce, true}, []any{version, to, ok})
		_, ok = RefuseVersion(nil, otherVersion(refusal))
		require.False(t, ok, "a refusal is never refused")
	}
}

// No checksum covers the version, so damage to it draws a refusal from a server of the client's own version.
func TestRefusalFromOwnVersionIsIgnored(t *testing.T) {
	refusal, _ := RefuseVersion(nil, otherVersion(bytesOf("lookup")))
	_, _, ok := ParseVersionRefusal(refusal)
	require.False(t, ok)
}

func scattered(n int) (ranks []Rank) {
	for i := range n {
		ranks = append(ranks, Rank(2*i))
	}
	return ranks
}

func TestLargestMessagesFit(t *testing.T) {
	long := strings.Repeat("x", 300)
	card := Card{Endpoint: 1, Name: long, Rails: slices.Repeat([]Rail{{Addr: netip.MustParseAddrPort("[2001:db8::1]:1")}}, MaxRails+1)}
	call := Call{Signature{Collective: Barrier, Type: Uint8}, scattered(300)}
	fault := &Fault{Cause: Lost, Ranks: scattered(300), Calls: slices.Repeat([]Call{call}, maxlen.Calls+1), Reason: long}
	decision := &Decision{Gone: scattered(maxlen.Ranges), Newcomers: []Card{card, card}}
	require.True(t, decision.Fits())
	for _, packet := range []any{
		Handshake{Message: &Lookup{Job: long, Claim: &card}}, Handshake{Message: &Found{Owner: &card}},
		Handshake{Message: &Join{Size: MaxRanks, Card: card}}, Handshake{Message: &Waiting{Missing: scattered(300)}},
		Handshake{Message: &Page{Size: MaxRanks, Cards: slices.Repeat([]Card{card}, maxlen.PageCards)}}, Handshake{Message: &Refusal{long}},
		Handshake{Message: &Attach{Job: long, Size: MaxRanks}}, Handshake{Message: &Attached{Name: long}},
		controlPacket{Message: &Probe{Fault: fault}}, controlPacket{Message: &Vote{Phase: Promise, Decision: decision}},
	} {
		b := encode(nil, packet)
		limit := MinDatagram
		if !Kind(b[6]).Handshake() {
			limit = maxControl
		}
		require.LessOrEqual(t, len(b), limit, "kind %d", b[6])
		_, err := decode(b, 0)
		require.NoError(t, err, "kind %d", b[6])
	}
	require.False(t, (&Decision{Gone: scattered(maxlen.Ranges + 1)}).Fits())
	require.False(t, (&Decision{Newcomers: make([]Card, maxCards+1)}).Fits())
	require.False(t, (&Decision{Newcomers: slices.Repeat([]Card{card}, 5)}).Fits())
}

func TestMappedAddressTravelsAsIPv4(t *testing.T) {
	card := &Card{Rails: []Rail{{Addr: netip.MustParseAddrPort("[::ffff:192.0.2.1]:1")}}}
	h, err := ParseHandshake(encode(nil, Handshake{Message: &Found{Owner: card}}))
	require.NoError(t, err)
	require.Equal(t, "192.0.2.1:1", h.Message.(*Found).Owner.Rails[0].Addr.String())
}

func TestBlocksCoverEveryElementOnce(t *testing.T) {
	for _, collective := range []Collective{AllReduce, Broadcast} {
		for count := range uint64(20) {
			sig, next := Signature{Collective: collective, Count: count}, uint64(0)
			require.NotZero(t, sig.Blocks(6))
			for b := range sig.Blocks(6) {
				offset, n := sig.Span(b, 1, 6)
				require.Equal(t, next, offset)
				require.True(t, n > 0 || b == 0)
				next += uint64(n)
			}
			require.Equal(t, count, next)
		}
	}
	huge := Signature{Collective: AllReduce, Count: 1<<40 + 1}
	offset, n := huge.Span(huge.Blocks(256)-1, 2, 256)
	require.Equal(t, []any{uint64(1 << 40), 1}, []any{offset, n})
}

func TestDataAndAcksDoNotAllocate(t *testing.T) {
	partial, ack, buf := bytesOf("result-large-job"), bytesOf("ack"), make([]byte, 0, MinDatagram)
	var d Data
	var a Ack
	require.Zero(t, testing.AllocsPerRun(10, func() {
		if d.Parse(partial) != nil || a.Parse(ack) != nil {
			t.Fail()
		}
		a.Append(AppendData(buf, 1000, &d.HopHeader, &d.Label, d.Payload, d.PayloadCRC))
	}))
}

func TestWordsForPeople(t *testing.T) {
	require.Equal(t, "rank 3", Only(3).String())
	require.Equal(t, "Sum on 1024 float32", Signature{Collective: AllReduce, Type: Float32, Op: Sum, Count: 1024}.String())
}
