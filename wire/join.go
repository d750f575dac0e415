package wire

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/braid-collectives/braid/internal/proto/maxlen"
)

// Limits of names, in bytes, and of a Card.
const (
	MaxJob   = 200
	MaxName  = 64
	MaxRails = 8
)

const (
	maxCards   = 16  // in a Decision
	maxMissing = 120 // ranges in a Waiting, which fits in MinDatagram
)

// Card says where a process can be reached.
type Card struct {
	Nonce Nonce
	Host  uint64 // equal for processes that share a loopback interface
	Leaf  uint64 // equal for processes under one lowest unit of the topology; 0 for unknown
	Name  string // its node's name, for messages only
	Rails []Rail // best first
	// Mailbox says that it can also be reached through its switches, over connections that it dials.
	Mailbox bool
	// Endpoint, if not 0, names the sockets that it shares with other groups of its program.
	Endpoint Nonce
}

// Home is what the process's mailbox and its shared memory are named after.
func (card *Card) Home() Nonce { return cmp.Or(card.Endpoint, card.Nonce) }

// Rail is one address of a process.
type Rail struct {
	Addr     netip.AddrPort
	Datagram uint16 // the largest that its interface carries
}

func (card *Card) code(c *coder) {
	number(c, &card.Nonce)
	number(c, &card.Host)
	number(c, &card.Leaf)
	c.text(&card.Name, MaxName)
	const mailboxBit, endpointBit = 7, 6 // of the byte that counts the rails
	count := uint8(min(len(card.Rails), MaxRails)) | bit(card.Mailbox)<<mailboxBit | bit(card.Endpoint != 0)<<endpointBit
	number(c, &count)
	n := int(count &^ (1<<mailboxBit | 1<<endpointBit))
	c.require(n <= MaxRails)
	n = min(n, MaxRails)
	if c.reading {
		card.Mailbox, card.Rails = count>>mailboxBit != 0, slices.Grow([]Rail(nil), n)[:n]
	}
	for i := range n {
		c.address(&card.Rails[i].Addr)
		number(c, &card.Rails[i].Datagram)
	}
	if count>>endpointBit&1 != 0 {
		number(c, &card.Endpoint)
		c.require(card.Endpoint != 0)
	}
}

// Lookup asks a directory who owns a job's name.
type Lookup struct {
	Job     string
	Release bool  // the sender gives the name up
	Claim   *Card // the sender takes the name if it is free, or renews its lease
	Stuck   *Rank // the sender has this rank, and gets no answer from the owner
}

func (*Lookup) kind() Kind { return kindLookup }

func (l *Lookup) code(c *coder) {
	c.text(&l.Job, MaxJob)
	stuck := l.Stuck != nil
	c.flags(&l.Release, &stuck)
	optional(c, &l.Claim, (*Card).code)
	flagged(c, stuck, &l.Stuck, func(r *Rank, c *coder) { number(c, r) })
}

// Found answers a Lookup.
type Found struct {
	Owner *Card
	Seen  *Seen // nil in a ticket
}

func (*Found) kind() Kind { return kindFound }

func (f *Found) code(c *coder) {
	owned, seen := f.Owner != nil, f.Seen != nil
	c.flags(&owned, &seen)
	flagged(c, owned, &f.Owner, (*Card).code)
	flagged(c, seen, &f.Seen, (*Seen).code)
}

// Seen is what a directory has seen of a job's processes. It serves only to explain a Join that fails.
type Seen struct {
	Asker netip.AddrPort  // where the Lookup came from
	Owner *netip.AddrPort // where the claim came from, if it was made at this directory
	Stuck []Rank          // for the owner: ranks that get no answer from it, ascending
}

func (s *Seen) code(c *coder) {
	c.address(&s.Asker)
	optional(c, &s.Owner, func(a *netip.AddrPort, c *coder) { c.address(a) })
	list(c, &s.Stuck, maxlen.Stuck, func(r *Rank, c *coder) { number(c, r) })
	c.require(slices.IsSorted(s.Stuck))
}

// Join asks a job's owner for a place, and for part of the member table once there is one.
type Join struct {
	Owner       Nonce
	Replacement bool // the sender waits for a later epoch; Size and Rank mean nothing
	Size        int
	Rank        Rank
	First       Rank // the first member whose card the sender lacks
	Card        Card
}

func (*Join) kind() Kind { return kindJoin }

func (j *Join) code(c *coder) {
	number(c, &j.Owner)
	c.flags(&j.Replacement)
	c.size(&j.Size)
	number(c, &j.Rank)
	number(c, &j.First)
	j.Card.code(c)
	c.require(int(j.Rank) < j.Size)
}

// Waiting answers a Join that cannot be granted yet.
type Waiting struct {
	Running bool   // the job has started without the sender
	Missing []Rank // otherwise, who has not joined
}

func (*Waiting) kind() Kind { return kindWaiting }

func (w *Waiting) code(c *coder) {
	c.flags(&w.Running)
	c.ranks(&w.Missing, maxMissing)
}

// Page answers a Join with part of the member table.
type Page struct {
	Epoch Epoch
	Size  int
	First Rank
	Cards []Card
}

func (*Page) kind() Kind { return kindPage }

func (p *Page) code(c *coder) {
	number(c, &p.Epoch)
	c.size(&p.Size)
	number(c, &p.First)
	page(c, &p.Cards, maxlen.PageCards, (*Card).code)
	c.require(len(p.Cards) > 0 && int(p.First)+len(p.Cards) <= p.Size)
}
