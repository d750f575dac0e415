package wire

import (
	"net/netip"
	"unsafe"

	"github.com/braid-collectives/braid/internal/text/printable"
	"github.com/braid-collectives/braid/internal/text/ranklist"
)

// Message is the body of a control or handshake packet.
type Message interface {
	kind() Kind
	code(c *coder)
}

// A coder either writes fields or reads them, so that one method describes a message's layout both ways.
// It reads only what it would write itself.
type coder struct {
	b       []byte // what has been written, or what is left to read
	reading bool
	bad     bool
	extra   int // writing: the packet's final length less len(b); reading: the packet's length
}

// require marks what is being read as malformed unless ok.
func (c *coder) require(ok bool) { c.bad = c.bad || !ok }

func (c *coder) bytes(field []byte) {
	if !c.reading {
		c.b = append(c.b, field...)
		return
	}
	c.require(len(c.b) >= len(field))
	c.b = c.b[copy(field, c.b):]
}

func number[T ~uint8 | ~uint16 | ~uint32 | ~uint64](c *coder, v *T) {
	var field [8]byte
	le.PutUint64(field[:], uint64(*v))
	c.bytes(field[:unsafe.Sizeof(*v)])
	if c.reading {
		*v = T(le.Uint64(field[:]))
	}
}

// flags codes up to eight booleans as one byte, the first as its lowest bit.
func (c *coder) flags(flags ...*bool) {
	var b uint8
	for i, f := range flags {
		b |= bit(*f) << i
	}
	number(c, &b)
	if c.reading {
		c.require(b>>len(flags) == 0)
		for i, f := range flags {
			*f = b>>i&1 != 0
		}
	}
}

// count codes a length of at most limit, cutting it to that when writing.
func (c *coder) count(n, limit int) int {
	b := uint8(min(n, limit))
	number(c, &b)
	c.require(int(b) <= limit)
	return min(int(b), limit)
}

// list codes at most limit items.
func list[T any](c *coder, items *[]T, limit int, code func(*T, *coder)) {
	n := c.count(len(*items), limit)
	if c.reading && n > 0 {
		*items = make([]T, n)
	}
	for i := range n {
		code(&(*items)[i], c)
	}
}

// page codes a list that ends a handshake packet: of at most limit items, and no more than fit in MinDatagram.
func page[T any](c *coder, items *[]T, limit int, code func(*T, *coder)) {
	if c.reading {
		list(c, items, limit, code)
		return
	}
	fitting, before := (*items)[:min(len(*items), limit)], c.b
	for list(c, &fitting, limit, code); len(c.b)+c.extra > MinDatagram; list(c, &fitting, limit, code) {
		c.b, fitting = before, fitting[:len(fitting)-1]
	}
}

// optional codes a flag, then the item if there is one.
func optional[T any](c *coder, item **T, code func(*T, *coder)) {
	present := *item != nil
	c.flags(&present)
	flagged(c, present, item, code)
}

// flagged codes an item whose presence an earlier flag has told.
func flagged[T any](c *coder, present bool, item **T, code func(*T, *coder)) {
	if present && c.reading {
		*item = new(T)
	}
	if present {
		code(*item, c)
	}
}

// text codes at most limit bytes of printable UTF-8, so that nothing received can disturb a terminal or log.
func (c *coder) text(s *string, limit int) {
	clean := printable.Text(*s, limit)
	field := make([]byte, c.count(len(clean), limit))
	copy(field, clean)
	c.bytes(field)
	if c.reading {
		*s = string(field)
		c.require(*s == printable.Text(*s, limit))
	}
}

// reportRanges is the limit for lists of ranks that only inform: what is beyond it is left out.
const reportRanges = 24

// ranks codes an ascending list as at most limit ranges.
func (c *coder) ranks(ranks *[]Rank, limit int) {
	runs := ranklist.Ranges(*ranks)
	list(c, &runs, limit, func(r *[2]Rank, c *coder) { number(c, &r[0]); number(c, &r[1]) })
	if !c.reading {
		return
	}
	next := 0
	for _, r := range runs {
		c.require(next <= int(r[0]) && r[0] <= r[1])
		if c.bad {
			return
		}
		for next = int(r[0]); next <= int(r[1]); next++ {
			*ranks = append(*ranks, Rank(next))
		}
		next++
	}
}

// set codes a set in the form that suits a job of any size.
func (c *coder) set(s *RankSet) {
	field := s.appendRuns(nil, maxRuns)
	c.bytes(field)
	if c.reading {
		c.require(s.parseRuns(field))
	}
}

func (c *coder) address(a *netip.AddrPort) {
	ip, port := a.Addr().Unmap().AsSlice(), a.Port()
	list(c, &ip, 16, func(b *byte, c *coder) { number(c, b) })
	number(c, &port)
	if c.reading {
		addr, ok := netip.AddrFromSlice(ip)
		c.require(ok && !addr.Is4In6())
		*a = netip.AddrPortFrom(addr, port)
	}
}

// size codes the number of ranks in a job.
func (c *coder) size(size *int) {
	last := uint16(*size - 1)
	number(c, &last)
	if c.reading {
		*size = int(last) + 1
	}
}

// pad ends a message with zeros until its packet has the given length, or reads that length.
func (c *coder) pad(length *int) {
	if !c.reading {
		c.b = append(c.b, make([]byte, max(0, *length-len(c.b)-c.extra))...)
		return
	}
	for _, b := range c.b {
		c.require(b == 0)
	}
	*length = c.extra
	c.b = nil
}

// read fills m from body, which is part of a packet of the given length.
func read(m Message, body []byte, length int) error {
	if m == nil {
		return ErrMalformed
	}
	c := coder{b: body, reading: true, extra: length}
	m.code(&c)
	if c.bad || len(c.b) > 0 {
		return ErrMalformed
	}
	return nil
}
