package wire

import (
	"encoding/binary"
	"errors"

	"github.com/braid-collectives/braid/internal/cpu/crc"
)

// Version is the version of the wire format. Unlike versions refuse each other.
const Version = 3

// Datagram sizes, as UDP payload.
const (
	// MinDatagram fits the 576 bytes that every IPv4 host must take. Every path must carry it, and the handshake keeps to it.
	MinDatagram = 548
	// MaxDatagram fills an MTU of 9000 over IPv4.
	MaxDatagram = 8972
	// SealLen is what encryption adds.
	SealLen = 24
)

// maxControl is the longest control packet. It is three pieces, so that the loss of one stays unlikely.
const maxControl = 1208

const (
	magic      = 0xbd
	crcAt      = 2
	checkedAt  = 6  // the CRC covers the header from here on
	prefixLen  = 16 // what all packets of all versions share
	minRequest = 48 // in any version
	senderLen  = 18 // the prefix, and the sender of a data or control packet

	flagSwitch = 1 << 0
	flagAckNow = 1 << 1
	flagShared = 1 << 3
	flagMask   = 1<<ShardShift - 1
)

// A switch may be several shards behind one address. Every packet to or from one has its number in the high
// bits of the byte at ShardAt, in the clear, so that the kernel can steer by it.
const (
	MaxShards  = 16
	ShardAt    = 7
	ShardShift = 4
)

// FlagSealed, among a packet's flags, says that it is encrypted; in the handshake, that its sender encrypts.
const FlagSealed = 1 << 2

// The reasons for which a datagram does not parse.
var (
	ErrForeign   = errors.New("not a Braid packet")
	ErrVersion   = errors.New("another version of the wire format")
	ErrTruncated = errors.New("truncated packet")
	ErrChecksum  = errors.New("wrong checksum")
	ErrMalformed = errors.New("malformed packet")
)

var le = binary.LittleEndian

// Kind says what a packet is.
type Kind uint8

// The kinds that are told apart before parsing. Every other kind is a Message.
const (
	KindPartial   Kind = 32
	KindResult    Kind = 33
	KindAck       Kind = 34
	KindNumbering Kind = 44
	KindPiece     Kind = 45
	KindMTUProbe  Kind = 46 // which is a Message too
	KindSegment   Kind = 47
)

const (
	kindVersion Kind = 0

	kindLookup Kind = 1 // 1 to 15 are requests in every version
	kindJoin   Kind = 2
	kindAttach Kind = 3
	kindPeer   Kind = 4
	kindSurvey Kind = 5
	kindWait   Kind = 6

	kindChallenge Kind = 16
	kindBadKey    Kind = 17
	kindRefusal   Kind = 18
	kindFound     Kind = 19
	kindWaiting   Kind = 20
	kindPage      Kind = 21
	kindAttached  Kind = 22
	kindPeered    Kind = 23
	kindSurveyed  Kind = 24

	kindProbe  Kind = 35
	kindRepair Kind = 36
	kindVote   Kind = 37
	kindPoll   Kind = 38
	kindRoster Kind = 39
	kindPulse  Kind = 40
	kindFlood  Kind = 41

	kindReport   Kind = 42
	kindFindings Kind = 43

	kindOpening  Kind = 48
	kindFarewell Kind = 49
)

// Handshake reports whether k belongs to the handshake rather than to an epoch.
func (k Kind) Handshake() bool { return k < KindPartial }

// Request reports whether k is a handshake packet that asks for an answer.
func (k Kind) Request() bool { return k > kindVersion && k < kindChallenge }

// Sender says who sent a data or control packet, and in which epoch.
type Sender struct {
	Token  Token
	Rank   Rank // from a switch, its id's Tag
	Switch bool
	Shard  uint8 // of the switch at either end; 0 between ranks
}

// Peek returns a datagram's kind and its sender, or in the handshake only the Shard. It verifies no checksum.
func Peek(datagram []byte) (Kind, Sender, error) {
	switch {
	case len(datagram) == 0 || datagram[0] != magic:
		return 0, Sender{}, ErrForeign
	case len(datagram) < prefixLen:
		return 0, Sender{}, ErrTruncated
	case datagram[1] != Version:
		return 0, Sender{}, ErrVersion
	}
	kind, flags := Kind(datagram[6]), datagram[ShardAt]
	if kind.Handshake() {
		return kind, Sender{Shard: flags >> ShardShift}, nil
	}
	if len(datagram) < senderLen {
		return 0, Sender{}, ErrTruncated
	}
	return kind, Sender{Token(le.Uint64(datagram[8:])), Rank(le.Uint16(datagram[16:])), flags&flagSwitch != 0, flags >> ShardShift}, nil
}

// peekIntact is Peek for a packet without payload, which must also have so many bytes and the right checksum.
func peekIntact(datagram []byte, least int) (Kind, Sender, error) {
	kind, sender, err := Peek(datagram)
	switch {
	case err != nil:
	case len(datagram) < least:
		err = ErrTruncated
	case !checksumHolds(datagram):
		err = ErrChecksum
	}
	return kind, sender, err
}

// RefuseVersion appends the answer to a request of another version. It reports false for any other
// datagram, so that two versions never answer each other's answers.
func RefuseVersion(dst, datagram []byte) ([]byte, bool) {
	if len(datagram) < minRequest || datagram[0] != magic || datagram[1] == Version || !Kind(datagram[6]).Request() {
		return dst, false
	}
	return putChecksum(appendPrefix(dst, kindVersion, 0, le.Uint64(datagram[8:])), len(dst)), true
}

// ParseVersionRefusal reads what RefuseVersion of another version wrote: that version, and whom it refuses.
// A refusal of this version only means that a request was damaged in its version, which no checksum covers.
func ParseVersionRefusal(datagram []byte) (version int, to Nonce, ok bool) {
	if len(datagram) != prefixLen || datagram[0] != magic || datagram[1] == Version || Kind(datagram[6]) != kindVersion || !checksumHolds(datagram) {
		return 0, 0, false
	}
	return int(datagram[1]), Nonce(le.Uint64(datagram[8:])), true
}

func appendPrefix(dst []byte, kind Kind, flags uint8, id uint64) []byte {
	return le.AppendUint64(append(dst, magic, Version, 0, 0, 0, 0, uint8(kind), flags), id)
}

func appendSender(dst []byte, kind Kind, flags uint8, s Sender) []byte {
	if s.Switch {
		flags |= flagSwitch
	}
	return le.AppendUint16(appendPrefix(dst, kind, flags|s.Shard<<ShardShift, uint64(s.Token)), uint16(s.Rank))
}

// putChecksum writes the checksum of the packet without payload that starts at dst[start].
func putChecksum(dst []byte, start int) []byte {
	le.PutUint32(dst[start+crcAt:], crc.Update(0, dst[start+checkedAt:]))
	return dst
}

func checksumHolds(datagram []byte) bool {
	return le.Uint32(datagram[crcAt:]) == crc.Update(0, datagram[checkedAt:])
}

// Bulk reports whether packets of this kind may carry values.
func (k Kind) Bulk() bool {
	return k == KindPartial || k == KindResult || k == KindSegment || k == KindPiece
}
