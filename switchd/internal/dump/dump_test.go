package dump

import (
	"io"
	"net"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/switchd/internal/capture"
	"github.com/braid-collectives/braid/wire"
)

type frames []capture.Frame

func (f *frames) Next() (next capture.Frame, err error) {
	if len(*f) == 0 {
		return next, io.EOF
	}
	next, *f = (*f)[0], (*f)[1:]
	return next, nil
}

func frame(t *testing.T, from, to layers.UDPPort, packets ...[]byte) capture.Frame {
	b, host := gopacket.NewSerializeBuffer(), net.IP{192, 0, 2, 1}
	require.NoError(t, gopacket.SerializeLayers(b, gopacket.SerializeOptions{FixLengths: true},
		&layers.IPv4{Version: 4, Protocol: layers.IPProtocolUDP, SrcIP: host, DstIP: host},
		&layers.UDP{SrcPort: from, DstPort: to}, gopacket.Payload(slices.Concat(packets...))))
	return capture.Frame{Link: 101, Data: b.Bytes()}
}

func partial(from wire.Sender, of wire.Rank, operation wire.Operation) []byte {
	return wire.AppendData(nil, 4, &wire.HopHeader{Sender: from}, &wire.Label{
		Kind: wire.KindPartial, Operation: operation, Width: 8, Ranks: wire.Only(of), Signature: wire.Signature{Collective: wire.Barrier, Type: wire.Uint8},
	}, nil, wire.PayloadCRC(nil))
}

func TestFilters(t *testing.T) {
	one, other, hub := wire.Sender{Token: 5, Rank: 1}, wire.Sender{Token: 6}, wire.Sender{Token: 5, Switch: true}
	cut := frame(t, 20, 7400, partial(other, 0, 0))
	cut.Data, cut.Cut = cut.Data[:60], true
	all := frames{
		frame(t, 10, 7400, wire.Key("k").AppendHandshake(nil, wire.Handshake{Message: &wire.Attach{Job: "mine", Size: 4, Rank: 1}})),
		frame(t, 10, 7400, partial(one, 1, 2), partial(one, 1, 3)),
		frame(t, 20, 53, []byte("not Braid at all, however long")),
		frame(t, 20, 7400, partial(other, 0, 3)),
		frame(t, 7400, 10, (&wire.Ack{Sender: hub}).Append(nil)),
		frame(t, 7400, 30, partial(hub, 1, 3)),
		cut,
	}
	dump := func(filter Filter) ([]string, Totals) {
		var out strings.Builder
		source := slices.Clone(all)
		totals, err := Print(&out, &source, filter)
		require.NoError(t, err)
		return slices.Collect(strings.Lines(out.String())), totals
	}
	lines, totals := dump(Filter{})
	require.Equal(t, Totals{Seen: 7, Printed: 7, Opaque: 1}, totals)
	assert.Contains(t, lines[2], `192.0.2.1:10 > 192.0.2.1:7400 #2 [`+one.Token.Tag()+` "mine"] Partial from rank 1: op 2 (Barrier)`)
	assert.Contains(t, lines[6], "Partial from rank 0: cut by the capture")

	for filter, want := range map[Filter][]int{
		{Job: "mine"}: {0, 1, 2, 4, 5}, {Job: other.Token.Tag()}: {3, 6}, {Job: "absent"}: nil,
		{Rank: new(uint16(1))}: {0, 1, 2, 4, 5}, {Rank: new(uint16(0))}: {3, 6},
		{Operation: 2}: {2, 3, 5}, {Operation: 2, Job: "mine"}: {2, 5}, {Port: 30}: {5}, {Count: 2}: {0, 1},
	} {
		var wanted []string
		for _, i := range want {
			wanted = append(wanted, lines[i])
		}
		got, _ := dump(filter)
		assert.Equal(t, wanted, got, "%+v", filter)
	}
}

// An endpoint asks a silent peer for an echo with a Lookup that names no job.
func TestAJobKeepsItsNameAfterANamelessLookup(t *testing.T) {
	rank, key := wire.Sender{Token: 5, Rank: 1}, wire.Key("k")
	source := frames{
		frame(t, 10, 7400, key.AppendHandshake(nil, wire.Handshake{Message: &wire.Lookup{Job: "mine"}})),
		frame(t, 10, 20, key.AppendHandshake(nil, wire.Handshake{Message: &wire.Lookup{}})),
		frame(t, 10, 20, partial(rank, 1, 0)),
	}
	var out strings.Builder
	_, err := Print(&out, &source, Filter{Job: "mine"})
	require.NoError(t, err)
	assert.Contains(t, out.String(), `"mine"] Partial from rank 1`)
}

func TestOperationsAreNumberedAsInErrors(t *testing.T) {
	dump := func(filter Filter) []string {
		var source frames
		for number := range wire.Operation(collective.SetupOperations + 2) {
			source = append(source, frame(t, 10, 7400, partial(wire.Sender{Token: 5}, 0, number)),
				frame(t, 10, 20, wire.AppendControl(nil, wire.Sender{Token: 5}, &wire.Repair{Operation: number})))
		}
		var out strings.Builder
		_, err := Print(&out, &source, filter)
		require.NoError(t, err)
		return regexp.MustCompile(`: ((setup )?op \d+)`).FindAllString(out.String(), -1)
	}
	require.EqualValues(t, 1, collective.UserNumber(collective.SetupOperations))
	assert.Equal(t, []string{": setup op 0", ": setup op 1", ": op 1", ": op 2"}, slices.Compact(dump(Filter{})))
	assert.Equal(t, []string{": op 1", ": op 1"}, dump(Filter{Operation: 1}))
}

// A process's groups share its socket, and it has another rank in each.
func TestGroupsAtOneAddressStayApart(t *testing.T) {
	world, half, key := wire.Sender{Token: 5, Rank: 3}, wire.Sender{Token: 6, Rank: 1}, wire.Key("k")
	all := frames{
		frame(t, 10, 7400, key.AppendHandshake(nil, wire.Handshake{Message: &wire.Attach{Job: "world", Size: 4, Rank: 3}})),
		frame(t, 10, 7400, partial(world, 3, 2)),
		frame(t, 10, 7400, key.AppendHandshake(nil, wire.Handshake{Message: &wire.Attach{Job: "half", Size: 2, Rank: 1}})),
		frame(t, 10, 7400, partial(half, 1, 2)),
		frame(t, 7400, 10, (&wire.Ack{Sender: wire.Sender{Token: world.Token, Switch: true}}).Append(nil)),
		frame(t, 10, 7400, partial(world, 3, 3)),
	}
	printed := func(filter Filter) int {
		source := slices.Clone(all)
		totals, err := Print(io.Discard, &source, filter)
		require.NoError(t, err)
		return totals.Printed
	}
	assert.Equal(t, 4, printed(Filter{Job: "world"}))
	assert.Equal(t, 2, printed(Filter{Job: "half"}))
	assert.Equal(t, 4, printed(Filter{Rank: new(uint16(3))}))
	assert.Equal(t, 2, printed(Filter{Rank: new(uint16(1))}))
}
