package join

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/braid-collectives/braid/internal/proto/maxlen"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const (
	maxNames = 4096
	lease    = 1500 * time.Millisecond // of a name, and of a place among those waiting to join
)

// Directory knows the owner of each job's name, apart for each tenant. An owner renews its claim, so a directory that restarts
// relearns all that it knew, and the name of a job that vanished comes free.
type Directory struct {
	// In a fabric, Changed is told whenever a name is taken or comes free here, with a nil owner for the
	// latter, and Elsewhere returns the owner that has a name at another directory, if one has.
	Changed   func(now packet.Time, job string, owner *wire.Card)
	Elsewhere func(job string) *wire.Card
	// PerTenant is how many names one tenant may hold.
	PerTenant int

	gate    *Gate
	names   map[string]claim // by tenant, a slash and the job's name
	held    map[string]int   // by tenant
	sweepAt packet.Time
	// refused has the names whose claim was lately refused, and until when their other ranks are refused too.
	refused map[string]packet.Time
}

type claim struct {
	owner *wire.Card
	until packet.Time
	from  netip.AddrPort
	stuck []wire.Rank // the latest to have said so, oldest first
}

// NewDirectory returns an empty Directory that answers through gate.
func NewDirectory(gate *Gate) *Directory {
	return &Directory{
		gate: gate, names: map[string]claim{}, held: map[string]int{}, refused: map[string]packet.Time{}, PerTenant: maxNames,
		Changed: func(packet.Time, string, *wire.Card) {}, Elsewhere: func(string) *wire.Card { return nil },
	}
}

// Serve answers a Lookup.
func (d *Directory) Serve(now packet.Time, r Request, l *wire.Lookup) {
	name := r.Tenant + "/" + l.Job
	c := d.names[name]
	if c.owner != nil && (now >= c.until || c.owner.Nonce == r.Nonce && l.Release) {
		c = claim{}
		d.free(now, name)
	}
	// If two processes took one name at two directories at once, every directory picks the lower nonce.
	if other := d.Elsewhere(name); other != nil && (c.owner == nil || other.Nonce < c.owner.Nonce) {
		c = claim{owner: other}
	}
	held := d.names[name].owner
	claims := l.Claim != nil && (c.owner == nil || c.owner.Nonce == r.Nonce)
	refusal := d.full(r.Tenant)
	if refusal != nil && (claims && held == nil || c.owner == nil && !l.Release && now < d.refused[name]) {
		if claims && len(d.refused) < maxNames {
			d.refused[name] = now + lease
		}
		d.gate.Answer(r, refusal)
		return
	}
	if claims {
		if held == nil {
			d.held[r.Tenant]++
		}
		c = claim{l.Claim, now + lease, r.From.Remote, c.stuck}
		d.names[name] = c
		if held == nil || held.Nonce != r.Nonce {
			d.Changed(now, name, l.Claim)
		}
	}
	if l.Stuck != nil && c.from.IsValid() && !slices.Contains(c.stuck, *l.Stuck) {
		c.stuck = append(slices.Delete(c.stuck, 0, max(0, len(c.stuck)+1-maxlen.Stuck)), *l.Stuck)
		d.names[name] = c
	}
	if !l.Release {
		d.gate.Answer(r, &wire.Found{Owner: c.owner, Seen: c.seenFor(r)})
	}
}

func (c claim) seenFor(r Request) *wire.Seen {
	seen := &wire.Seen{Asker: r.From.Remote}
	if c.from.IsValid() {
		seen.Owner = &c.from
	}
	if c.owner != nil && c.owner.Nonce == r.Nonce {
		seen.Stuck = slices.Sorted(slices.Values(c.stuck))
	}
	return seen
}

func (d *Directory) full(tenant string) *wire.Refusal {
	switch {
	case len(d.names) >= maxNames:
		return &wire.Refusal{Reason: fmt.Sprintf("it already knows %d jobs, which is its limit", maxNames)}
	case d.held[tenant] >= d.PerTenant:
		return &wire.Refusal{Reason: fmt.Sprintf("it already knows %d jobs of this tenant, which is its limit (--max-jobs)", d.PerTenant)}
	}
	return nil
}

func (d *Directory) free(now packet.Time, job string) {
	tenant, _, _ := strings.Cut(job, "/")
	d.held[tenant]--
	if d.held[tenant] == 0 {
		delete(d.held, tenant)
	}
	delete(d.names, job)
	d.Changed(now, job, nil)
}

// Len is the number of names held.
func (d *Directory) Len() int { return len(d.names) }

// Expire forgets the names whose lease has run out.
func (d *Directory) Expire(now packet.Time) {
	if now < d.sweepAt {
		return
	}
	d.sweepAt = now + lease
	maps.DeleteFunc(d.refused, func(_ string, until packet.Time) bool { return now >= until })
	for _, job := range slices.Sorted(maps.Keys(d.names)) {
		if now >= d.names[job].until {
			d.free(now, job)
		}
	}
}

// Deadline is when Expire is next wanted.
func (d *Directory) Deadline() packet.Time {
	if len(d.names) == 0 {
		return packet.Never
	}
	return d.sweepAt
}

// Rendezvous is a Directory on a socket of its own.
type Rendezvous struct {
	*Directory
	drops packet.Drops
}

// NewRendezvous returns the Machine that serves a rendezvous address.
func NewRendezvous(key wire.Key, random *rand.Rand, out *packet.Outbox) *Rendezvous {
	m := new(Rendezvous)
	m.Directory = NewDirectory(NewGate(key, random, out, &m.drops))
	return m
}

// Receive implements packet.Machine.
func (m *Rendezvous) Receive(now packet.Time, from packet.Path, datagram []byte) {
	r, ok := m.gate.Admit(now, from, datagram)
	if !ok {
		return
	}
	if l, ok := r.Message.(*wire.Lookup); ok {
		m.Serve(now, r, l)
	} else {
		m.gate.Answer(r, &wire.Refusal{Reason: "it is a rendezvous address, not a switchd"})
	}
}

// Transmit implements packet.Machine.
func (*Rendezvous) Transmit(packet.Time) bool { return false }
