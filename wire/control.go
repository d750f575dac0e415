package wire

// AppendControl appends a control packet: a *Probe, *Repair, *Vote, *Poll, *Roster, *Pulse, *Flood, *Report,
// *Findings, *Farewell or *MTUProbe.
func AppendControl(dst []byte, from Sender, m Message) []byte {
	c := coder{b: appendSender(dst, m.kind(), 0, from), extra: -len(dst)}
	m.code(&c)
	return putChecksum(c.b, len(dst))
}

// ParseControl reads a control packet. The message shares no memory with the datagram.
func ParseControl(datagram []byte) (Message, error) {
	kind, _, err := peekIntact(datagram, prefixLen)
	if err != nil {
		return nil, err
	}
	if kind.Handshake() || datagram[7]&flagMask > flagSwitch {
		return nil, ErrMalformed
	}
	m := newMessage(kind)
	return m, read(m, datagram[senderLen:], len(datagram))
}

// Probe passes directly between two ranks. It tests the path, and tells how its sender stands.
type Probe struct {
	Reply   bool
	To      Rank
	Rail    uint8  // the rail of the probed rank that the request went to, plus MaxRails times its source port's index
	Reached uint16 // in a reply, the length of the request
	Stamp   uint32 // the asker's own, which a reply repeats
	Status  Status
	// Received is how many of the receiver's first Sends the sender has all received.
	Received Operation
	Fault    *Fault // why the sender's group is broken
	Length   int    // the packet is padded to this
}

// Status is a rank's progress. Except for Alarm, no field ever goes back within an epoch.
type Status struct {
	Entered    Operation // how many operations the rank has started
	Completed  Operation // how many it has all results of
	Broken     bool      // it knows of a fault
	Regrouping bool      // it starts no more operations, and wants a place in the next epoch
	Leaving    bool      // it starts no more operations, and wants no such place
	SawLeaving bool      // it knows that the receiver is leaving
	Alarm      bool      // it suspects a rank of being dead, so all should watch all
}

func (*Probe) kind() Kind { return kindProbe }

func (p *Probe) code(c *coder) {
	s := &p.Status
	c.flags(&p.Reply, &s.Broken, &s.Regrouping, &s.Leaving, &s.SawLeaving, &s.Alarm)
	number(c, &p.Rail)
	number(c, &p.To)
	number(c, &p.Reached)
	number(c, &p.Stamp)
	number(c, &s.Entered)
	number(c, &s.Completed)
	number(c, &p.Received)
	optional(c, &p.Fault, (*Fault).code)
	c.pad(&p.Length)
}

// Repair asks for part of a stripe to be sent again, directly. A rank asks its leader for results;
// a leader that cannot finish them asks back for the rank's partials.
type Repair struct {
	Partials  bool
	Operation Operation
	Block     Block  // the first of the stripe
	Datagrams uint64 // bit i stands for the stripe's i-th result datagram
}

func (*Repair) kind() Kind { return kindRepair }

func (r *Repair) code(c *coder) {
	c.flags(&r.Partials)
	number(c, &r.Operation)
	number(c, &r.Block)
	number(c, &r.Datagrams)
}

// Poll keeps a rank's place at a switch, or gives it up. The answer is a Roster.
type Poll struct {
	Leave   bool
	Again   bool // the last went unanswered
	Aside   bool // it is a copy from a port that receives nothing
	Session Seq
}

func (*Poll) kind() Kind { return kindPoll }

func (p *Poll) code(c *coder) {
	c.flags(&p.Leave, &p.Again, &p.Aside)
	number(c, &p.Session)
	var zero uint32 // makes a Poll as long as the Roster that a stranger gets
	number(c, &zero)
	c.require(zero == 0)
}

// Roster tells a rank which ranks of its epoch a switch serves.
type Roster struct {
	Unknown  bool // the switch has no such session; Ranks is left out
	Draining bool // the switch is about to stop
	Crowded  bool // one core is not enough for it, so the job should use all its shards
	Blocked  bool // with Unknown: it has ended the session, since it heard the rank and could get no data to it
	Session  Seq
	Version  Seq // rises whenever the roster changes
	Ranks    RankSet
	Service  Service // left out with Ranks
}

func (*Roster) kind() Kind { return kindRoster }

func (r *Roster) code(c *coder) {
	c.flags(&r.Unknown, &r.Draining, &r.Crowded, &r.Blocked)
	number(c, &r.Session)
	number(c, &r.Version)
	if !r.Unknown {
		c.set(&r.Ranks)
		r.Service.code(c)
	}
}
