package hop

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/congestion"
	"github.com/braid-collectives/braid/internal/proto/hop/ack"
	"github.com/braid-collectives/braid/internal/proto/hop/backlog"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const target = congestion.MaxTarget

func TestDelayRisesOnABadLinkAndFades(t *testing.T) {
	for name, spoil := range map[string]func(*link){
		"slow":  func(l *link) { l.fate = func(*wire.Data) []time.Duration { return []time.Duration{2 * target} } },
		"lossy": func(l *link) { l.lose(map[wire.Block]int{101: 2}) },
	} {
		t.Run(name, func(t *testing.T) {
			l := newLink(t, 0, roomy)
			l.queue(wire.KindPartial, 100)
			l.finish()
			require.Zero(t, l.sender.Delay(l.now))
			spoil(l)
			l.queue(wire.KindPartial, 10)
			l.finish()
			require.Greater(t, l.sender.Delay(l.now), target/2)
			require.Zero(t, l.sender.Delay(l.now+40*target))
		})
	}
}

func TestDelayRisesInSilenceAndWithABacklog(t *testing.T) {
	l := newLink(t, 0, roomy)
	l.queue(wire.KindPartial, 10)
	l.finish()
	l.queue(wire.KindPartial, 1)
	l.sender.port.Transmit(l.now)
	require.Greater(t, l.sender.Delay(l.now+2*target), target)
	l.queue(wire.KindPartial, 1000)
	require.Greater(t, l.sender.Delay(l.now), target)
}

func TestRecall(t *testing.T) {
	l := newLink(t, 0, roomy)
	l.queue(wire.KindPartial, ack.InitialCredit+2)
	l.run(0)
	recall := func(unacknowledged bool) (blocks []wire.Block) {
		l.sender.Recall(unacknowledged, func(f *packet.Fragment) { blocks = append(blocks, f.Block) })
		return blocks
	}
	require.Equal(t, []wire.Block{8, 9}, recall(false))
	require.Len(t, recall(true), ack.InitialCredit)
	require.Empty(t, recall(true))
	l.queued = ack.InitialCredit
	l.finish()
}

func TestFragmentNamesItsOwnJob(t *testing.T) {
	l := newLink(t, 0, roomy)
	var tokens []wire.Token
	l.fate = func(d *wire.Data) []time.Duration {
		if d != nil {
			tokens = append(tokens, d.Token)
		}
		return once
	}
	l.sender.Self.Token = 1
	l.queue(wire.KindPartial, 2)
	f := *l.sender.backlog.Queue(backlog.Partials).At(1)
	f.Token, f.Size = 2, 1000
	l.finish()
	l.queue(wire.KindPartial, 2)
	l.finish()
	require.Equal(t, []wire.Token{1, 2, 1, 1}, tokens)
}
