package dispatch

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

// A recorder reads its runs only when it is flushed, as a Carrier may.
type recorder struct{ staged, sent []packet.Run }

func (r *recorder) Send(_ packet.Time, run packet.Run) bool {
	r.staged = append(r.staged, run)
	return true
}

func (r *recorder) Flush(packet.Time) {
	for _, run := range r.staged {
		run.Bytes = bytes.Clone(run.Bytes)
		r.sent = append(r.sent, run)
	}
	r.staged = nil
}

func TestTheFirstShardSendsForTheOthers(t *testing.T) {
	all, err := NewExchange(make([]packet.Machine, 3))
	require.NoError(t, err)
	defer func() { require.NoError(t, all.Close()) }()
	var r recorder
	all.SendByFirst(func(p packet.Path) bool { return p.Marked }, &r)
	run := packet.Run{Path: packet.Path{Marked: true}, Segment: 1000, Bytes: bytes.Repeat([]byte("run"), 20_000)}
	require.False(t, all[2].Send(0, packet.Run{Segment: 1, Bytes: []byte{1}}))
	require.False(t, all[0].Send(0, run))

	require.Equal(t, packet.Never, all[0].Doze(0))
	require.True(t, all[1].Send(0, run) && all[2].Send(0, run))
	all[2].Flush(0)
	require.False(t, all[0].asleep.Load(), "the bell has been rung")
	require.Zero(t, all[0].Doze(0))
	all[0].Read(0, nil)
	require.Equal(t, []packet.Run{run, run}, r.sent)
}
