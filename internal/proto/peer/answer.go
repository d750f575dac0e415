package peer

import (
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

// stampOf is the time as a probe carries it, and its reply repeats. It wraps every 71 minutes.
func stampOf(now packet.Time) uint32 { return uint32(now / time.Microsecond) }

// lastAnswer is the answer to the newest probe that a peer has answered.
type lastAnswer struct {
	askedAt, at packet.Time
	took        time.Duration
}

// update takes in a reply's stamp. It reports false if a later probe's reply has overtaken it: then it shows no life since.
func (a *lastAnswer) update(now packet.Time, stamp uint32) bool {
	took := time.Duration(stampOf(now)-stamp) * time.Microsecond
	askedAt := now.Truncate(time.Microsecond) - took
	if askedAt < a.askedAt {
		return false
	}
	*a = lastAnswer{askedAt: askedAt, at: now, took: took}
	return true
}
