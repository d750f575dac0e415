package tcp

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/wire"
)

// splitAll reads a stream that arrives in pieces of one size.
func splitAll(t *testing.T, stream []byte, piece int) (datagrams []string, err error) {
	var s splitter
	var rest []byte
	for next := range slices.Chunk(stream, piece) {
		rest, err = s.split(slices.Concat(rest, next), func(f frame) {
			for datagram := range f.datagrams {
				require.True(t, 0 < len(datagram) && len(datagram) <= wire.MaxDatagram)
				if f.addressed {
					datagram = fmt.Appendf(nil, "%d:%s", uint64(f.nonce), datagram)
				}
				datagrams = append(datagrams, string(datagram))
			}
		})
		if err != nil {
			break
		}
		require.Less(t, len(rest), wire.MaxDatagram)
	}
	return datagrams, err
}

func TestFrames(t *testing.T) {
	stream := append(frame{segment: 3, bytes: []byte("abcdefg")}.appendHeader(nil), "abcdefg\x09\x00\x02\x00hi"...)
	stream = append(frame{segment: 2, bytes: []byte("jkl"), addressed: true, nonce: 77}.appendHeader(stream), "jkl"...)
	require.Equal(t, []byte{3, 0, 7, 0}, stream[:frameHeader])
	for piece := range len(stream) {
		datagrams, err := splitAll(t, stream, piece+1)
		require.NoError(t, err)
		require.Equal(t, []string{"abc", "def", "g", "hi", "77:jk", "77:l"}, datagrams)
	}
	for _, bad := range []string{"\x00\x00\x01\x00x", "\x01\x00\x00\x00", "\x0d\x23\x01\x00x"} {
		_, err := splitAll(t, []byte(bad), 1)
		require.ErrorIs(t, err, errFrame)
	}
}

func FuzzSplit(f *testing.F) {
	f.Add([]byte("\x03\x00\x07\x00abcdefg\x09\x00\x02\x00hi\x00\x00\x00\x00"), uint8(2))
	f.Add([]byte("\x02\x80\x03\x00\x01\x00\x00\x00\x00\x00\x00\x00jkl"), uint8(4))
	f.Fuzz(func(t *testing.T, stream []byte, piece uint8) {
		whole, wholeErr := splitAll(t, stream, len(stream)+1)
		pieced, err := splitAll(t, stream, int(piece)+1)
		require.Equal(t, whole, pieced)
		require.Equal(t, wholeErr, err)
	})
}

type script struct {
	io.Reader
	said bytes.Buffer
}

func (s *script) Write(b []byte) (int, error) { return s.said.Write(b) }

const nonce = "0123456789abcdef"

func TestNothingIsSaidToAnotherProgramOrVersion(t *testing.T) {
	for greeting, want := range map[string]string{
		"SSH-2.0-OpenSSH_9.2p1 Debian-2\r\n": "another program", "braid\x00\x63\x00" + nonce: "wire version 99", "braid": "EOF",
	} {
		s := &script{Reader: bytes.NewBufferString(greeting)}
		_, err := introduce(s, key, 1)
		require.ErrorContains(t, err, want)
		require.Zero(t, s.said.Len())
	}
}

func FuzzGreeting(f *testing.F) {
	recorded := append([]byte{'b', 'r', 'a', 'i', 'd', 0, wire.Version, 0}, nonce...)
	f.Add(append(recorded, admitted))
	f.Add(hello(key, recorded, 7))
	f.Fuzz(func(t *testing.T, heard []byte) {
		_, _, err := greet(&script{Reader: bytes.NewReader(heard)}, (&Options{Key: key}).keys, rankRole)
		require.Error(t, err, "no hello can be made before the greeting is known")
		if _, err = introduce(&script{Reader: bytes.NewReader(heard)}, key, 1); err == nil {
			require.True(t, bytes.HasPrefix(heard, recorded[:roleAt]) && heard[greetingLen] == admitted)
		}
	})
}
