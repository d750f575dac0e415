package tcp

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"

	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/wire"
)

// A connection opens with the listener's greeting, the dialler's hello and the listener's verdict.
// The listener speaks first, so nothing is ever written to another program that has the port.
const (
	magic       = "braid\x00"
	versionAt   = len(magic)
	roleAt      = versionAt + 1
	greetingLen = roleAt + 1 + 16
	helloLen    = 2 + len(wire.KeyID{}) + 16
)

// A role is what a listener does with a connection.
type role uint8

const (
	rankRole      role = iota // it takes all datagrams
	directoryRole             // it answers Lookups
	hubRole                   // it answers Lookups, and takes tunnels
)

// The verdicts.
const (
	wrongKey = iota
	admitted
)

var errForeign = errors.New("another program has the port")

// A refusal is a failure that trying again will not mend.
type refusal string

func (r refusal) Error() string { return string(r) }

// A RefusedError is what Options.Refused is told.
type RefusedError struct {
	Addr   netip.AddrPort
	Reason error
}

func (e *RefusedError) Error() string { return fmt.Sprintf("%v refused: %v", e.Addr, e.Reason) }

func (e *RefusedError) Unwrap() error { return e.Reason }

const errWrongKey = refusal(join.WrongKey)

func hello(key wire.Key, greeting []byte, port uint16) []byte {
	id := key.ID()
	b := append(binary.LittleEndian.AppendUint16(nil, port), id[:]...)
	mac := hmac.New(sha256.New, key)
	mac.Write(bytes.Join([][]byte{[]byte("braid stream"), greeting, b}, nil))
	return mac.Sum(b)[:helloLen]
}

// greet is the listener's side. It returns the dialler's own port, and the key that it has.
func greet(stream io.ReadWriter, keys func(wire.KeyID) []wire.Key, own role) (port uint16, key wire.Key, err error) {
	greeting, answer := make([]byte, greetingLen), make([]byte, helloLen)
	copy(greeting, magic)
	greeting[versionAt] = wire.Version
	greeting[roleAt] = byte(own)
	_, _ = rand.Read(greeting[roleAt+1:]) // it never fails
	if _, err = stream.Write(greeting); err == nil {
		_, err = io.ReadFull(stream, answer)
	}
	if err != nil {
		return 0, nil, err
	}
	port = binary.LittleEndian.Uint16(answer)
	known := keys(wire.KeyID(answer[2:]))
	i := slices.IndexFunc(known, func(key wire.Key) bool { return hmac.Equal(answer, hello(key, greeting, port)) })
	if i < 0 {
		_, _ = stream.Write([]byte{wrongKey})
		return 0, nil, errWrongKey
	}
	_, err = stream.Write([]byte{admitted})
	return port, known[i], err
}

// introduce is the dialler's side. It returns the listener's role.
func introduce(stream io.ReadWriter, key wire.Key, port uint16) (listener role, err error) {
	greeting, verdict := make([]byte, greetingLen), make([]byte, 1)
	switch _, err = io.ReadFull(stream, greeting); {
	case err != nil:
		return 0, err
	case !bytes.HasPrefix(greeting, []byte(magic)):
		return 0, errForeign
	case greeting[versionAt] != wire.Version:
		return 0, refusal(join.WrongVersion(int(greeting[versionAt])))
	}
	if _, err = stream.Write(hello(key, greeting, port)); err == nil {
		_, err = io.ReadFull(stream, verdict)
	}
	if err == nil && verdict[0] != admitted {
		err = errWrongKey
	}
	return role(greeting[roleAt]), err
}

// streamPort, as the port in a hello, asks for a stream of frames, and not for datagrams.
const streamPort = 0

// tunnelPort, as the port in a hello to a switch, asks for a tunnel.
const tunnelPort = 1

// IntroduceStream is the dialler's side of a connection that the listener is to hand to its Options.Streams.
func IntroduceStream(stream io.ReadWriter, key wire.Key) error {
	_, err := introduce(stream, key, streamPort)
	return err
}
