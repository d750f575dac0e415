package wire

import (
	"cmp"
	"fmt"
	"strings"
)

// fixedKinds names the kinds whose body is no Message.
var fixedKinds = [256]string{
	kindVersion: "VersionRefusal", KindPartial: "Partial", KindResult: "Result", KindAck: "Ack", KindNumbering: "Numbering", KindPiece: "Piece",
	KindSegment: "Segment",
}

// messages makes the body of each other kind.
var messages = [256]func() Message{
	kindLookup:    empty[Lookup],
	kindJoin:      empty[Join],
	kindAttach:    empty[Attach],
	kindPeer:      empty[Peer],
	kindSurvey:    empty[Survey],
	kindWait:      empty[Wait],
	kindChallenge: empty[Challenge],
	kindBadKey:    empty[BadKey],
	kindRefusal:   empty[Refusal],
	kindFound:     empty[Found],
	kindWaiting:   empty[Waiting],
	kindPage:      empty[Page],
	kindAttached:  empty[Attached],
	kindPeered:    empty[Peered],
	kindSurveyed:  empty[Surveyed],
	kindProbe:     empty[Probe],
	kindRepair:    empty[Repair],
	kindVote:      empty[Vote],
	kindPoll:      empty[Poll],
	kindRoster:    empty[Roster],
	kindPulse:     empty[Pulse],
	kindFlood:     empty[Flood],
	kindReport:    empty[Report],
	kindFindings:  empty[Findings],
	KindMTUProbe:  empty[MTUProbe],
	kindFarewell:  empty[Farewell],
	kindOpening:   empty[Opening],
}

func empty[T any, P interface {
	*T
	Message
}]() Message {
	return P(new(T))
}

// newMessage returns nil for a kind that has no Message.
func newMessage(k Kind) Message {
	if messages[k] == nil {
		return nil
	}
	return messages[k]()
}

// Known reports whether this version has such a kind.
func (k Kind) Known() bool { return fixedKinds[k] != "" || messages[k] != nil }

// Name is the kind's name in docs/protocol.md.
func (k Kind) Name() string {
	if m := newMessage(k); m != nil {
		return strings.TrimPrefix(fmt.Sprintf("%T", m), "*wire.")
	}
	return cmp.Or(fixedKinds[k], fmt.Sprintf("kind(%d)", uint8(k)))
}
