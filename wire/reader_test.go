package wire

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// agrees reads a packet after another, and reports whether the Reader took the short way.
func agrees(t *testing.T, before, b []byte) bool {
	var r Reader
	var d Data
	_ = r.Parse(before)
	err := d.Parse(b)
	require.Equal(t, err, r.Parse(b))
	if err == nil {
		require.Equal(t, d, r.Data)
	}
	return r.Like
}

// runs has packets of each form of payload, at every block and one beyond, all with the payload of a full one.
func runs() (all [][][]byte) {
	half, exact := Signature{Collective: AllReduce, Type: Float16, Op: Sum, Count: 15}, Signature{Collective: Reduce, Type: Float32, Op: Sum, Count: 16, Reproducible: true}
	for payload, label := range map[int]Label{
		2:  {Kind: KindResult, Signature: Signature{Collective: Broadcast, Type: Uint8, Count: 15}},
		4:  {Kind: KindPartial, Signature: half},
		8:  {Kind: KindResult, Signature: half},
		16: {Kind: KindPartial, Signature: Signature{Collective: AllReduce, Type: Int64, Op: Sum, Count: 16}},
		24: {Kind: KindPartial, Signature: exact, Wide: true},
	} {
		var run [][]byte
		for label.Width, label.Ranks = 2, Only(3); label.Block < 11; label.Block++ {
			run = append(run, encode(nil, data(40, HopHeader{Sender: fromRank, Seq: Seq(label.Block), AckNow: label.Block%2 == 0}, label, make([]byte, payload)...)))
		}
		all = append(all, run)
	}
	return all
}

func TestReaderAcceptsJustWhatParseDoes(t *testing.T) {
	for _, run := range runs() {
		require.True(t, agrees(t, run[1], run[2]))
		for _, before := range run {
			for _, b := range run {
				agrees(t, before, b)
			}
		}
		for bit := range 8 * len(run[2]) {
			b := slices.Clone(run[2])
			b[bit/8] ^= 1 << (bit % 8)
			agrees(t, run[1], b)
			agrees(t, run[1], resealed(b))
		}
	}
}

func FuzzReader(f *testing.F) {
	for _, run := range runs() {
		f.Add(run[1], run[2])
	}
	f.Fuzz(func(t *testing.T, before, b []byte) { agrees(t, resealed(before), resealed(b)) })
}

func TestADatagramHasAsManyBlocksAsOneWideBlockIsLong(t *testing.T) {
	for sig := (Signature{Collective: AllReduce, Type: Int8}); sig.Type.Valid(); sig.Type++ {
		for _, sig.Reproducible = range []bool{false, true} {
			require.Equal(t, sig.WideSize(), sig.BlocksPerDatagram()*sig.Type.Size(), "%+v", sig)
		}
	}
}
