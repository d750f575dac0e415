package capture

import (
	"encoding/binary"
	"errors"
	"math/bits"
	"time"
)

const (
	sectionBlock   = 0x0a0d0d0a
	interfaceBlock = 1
	simpleBlock    = 3
	packetBlock    = 6
	byteOrderMark  = 0x1a2b3c4d

	optionResolution = 9
	optionOffset     = 14

	maxInterfaces = 1 << 16
)

var errBlock = errors.New("the capture is damaged: it has a malformed pcapng block")

type pcapng struct {
	records
	interfaces []ngInterface // of this section
}

type ngInterface struct {
	link      LinkType
	perSecond uint64 // ticks
	offset    int64  // seconds
}

func (p *pcapng) Next() (Frame, error) {
	for {
		kind, body, err := p.block()
		switch {
		case err != nil:
		case kind == sectionBlock:
			p.interfaces = nil
		case kind == interfaceBlock:
			err = p.addInterface(body)
		case kind == packetBlock:
			return p.packet(body)
		case kind == simpleBlock && (len(body) < 4 || len(p.interfaces) == 0):
			err = errBlock
		case kind == simpleBlock:
			length, data := uint64(p.order.Uint32(body)), body[4:]
			return Frame{Link: p.interfaces[0].link, Data: data[:min(length, uint64(len(data)))], Cut: length > uint64(len(data))}, nil
		}
		if err != nil {
			return Frame{}, err
		}
	}
}

func (p *pcapng) block() (kind uint32, body []byte, err error) {
	h, err := p.begin(8)
	if err != nil {
		return 0, nil, err
	}
	if kind = p.order.Uint32(h); kind == sectionBlock {
		switch mark, _ := p.in.Peek(4); {
		case len(mark) < 4:
			return 0, nil, errCut
		case binary.LittleEndian.Uint32(mark) == byteOrderMark:
			p.order = binary.LittleEndian
		case binary.BigEndian.Uint32(mark) == byteOrderMark:
			p.order = binary.BigEndian
		default:
			return 0, nil, errBlock
		}
	}
	length := p.order.Uint32(h[4:])
	if length < 12 || length%4 != 0 {
		return 0, nil, errBlock
	}
	if body, err = p.read(length - 8); err != nil {
		return 0, nil, err
	}
	if p.order.Uint32(body[length-12:]) != length {
		return 0, nil, errBlock
	}
	return kind, body[:length-12], nil
}

func (p *pcapng) addInterface(body []byte) error {
	if len(body) < 8 || len(p.interfaces) == maxInterfaces {
		return errBlock
	}
	i := ngInterface{link: LinkType(p.order.Uint16(body)), perSecond: 1e6}
	for options := body[8:]; len(options) >= 4; {
		code, length := p.order.Uint16(options), int(p.order.Uint16(options[2:]))
		options = options[4:]
		if length > len(options) {
			return errBlock
		}
		if code == optionResolution && length == 1 {
			i.perSecond = ticksPerSecond(options[0])
		} else if code == optionOffset && length == 8 {
			i.offset = int64(p.order.Uint64(options))
		}
		options = options[(length+3)&^3:] // blocks are padded too
	}
	if i.perSecond == 0 {
		return errBlock
	}
	p.interfaces = append(p.interfaces, i)
	return nil
}

// ticksPerSecond returns 0 for too many.
func ticksPerSecond(resolution uint8) uint64 {
	if resolution >= 0x80 {
		return 1 << (resolution - 0x80)
	}
	if resolution > 19 {
		return 0
	}
	ticks := uint64(1)
	for range resolution {
		ticks *= 10
	}
	return ticks
}

func (p *pcapng) packet(body []byte) (Frame, error) {
	if len(body) < 20 {
		return Frame{}, errBlock
	}
	index, kept := p.order.Uint32(body), p.order.Uint32(body[12:])
	if index >= uint32(len(p.interfaces)) || kept > uint32(len(body)-20) {
		return Frame{}, errBlock
	}
	i, ticks := p.interfaces[index], uint64(p.order.Uint32(body[4:]))<<32|uint64(p.order.Uint32(body[8:]))
	high, low := bits.Mul64(ticks%i.perSecond, 1e9)
	nanos, _ := bits.Div64(high, low, i.perSecond)
	return Frame{
		Time: time.Unix(i.offset+int64(ticks/i.perSecond), int64(nanos)), Link: i.link, Data: body[20:][:kept], Cut: kept < p.order.Uint32(body[16:]),
	}, nil
}
