package capture

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
	"github.com/google/gopacket/pcapgo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var moment = time.Unix(1_700_000_000, 123_456_000)

func packetOf(t testing.TB, ip gopacket.SerializableLayer) []byte {
	b := gopacket.NewSerializeBuffer()
	require.NoError(t, gopacket.SerializeLayers(b, gopacket.SerializeOptions{FixLengths: true}, ip, &layers.UDP{SrcPort: 53, DstPort: 7400}, gopacket.Payload("hello")))
	return b.Bytes()
}

func ip4(t testing.TB) []byte {
	return packetOf(t, &layers.IPv4{Version: 4, Protocol: layers.IPProtocolUDP, SrcIP: net.IP{192, 0, 2, 1}, DstIP: net.IP{192, 0, 2, 2}})
}

// files has two frames in each format.
func files(t testing.TB) map[string][]byte {
	data := ip4(t)
	info := gopacket.CaptureInfo{Timestamp: moment, CaptureLength: len(data), Length: len(data)}
	var micro, nano, ng, zipped bytes.Buffer
	for _, w := range []*pcapgo.Writer{pcapgo.NewWriter(&micro), pcapgo.NewWriterNanos(&nano)} {
		require.NoError(t, errors.Join(w.WriteFileHeader(1<<16, layers.LinkTypeRaw), w.WritePacket(info, data), w.WritePacket(info, data)))
	}
	for range 2 { // sections, as cat makes them
		w, err := pcapgo.NewNgWriter(&ng, layers.LinkTypeRaw)
		require.NoError(t, err)
		require.NoError(t, errors.Join(w.WritePacket(info, data), w.Flush()))
	}
	z := gzip.NewWriter(&zipped)
	_, err := z.Write(ng.Bytes())
	require.NoError(t, errors.Join(err, z.Close()))
	header, _ := binary.Append(nil, binary.BigEndian, []uint32{0xa1b2c3d4, 2<<16 | 4, 0, 0, 1 << 16, uint32(linkRaw)})
	record, _ := binary.Append(nil, binary.BigEndian, []uint32{uint32(moment.Unix()), 123_456, uint32(len(data)), uint32(len(data))})
	return map[string][]byte{
		"micro": micro.Bytes(), "nano": nano.Bytes(), "ng": ng.Bytes(), "gzip": zipped.Bytes(), "big": slices.Concat(header, record, data, record, data),
	}
}

func readAll(file []byte) (frames []Frame, err error) {
	source, err := Open(bytes.NewReader(file))
	for err == nil && len(frames) < 1000 {
		var f Frame
		if f, err = source.Next(); err == nil {
			f.Data = slices.Clone(f.Data)
			frames = append(frames, f)
		}
	}
	return frames, err
}

func TestFormats(t *testing.T) {
	want := Frame{Time: moment, Link: linkRaw, Data: ip4(t)}
	for name, file := range files(t) {
		frames, err := readAll(file)
		assert.Equal(t, io.EOF, err, name)
		assert.Equal(t, []Frame{want, want}, frames, name)
		frames, err = readAll(file[:len(file)-9])
		if name != "gzip" {
			assert.Equal(t, errCut, err, name)
			assert.Equal(t, []Frame{want}, frames, name)
		}
	}
}

func TestBadFiles(t *testing.T) {
	huge, unequal := files(t)["micro"], files(t)["ng"]
	huge[24+11], unequal[len(unequal)-1] = 0xff, 1
	for file, want := range map[string]string{"": "not a pcap", "some text": "not a pcap", string(huge): "the limit is", string(unequal): "malformed pcapng block"} {
		_, err := readAll([]byte(file))
		assert.ErrorContains(t, err, want)
	}
}

func TestLinkTypes(t *testing.T) {
	ip6 := packetOf(t, &layers.IPv6{Version: 6, NextHeader: layers.IPProtocolUDP, SrcIP: net.ParseIP("2001:db8::1"), DstIP: net.IPv6loopback})
	var u Unwrapper
	for from, p := range map[string]struct{ protocol, packet []byte }{"192.0.2.1:53": {[]byte{8, 0}, ip4(t)}, "[2001:db8::1]:53": {[]byte{0x86, 0xdd}, ip6}} {
		for link, header := range map[LinkType][]byte{
			linkRaw: nil, linkNull: make([]byte, 4), linkEthernet: slices.Concat(make([]byte, 12), []byte{0x81, 0, 0, 5}, p.protocol),
			linkCooked: slices.Concat(make([]byte, 14), p.protocol), linkCooked2: slices.Concat(p.protocol, make([]byte, 18)),
		} {
			d, err := u.Unwrap(Frame{Link: link, Data: slices.Concat(header, p.packet)})
			require.NoError(t, err)
			assert.Equal(t, []string{from, "hello"}, []string{d.From.String(), string(d.Payload)}, link)
			d, err = u.Unwrap(Frame{Link: link, Data: slices.Concat(header, p.packet[:10])})
			require.NoError(t, err)
			assert.Empty(t, d.Payload)
		}
	}
	_, err := u.Unwrap(Frame{Link: 127})
	assert.ErrorContains(t, err, "link type 127")
}

func FuzzOpen(f *testing.F) {
	for _, file := range files(f) {
		f.Add(file)
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		var u Unwrapper
		frames, _ := readAll(file)
		for _, frame := range frames {
			d, _ := u.Unwrap(frame)
			require.True(t, bytes.Contains(frame.Data, d.Payload))
		}
	})
}
