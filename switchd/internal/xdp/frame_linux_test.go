package xdp

import (
	"bytes"
	"net/netip"
	"testing"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
	"github.com/stretchr/testify/require"
)

var (
	hereLink, thereLink = linkAddr{2, 0, 0, 0, 0, 1}, linkAddr{2, 0, 0, 0, 0, 2}

	envelope4 = envelope{netip.MustParseAddrPort("192.0.2.1:7400"), netip.MustParseAddrPort("192.0.2.2:65000"), 0xba}
	envelope6 = envelope{netip.MustParseAddrPort("[2001:db8::1]:7400"), netip.MustParseAddrPort("[2001:db8::2]:65000"), 0xba}
)

func built(e envelope, datagram []byte) []byte {
	space := bytes.Repeat([]byte{0xa5}, 100+len(datagram))
	return space[:build(space, hereLink, thereLink, e, datagram)]
}

// reference is the frame as gopacket builds it.
func reference(t *testing.T, e envelope, datagram []byte) []byte {
	from, to := e.from.Addr().AsSlice(), e.to.Addr().AsSlice()
	ethernet := &layers.Ethernet{SrcMAC: hereLink[:], DstMAC: thereLink[:], EthernetType: layers.EthernetTypeIPv6}
	var ip interface {
		gopacket.NetworkLayer
		gopacket.SerializableLayer
	} = &layers.IPv6{Version: 6, TrafficClass: e.class, NextHeader: layers.IPProtocolUDP, HopLimit: 64, SrcIP: from, DstIP: to}
	if e.to.Addr().Is4() {
		ethernet.EthernetType = layers.EthernetTypeIPv4
		ip = &layers.IPv4{Version: 4, TOS: e.class, Flags: layers.IPv4DontFragment, Protocol: layers.IPProtocolUDP, TTL: 64, SrcIP: from, DstIP: to}
	}
	udp := &layers.UDP{SrcPort: layers.UDPPort(e.from.Port()), DstPort: layers.UDPPort(e.to.Port())}
	require.NoError(t, udp.SetNetworkLayerForChecksum(ip))
	b := gopacket.NewSerializeBuffer()
	require.NoError(t, gopacket.SerializeLayers(b, gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}, ethernet, ip, udp, gopacket.Payload(datagram)))
	return b.Bytes()
}

func TestFramesAreThoseThatGopacketBuilds(t *testing.T) {
	for _, e := range []envelope{envelope4, envelope6} {
		for n := 18; n < 200; n++ { // it pads shorter ones
			datagram := bytes.Repeat([]byte{0xff, 0xff, byte(n)}, n)[:n]
			require.Equal(t, reference(t, e, datagram), built(e, datagram))
			got, inside, ok := parse(append(reference(t, e, datagram), "padding"...))
			require.True(t, ok)
			require.Equal(t, e, got)
			require.Equal(t, datagram, inside)
		}
	}
}

func TestAChecksumOfZeroIsSentAsOnes(t *testing.T) {
	const at = ethernetLen + ipv6Len + 6
	cancelling := built(envelope6, []byte{0, 0})[at:][:2]
	require.Equal(t, []byte{0xff, 0xff}, built(envelope6, cancelling)[at:][:2])
}

func TestBadFramesAreRefused(t *testing.T) {
	for name, test := range map[string]struct {
		envelope
		at    int // from the IP header
		value byte
	}{
		"another ethertype": {envelope4, -1, 6}, "options": {envelope4, 0, 0x46}, "shorter than its header": {envelope4, 3, 19},
		"longer than its frame": {envelope4, 2, 1}, "first fragment": {envelope4, 6, 0x20}, "last fragment": {envelope4, 7, 1},
		"TCP": {envelope4, 9, 6}, "from loopback": {envelope4, 12, 127}, "from multicast": {envelope4, 12, 224},
		"UDP's length": {envelope4, 25, 7}, "version": {envelope6, 0, 0x40}, "IPv6's length": {envelope6, 4, 1},
		"extension header": {envelope6, 6, 44}, "to multicast": {envelope6, 24, 0xff},
	} {
		frame := built(test.envelope, []byte("datagram"))
		ip := frame[ethernetLen:]
		frame[ethernetLen+test.at] = test.value
		if test.envelope == envelope4 {
			be.PutUint16(ip[10:], 0)
			be.PutUint16(ip[10:], checksum(0, ip[:ipv4Len]))
		}
		_, _, ok := parse(frame)
		require.False(t, ok, name)
	}
	damaged, mapped := built(envelope4, nil), envelope6
	damaged[ethernetLen+15]++
	mapped.from = netip.MustParseAddrPort("[::ffff:192.0.2.1]:1")
	for _, frame := range [][]byte{damaged, built(mapped, nil)} {
		_, _, ok := parse(frame)
		require.False(t, ok, "% x", frame)
	}
}

func FuzzParse(f *testing.F) {
	for _, e := range []envelope{envelope4, envelope6} {
		frame := built(e, []byte("datagram"))
		for n := range len(frame) + 1 {
			f.Add(frame[:n])
		}
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		e, datagram, ok := parse(frame[:len(frame):len(frame)])
		if !ok {
			return
		}
		require.Equal(t, frame[ethernetLen+headersLen(e.to.Addr()):][:len(datagram)], datagram)
		again, same, ok := parse(built(e, datagram))
		require.True(t, ok)
		require.Equal(t, e, again)
		require.Equal(t, datagram, same)
	})
}
