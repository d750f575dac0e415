// Package seal encrypts and authenticates the packets of one session, with AES-256-GCM, and refuses replays.
//
// Each direction of each session has a key of its own, so a packet opens for one receiver only, and a
// counter is all the nonce that it needs.
package seal

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/binary"
	"errors"

	"github.com/braid-collectives/braid/wire"
)

// The reasons for which a datagram does not open.
var (
	ErrForged   = errors.New("not sealed with this session's key")
	ErrReplayed = errors.New("seen before, or too old to tell")
)

// A sealed packet keeps the prefix in the clear, with the low half of its counter in place of the checksum,
// which would tell of the content. Then come its body and checksum, encrypted, the tag and the high half.
const (
	checksumAt = 2
	flagsAt    = 7
	prefixLen  = 18
	highLen    = 4
)

var le = binary.LittleEndian

// Kind says who the two ends of a session are.
type Kind string

// The kinds of session.
const (
	Ranks  Kind = "braid ranks"
	Uplink Kind = "braid uplink"
	Link   Kind = "braid link"
)

// Session is one end of a session. A nil Session seals nothing, and passes all that it is to open.
type Session struct {
	secret  wire.Key
	context []byte
	first   bool
	keys    *keys // nil until a packet passes, since most pairs of a large job's ranks exchange few
}

type keys struct {
	out, in cipher.AEAD
	sent    uint64
	seen    window
	nonce   [12]byte
}

// New returns an end of the session that ids name. The same ids must never be used again with the same
// secret. Exactly one of the two ends is first.
func New(secret wire.Key, kind Kind, first bool, ids ...uint64) *Session {
	s := &Session{secret: secret, context: []byte(kind), first: first}
	for _, id := range ids {
		s.context = le.AppendUint64(s.context, id)
	}
	return s
}

// derived returns the session's keys, which it derives at first use.
func (s *Session) derived() *keys {
	if s.keys == nil {
		both := must(hkdf.Key(sha256.New, s.secret, nil, string(s.context), 64))
		out, in := both[:32], both[32:]
		if !s.first {
			out, in = in, out
		}
		s.keys = &keys{out: newGCM(out), in: newGCM(in)}
	}
	return s.keys
}

func newGCM(key []byte) cipher.AEAD { return must(cipher.NewGCM(must(aes.NewCipher(key)))) }

func must[T any](v T, err error) T {
	if err != nil {
		panic("seal: " + err.Error()) // only a wrong length can fail, and those are constants
	}
	return v
}

// Overhead is how much longer Seal makes a datagram.
func (s *Session) Overhead() int {
	if s == nil {
		return 0
	}
	return wire.SealLen
}

// Seal encrypts a data, acknowledgement or control packet, in place if its capacity allows.
func (s *Session) Seal(datagram []byte) []byte {
	if s == nil {
		return datagram
	}
	k := s.derived()
	k.sent++
	le.PutUint64(k.nonce[:], k.sent)
	b := append(datagram, datagram[checksumAt:checksumAt+4]...)
	copy(b[checksumAt:], k.nonce[:4])
	b[flagsAt] |= wire.FlagSealed
	b = k.out.Seal(b[:prefixLen], k.nonce[:], b[prefixLen:], b[:prefixLen])
	return append(b, k.nonce[4:8]...)
}

// Open returns the packet that a datagram holds, in scratch, which must have room for it.
func (s *Session) Open(scratch, datagram []byte) ([]byte, error) {
	if s == nil {
		return datagram, nil
	}
	if len(datagram) < prefixLen+wire.SealLen || len(datagram) > cap(scratch) {
		return nil, ErrForged
	}
	k := s.derived()
	end := len(datagram) - highLen
	copy(k.nonce[:], datagram[checksumAt:checksumAt+4])
	copy(k.nonce[4:], datagram[end:])
	b, err := k.in.Open(append(scratch[:0], datagram[:prefixLen]...), k.nonce[:], datagram[prefixLen:end], datagram[:prefixLen])
	if err != nil {
		return nil, ErrForged
	}
	if !k.seen.admit(le.Uint64(k.nonce[:])) {
		return nil, ErrReplayed
	}
	copy(b[checksumAt:], b[len(b)-4:])
	b[flagsAt] &^= wire.FlagSealed
	return b[:len(b)-4], nil
}
