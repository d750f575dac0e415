package crc

import (
	"bytes"
	"hash/crc32"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAgreesWithTheStandardLibrary(t *testing.T) { agree(t) }

// agree tries every length up to several blocks, and some of jumbo frames, at changing alignments.
func agree(t *testing.T) {
	require.Equal(t, uint32(0xe3069283), Update(0, []byte("123456789")))
	r, table := rand.New(rand.NewPCG(1, 2)), crc32.MakeTable(crc32.Castagnoli)
	data := make([]byte, 9100)
	for i := range data {
		data[i] = byte(r.Uint32())
	}
	for n := 0; n < 9000; n += 1 + n/1500*61 {
		src, start, at := data[r.IntN(64):][:n], r.Uint32(), r.IntN(64)
		require.Equal(t, crc32.Update(start, table, src), Update(start, src), "%d bytes", n)
		dst := bytes.Repeat([]byte{0xa5}, n+256)
		want := bytes.Clone(dst)
		copy(want[at:], src)
		require.Equal(t, crc32.Checksum(src, table), Copy(dst[at:], src), "%d bytes", n)
		require.True(t, bytes.Equal(want, dst), "%d bytes at %d", n, at)
	}
}

func TestCopyNeedsRoom(t *testing.T) {
	require.Panics(t, func() { Copy(make([]byte, 255), make([]byte, 256)) })
}

func BenchmarkPayload(b *testing.B) {
	dst, src := make([]byte, 1408), make([]byte, 1408)
	for name, run := range map[string]func(){
		"update": func() { Update(0, src) }, "plain update": func() { plainUpdate(0, src) },
		"copy": func() { Copy(dst, src) }, "plain copy": func() { plainCopy(dst, src) },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				run()
			}
		})
	}
}
