package layer

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/gopacket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/seal"
	"github.com/braid-collectives/braid/internal/text/printable"
	"github.com/braid-collectives/braid/wire"
)

var sender = wire.Sender{Token: 0x1122334455667788, Rank: 2}

// partial is a block of an operation on 1,000 bytes, in blocks of 300, whose elements repeat a pattern.
func partial(block wire.Block, pattern []byte) []byte {
	label := wire.Label{
		Kind: wire.KindPartial, Operation: 6, Block: block, Width: 300, Leader: 1, Ranks: wire.Only(2),
		Signature: wire.Signature{Collective: wire.AllReduce, Type: wire.Uint8, Op: wire.Sum, Count: 1000},
	}
	payload := bytes.Repeat(pattern, 300)[:min(300, 1000-300*block)]
	return wire.AppendData(nil, 4, &wire.HopHeader{Sender: sender, Seq: 40 + wire.Seq(block)}, &label, payload, wire.PayloadCRC(payload))
}

func batchOf(pattern []byte) [][]byte {
	return [][]byte{partial(0, pattern), partial(1, pattern), partial(2, pattern), partial(3, pattern)}
}

func split(t *testing.T, packets ...[]byte) (all []*Braid) {
	for i, l := range gopacket.NewPacket(slices.Concat(packets...), LayerTypeBraid, gopacket.Default).Layers() {
		require.Equal(t, packets[i], l.LayerContents())
		all = append(all, l.(*Braid))
	}
	require.Len(t, all, len(packets))
	return all
}

func TestBatchesSplitWhateverTheirElements(t *testing.T) {
	for _, pattern := range [][]byte{{7}, partial(0, []byte{7})[:18], partial(0, []byte{7})[:2]} {
		for i, b := range split(t, batchOf(pattern)...) {
			require.True(t, b.HasData())
			assert.EqualValues(t, i, b.Data.Block)
		}
	}
}

func TestDamageStaysInItsPacket(t *testing.T) {
	packets := batchOf([]byte{7})
	packets[1][200]++
	packets[3] = packets[3][:70]
	for i, b := range split(t, packets...) {
		assert.Equal(t, i%2 == 0, b.HasData())
		assert.Equal(t, i%2 == 1, b.Damage != nil)
	}
}

func TestSealedBatchesSplit(t *testing.T) {
	session, packets := seal.New(wire.Key("sixteen byte key"), seal.Uplink, true, 1), batchOf([]byte{7})
	for i := range packets {
		packets[i] = session.Seal(slices.Grow(packets[i], wire.SealLen))
	}
	for i, b := range split(t, packets...) {
		assert.False(t, b.HasData())
		assert.Equal(t, fmt.Sprintf("Partial from rank 2: sealed, %d bytes", len(packets[i])), b.String())
	}
}

func examples() map[string][]byte {
	ack := wire.Ack{Sender: wire.Sender{Switch: true}, Next: 10, Credit: 64, Count: 1}
	ack.Ranges[0].Start, ack.Ranges[0].End = 2, 5
	return map[string][]byte{
		"Partial from rank 2: op 5 (Sum on 1000 uint8) block 3 of rank 2, leader 1, seq 43 qp 0, 100 bytes": partial(3, []byte{1}),

		"Ack from switch: next 10 +12-14, credit 64, delay 0s": ack.Append(nil),
		"Poll from rank 2: leave=true session=9":               wire.AppendControl(nil, sender, &wire.Poll{Leave: true, Session: 9}),
		"Challenge":                                            wire.Key{}.AppendHandshake(nil, wire.Handshake{Message: &wire.Challenge{}}),
		`Lookup: job="a \"b\"" claim={name="n"}`: wire.Key{}.AppendHandshake(nil, wire.Handshake{
			Encrypts: true, Message: &wire.Lookup{Job: `a "b"`, Claim: &wire.Card{Name: "n"}},
		}),
		"Flood from rank 2: seq 1, 1 records": wire.AppendControl(nil, sender, &wire.Flood{
			Seq: 1, Records: []wire.Record{{RecordKey: wire.RecordKey{Topic: wire.TopicRanks, ID: uint64(sender.Token)}}},
		}),
	}
}

func TestText(t *testing.T) {
	for want, packet := range examples() {
		assert.Equal(t, want, split(t, packet)[0].String())
	}
}

func TestEveryKindIsDescribedWithoutItsToken(t *testing.T) {
	const token uint64 = 0xc4bcddbfb6edec1f // as the file says
	file, err := os.ReadFile("../testdata/golden.txt")
	require.NoError(t, err)
	entries := strings.Split(strings.TrimSpace(string(file)), "\n\n")[1:]
	require.Greater(t, len(entries), 20)
	for _, entry := range entries {
		name, rows, _ := strings.Cut(entry, "\n")
		var packet []byte
		for row := range strings.Lines(rows) {
			packet, err = hex.AppendDecode(packet, []byte(strings.Join(strings.Fields(row)[1:], "")))
			require.NoError(t, err)
		}
		if _, _, err := wire.Peek(packet); err != nil || packet[kindAt] == 0 {
			continue // a version's refusal is for other versions to read
		}
		b := split(t, packet)[0]
		assert.NoError(t, b.Damage, name)
		assert.NotRegexp(t, fmt.Sprintf("%d|%[1]x|kind\\(|PANIC", token), b.String(), name)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(slices.Concat(batchOf([]byte{7})...))
	for _, packet := range examples() {
		f.Add(packet)
	}
	f.Fuzz(func(t *testing.T, batch []byte) {
		var b Braid
		for b.DecodeFromBytes(batch, gopacket.NilDecodeFeedback) == nil {
			require.NotEmpty(t, b.LayerContents())
			require.Equal(t, batch, slices.Concat(b.LayerContents(), b.LayerPayload()))
			require.Equal(t, printable.Text(b.String(), math.MaxInt), b.String())
			batch = b.LayerPayload()
		}
	})
}
