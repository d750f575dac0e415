package wire

import "github.com/braid-collectives/braid/internal/proto/maxlen"

// Peer asks a switch to be a neighbour. With Attempt 0 it only tests the path, and leaves no state.
// The handshake's nonce is the asking switch's id.
type Peer struct {
	Attempt uint32 // rises with each new link that the switch asks for
	Name    string
}

func (*Peer) kind() Kind { return kindPeer }

func (p *Peer) code(c *coder) {
	number(c, &p.Attempt)
	c.text(&p.Name, MaxName)
}

// Peered answers a Peer.
type Peered struct {
	Switch  Nonce
	Attempt uint32
	Epoch   Epoch // of the link: it gives the token of its control packets, and its low half the first number
	Name    string
}

func (*Peered) kind() Kind { return kindPeered }

func (p *Peered) code(c *coder) {
	number(c, &p.Switch)
	number(c, &p.Attempt)
	number(c, &p.Epoch)
	c.text(&p.Name, MaxName)
}

// Pulse passes between neighbouring switches, to test their link or to report load.
type Pulse struct {
	Ask, Reply bool   // one with no flag is a report
	Leave      bool   // the sender has ended the link
	Again      bool   // the sender's last Ask went unanswered
	Stamp      uint64 // the asker's own, which a reply repeats
	Loads      []Load
}

// Load is the queueing delay from the reporting switch on to another. Those not in a report have none to speak of.
type Load struct {
	Switch Nonce
	Nanos  uint32
}

func (*Pulse) kind() Kind { return kindPulse }

func (p *Pulse) code(c *coder) {
	c.flags(&p.Ask, &p.Reply, &p.Leave, &p.Again)
	number(c, &p.Stamp)
	list(c, &p.Loads, maxlen.Loads, func(l *Load, c *coder) { number(c, &l.Switch); number(c, &l.Nanos) })
}

const maxRecords = 64 // in one Flood

// Flood carries records to a neighbour, one packet at a time, or with no records acknowledges such a packet.
type Flood struct {
	Seq     Seq
	Records []Record
}

func (*Flood) kind() Kind { return kindFlood }

func (f *Flood) code(c *coder) {
	number(c, &f.Seq)
	list(c, &f.Records, maxRecords, (*Record).code)
}

// Add appends a record, unless the packet would then be too long. Any one record fits.
func (f *Flood) Add(r *Record, used *int) bool {
	const room = maxControl - senderLen - 5
	var c coder
	r.code(&c)
	if len(f.Records) == maxRecords || *used+len(c.b) > room {
		return false
	}
	f.Records = append(f.Records, *r)
	*used += len(c.b)
	return true
}

// Topic is what a record is about.
type Topic uint8

// The topics.
const (
	TopicLinks Topic = iota + 1 // ID is 0
	TopicRanks                  // ID is an epoch's token
	TopicName                   // ID is a hash of the job's name
)

// RecordKey names one fact that one switch states.
type RecordKey struct {
	Origin Nonce
	Topic  Topic
	ID     uint64
}

// Record is the latest form of a fact, which every switch of a fabric comes to hold. It has the field of
// its topic, or none once the fact is withdrawn.
type Record struct {
	RecordKey
	Version uint64
	Links   *Links
	Ranks   *Presence
	Name    *Claim
}

// Links lists a switch's neighbours.
type Links struct {
	Draining   bool // no path is to lead through it
	Neighbours []Nonce
}

// Presence lists the ranks of an epoch that are attached to a switch.
type Presence struct {
	Size     int
	Datagram uint16
	Ranks    RankSet
}

// Claim says that a job's owner has its name at a switch.
type Claim struct {
	Job   string // after its tenant and a slash
	Owner Card
}

func (r *Record) code(c *coder) {
	number(c, &r.Origin)
	number(c, &r.Topic)
	number(c, &r.ID)
	number(c, &r.Version)
	switch r.Topic {
	case TopicLinks:
		optional(c, &r.Links, (*Links).code)
	case TopicRanks:
		optional(c, &r.Ranks, (*Presence).code)
	case TopicName:
		optional(c, &r.Name, func(n *Claim, c *coder) { c.text(&n.Job, MaxTenant+1+MaxJob); n.Owner.code(c) })
	default:
		c.require(false)
	}
}

func (l *Links) code(c *coder) {
	c.flags(&l.Draining)
	list(c, &l.Neighbours, maxlen.Neighbours, func(n *Nonce, c *coder) { number(c, n) })
}

func (p *Presence) code(c *coder) {
	c.size(&p.Size)
	number(c, &p.Datagram)
	c.set(&p.Ranks)
	c.require(p.Ranks.Below(p.Size) && p.Datagram <= MaxDatagram)
}
