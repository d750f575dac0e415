// Package capture reads frames from pcap and pcapng files, and from network interfaces, without cgo.
//
// It does not use gopacket's readers. They keep a link type in eight bits, which loses that of "tcpdump -i any",
// and allocate whatever length a damaged file states.
package capture

import (
	"bufio"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"
)

const maxRecord = 4 << 20 // bytes of a frame or block

// A Frame is valid until the next is read.
type Frame struct {
	Time time.Time
	Link LinkType
	Data []byte
	Cut  bool // the capture kept only its start
}

// A Source returns frames, and then io.EOF.
type Source interface{ Next() (Frame, error) }

// errCut is from a file that ends within a record, as when its writer was killed or is still running.
var errCut = errors.New("the capture ends in the middle of a packet")

var errNotCapture = errors.New("not a pcap or pcapng file")

// Open reads a pcap or pcapng file, which may be compressed with gzip.
func Open(r io.Reader) (Source, error) {
	in := bufio.NewReaderSize(r, 1<<16)
	if magic, _ := in.Peek(2); string(magic) == "\x1f\x8b" {
		plain, err := gzip.NewReader(in)
		if err != nil {
			return nil, errNotCapture
		}
		in = bufio.NewReaderSize(plain, 1<<16)
	}
	magic, err := in.Peek(4)
	if err != nil {
		if errors.Is(err, io.EOF) {
			err = errNotCapture
		}
		return nil, err
	}
	if binary.LittleEndian.Uint32(magic) == sectionBlock {
		return &pcapng{records: records{in: in, order: binary.LittleEndian}}, nil
	}
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		if tick, ok := pcapTicks[order.Uint32(magic)]; ok {
			return openPcap(records{in: in, order: order}, tick)
		}
	}
	return nil, errNotCapture
}

type records struct {
	in     *bufio.Reader
	order  binary.ByteOrder
	buffer []byte
}

// begin reads the first bytes of a record, before which the file may end.
func (r *records) begin(n uint32) ([]byte, error) {
	if _, err := r.in.Peek(1); errors.Is(err, io.EOF) {
		return nil, io.EOF
	}
	return r.read(n)
}

// read overwrites what it returned before.
func (r *records) read(n uint32) ([]byte, error) {
	if n > maxRecord {
		return nil, fmt.Errorf("the capture is damaged: it has a record of %d bytes, and the limit is %d", n, maxRecord)
	}
	r.buffer = slices.Grow(r.buffer[:0], int(n))[:n]
	_, err := io.ReadFull(r.in, r.buffer)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errCut
	}
	return r.buffer, err
}

var pcapTicks = map[uint32]time.Duration{0xa1b2c3d4: time.Microsecond, 0xa1b23c4d: time.Nanosecond}

type pcap struct {
	records
	tick time.Duration
	link LinkType
}

func openPcap(r records, tick time.Duration) (Source, error) {
	header, err := r.read(24)
	if err != nil {
		return nil, err
	}
	return &pcap{r, tick, LinkType(r.order.Uint32(header[20:]))}, nil
}

func (p *pcap) Next() (Frame, error) {
	h, err := p.begin(16)
	if err != nil {
		return Frame{}, err
	}
	kept := p.order.Uint32(h[8:])
	f := Frame{
		Time: time.Unix(int64(p.order.Uint32(h)), int64(p.order.Uint32(h[4:]))*int64(p.tick)), Link: p.link, Cut: kept < p.order.Uint32(h[12:]),
	}
	f.Data, err = p.read(kept)
	return f, err
}
