package sim

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/faulttol"
	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/rank"
	"github.com/braid-collectives/braid/wire"
)

// A ward is four ranks with no switch, which have just joined.
type ward struct {
	*shaped
	errs []error // by rank
}

func newWard(t *testing.T, prepare func(r int, n *rank.Node)) *ward {
	const size = 4
	w := &ward{shaped: newShaped(t, 1000), errs: make([]error, size)}
	w.addRanks(size, size, []string{"leaf"})
	for r, n := range w.nodes {
		n.HungAfter, n.Timeout, n.DeadAfter = 5*time.Second, time.Hour, 10*time.Second
		prepare(r, n)
	}
	require.True(t, w.run(time.Minute, func() bool { return !slices.Contains(w.groups, nil) }), "the job did not join")
	return w
}

func (w *ward) startSum(bytes int, ranks ...int) {
	for _, r := range ranks {
		tensor := make([]byte, bytes)
		op := &collective.Operation{
			Signature: wire.Signature{Collective: wire.AllReduce, Type: wire.Uint8, Op: wire.Sum, Count: uint64(bytes)},
			Dst:       tensor, Src: tensor, Done: func(err error) { w.errs[r] = err },
		}
		w.step(w.hosts[r], func() { w.groups[r].Start(w.now, op) })
	}
}

// watch returns the grave verdicts that a rank holds at any point of a time, each once.
func (w *ward) watch(r int, span time.Duration) (seen []string) {
	for end := w.now + span; w.now < end; w.wait(100 * time.Millisecond) {
		for _, v := range w.groups[r].Monitor.Verdicts() {
			text := fmt.Sprintf("%s: %s", v.Kind, v.Culprit)
			if (v.Kind.Stops() || v.Kind.Slows()) && !slices.Contains(seen, text) {
				w.t.Logf("at %v: %v", w.now, v)
				seen = append(seen, text)
			}
		}
	}
	return seen
}

// throttle has a rank take in so many bytes a second, from a buffer that drops what does not fit.
func (w *ward) throttle(r, rate, buffer int) {
	carry, freeAt, held := w.carry, packet.Time(0), 0
	w.carry = func(f flow, datagram []byte) {
		if f.to != w.hosts[r] {
			carry(f, datagram)
			return
		}
		if held+len(datagram) > buffer {
			return
		}
		datagram = bytes.Clone(datagram)
		held += len(datagram)
		freeAt = max(freeAt, w.now) + time.Duration(len(datagram))*time.Second/time.Duration(rate)
		w.after(freeAt-w.now, func() {
			held -= len(datagram)
			w.deliver(f, false, datagram)
		})
	}
}

func TestSlowReceiverIsNotSaidToDropLargePackets(t *testing.T) {
	for _, c := range []struct{ rate, buffer int }{{3000, 8000}, {3000, 30_000}, {10_000, 100_000}, {30_000, 100_000}, {100_000, 3000}} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			w := newWard(t, func(int, *rank.Node) {})
			w.wait(time.Second)
			w.throttle(2, c.rate, c.buffer)
			w.startSum(8<<20, 0, 1, 2, 3)
			require.NotContains(t, fmt.Sprint(w.watch(1, 65*time.Second)), faulttol.DropsLarge)
		})
	}
}

func TestRankKilledJustAfterJoinIsNamed(t *testing.T) {
	for _, victim := range []int{0, 2} {
		w := newWard(t, func(int, *rank.Node) {})
		w.kill(w.hosts[victim])
		w.startSum(8, slices.Delete([]int{0, 1, 2, 3}, victim, victim+1)...)
		want := []string{fmt.Sprintf("hung-in-communication: rank %d (gpu-%d)", victim, victim)}
		require.Equal(t, want, w.watch(1, 8*time.Second))
		require.NoError(t, w.errs[1], "the verdict is to come before the rank counts as lost")
		require.Equal(t, want, w.watch(1, 5*time.Second))
		require.Error(t, w.errs[1])
	}
}

func TestLateRankThatTakesNoPartInTheDiagnosisIsNamedByTheTimeout(t *testing.T) {
	w := newWard(t, func(r int, n *rank.Node) {
		n.Timeout = 12 * time.Second
		if r == 2 {
			n.HungAfter = 0
		}
	})
	w.startSum(8, 0, 1, 3)
	require.NotContains(t, w.watch(1, 11*time.Second), "hung-in-communication: rank 2 (gpu-2)", "it is alive")
	w.wait(3 * time.Second)
	var failure *rank.Failure
	require.ErrorAs(t, w.errs[1], &failure)
	require.Equal(t, []any{faulttol.HungOutside, []int{2}}, []any{failure.Verdicts[0].Kind, failure.Verdicts[0].Ranks})
}
