package fanout

import "time"

const (
	lookInterval = 250 * time.Millisecond
	windowLength = 2 * time.Second // long beside the delay of a resend
	fewestCopies = 64              // a copy is lost whole, so fewer prove nothing
	ordinaryLoss = 0.1             // the share of other traffic that may be resent with no blame on clones
	firstPause   = 2 * time.Second
	longestPause = 10 * time.Minute
)

// A guard stops cloning while clones seem to vanish, as they do where the plain path needs NAT.
type guard struct {
	counts func() (sent, resent uint64) // datagrams, since any origin

	window   window
	nextLook time.Duration
	pause    time.Duration
	resume   time.Duration
}

// A window opens with its first clone.
type window struct {
	start             time.Duration
	sent, resent      uint64 // the counts at its start
	copies, datagrams uint64 // cloned since
}

func (g *guard) paused(now time.Duration) bool { return now < g.resume }

// cloned notes copies that hold so many datagrams in all.
func (g *guard) cloned(now time.Duration, copies, datagrams int) {
	if g.window.copies == 0 {
		g.window.start = now
		g.nextLook = now + lookInterval
		g.window.sent, g.window.resent = g.counts()
	}
	g.window.copies += uint64(copies)
	g.window.datagrams += uint64(datagrams)
}

// look reports whether it has begun a pause.
func (g *guard) look(now time.Duration) (tripped bool) {
	if now < g.nextLook || g.window.copies < fewestCopies {
		return false
	}
	g.nextLook = now + lookInterval
	if tripped = g.window.vanished(g.counts()); tripped {
		if now-g.resume > longestPause {
			g.pause = 0
		}
		g.pause = min(max(2*g.pause, firstPause), longestPause)
		g.resume = now + g.pause
	}
	if tripped || now-g.window.start >= windowLength {
		g.window = window{}
	}
	return tripped
}

func (w window) vanished(sent, resent uint64) bool {
	if sent < w.sent || resent < w.resent {
		return false
	}
	cloned := float64(w.datagrams)
	others := max(float64(sent-w.sent)-cloned, 0)
	return float64(resent-w.resent)-ordinaryLoss*others > cloned/2
}
