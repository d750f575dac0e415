package route

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const (
	// A switch states each of its facts anew every refreshEvery, and the others forget one after recordLife.
	// That only clears away what dead switches said: it stops counting as soon as they cannot be reached.
	refreshEvery = 10 * time.Second
	recordLife   = 35 * time.Second
	sweepEvery   = time.Second
	resendAfter  = 50 * time.Millisecond
	maxRecords   = 1 << 17
)

// Store holds the latest record of every fact in the fabric, and keeps the neighbours' Stores the same.
type Store struct {
	// Fits is asked whether there is memory for so many records, and is told when there are fewer.
	Fits func(records int) bool

	self    wire.Nonce
	version uint64
	entries map[wire.RecordKey]*entry
	feeds   []*Feed
	shared  bool // it has ever had a feed
	sweepAt packet.Time
}

type entry struct {
	wire.Record
	since packet.Time
}

func withdrawn(r *wire.Record) bool { return r.Links == nil && r.Ranks == nil && r.Name == nil }

// NewStore returns the empty Store of a switch. A switch has a new id at each start, so its versions start anew.
func NewStore(self wire.Nonce) *Store {
	return &Store{Fits: func(int) bool { return true }, self: self, entries: map[wire.RecordKey]*entry{}}
}

// Publish states a fact of this switch, or withdraws it. It sets the record's origin and version.
func (s *Store) Publish(now packet.Time, r wire.Record) {
	r.Origin = s.self
	if s.says(&r) {
		return
	}
	// The switch has limits of its own on all else that it states.
	if s.entries[r.RecordKey] == nil && !s.hasRoom() && r.Topic == wire.TopicName {
		return
	}
	s.version++
	r.Version = s.version
	s.keep(now, &r, nil)
}

func (s *Store) hasRoom() bool { return len(s.entries) < maxRecords && s.Fits(len(s.entries)+1) }

// says reports whether the Store already holds what r says, under whatever version.
func (s *Store) says(r *wire.Record) bool {
	e := s.entries[r.RecordKey]
	if e == nil {
		return withdrawn(r)
	}
	return reflect.DeepEqual(e.Links, r.Links) && reflect.DeepEqual(e.Ranks, r.Ranks) && reflect.DeepEqual(e.Name, r.Name)
}

func (s *Store) keep(now packet.Time, r *wire.Record, from *Feed) {
	if !s.shared && withdrawn(r) {
		delete(s.entries, r.RecordKey) // nobody else has heard of it
		s.Fits(len(s.entries))
		return
	}
	s.entries[r.RecordKey] = &entry{*r, now}
	for _, f := range s.feeds {
		if f == from {
			delete(f.owed, r.RecordKey)
		} else {
			f.owe(r.RecordKey)
		}
	}
}

// Get returns a record, or nil.
func (s *Store) Get(key wire.RecordKey) *wire.Record {
	if e := s.entries[key]; e != nil {
		return &e.Record
	}
	return nil
}

// Records lists the facts on a topic that stand, by ID and then by origin.
func (s *Store) Records(topic wire.Topic) (records []*wire.Record) {
	for _, e := range s.entries {
		if e.Topic == topic && !withdrawn(&e.Record) {
			records = append(records, &e.Record)
		}
	}
	slices.SortFunc(records, func(a, b *wire.Record) int { return compareKeys(a.RecordKey, b.RecordKey) })
	return records
}

func compareKeys(a, b wire.RecordKey) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.ID, b.ID), cmp.Compare(a.Origin, b.Origin))
}

// Expire refreshes this switch's facts and forgets old ones. It reports whether it forgot any that stood.
func (s *Store) Expire(now packet.Time) (changed bool) {
	if now < s.sweepAt {
		return false
	}
	s.sweepAt = now + sweepEvery
	for _, key := range slices.SortedFunc(maps.Keys(s.entries), compareKeys) {
		switch e := s.entries[key]; {
		case key.Origin == s.self && !withdrawn(&e.Record) && now-e.since >= refreshEvery:
			s.version++
			e.Version = s.version
			s.keep(now, &e.Record, nil)
		case now-e.since >= recordLife:
			delete(s.entries, key)
			changed = changed || !withdrawn(&e.Record)
		}
	}
	s.Fits(len(s.entries))
	return changed
}

// Deadline is when Expire is next wanted.
func (s *Store) Deadline() packet.Time {
	if len(s.entries) == 0 {
		return packet.Never
	}
	return s.sweepAt
}

// A Feed is the exchange of records with one neighbour. One Flood is on its way at a time.
type Feed struct {
	store    *Store
	queue    packet.Queue[wire.RecordKey]
	owed     map[wire.RecordKey]bool
	seq      wire.Seq
	pending  *wire.Flood
	resendAt packet.Time
}

// Feed starts an exchange, in which the neighbour is first sent everything.
func (s *Store) Feed() *Feed {
	f := &Feed{store: s, owed: map[wire.RecordKey]bool{}}
	for _, key := range slices.SortedFunc(maps.Keys(s.entries), compareKeys) {
		f.owe(key)
	}
	s.feeds, s.shared = append(s.feeds, f), true
	return f
}

// Close ends the exchange.
func (f *Feed) Close() {
	f.store.feeds = slices.DeleteFunc(f.store.feeds, func(g *Feed) bool { return g == f })
}

func (f *Feed) owe(key wire.RecordKey) {
	if !f.owed[key] {
		f.owed[key] = true
		f.queue.Push(key)
	}
}

// Receive takes in a Flood. It returns the answer, if one is due, and whether any fact has changed.
func (f *Feed) Receive(now packet.Time, m *wire.Flood) (answer *wire.Flood, changed bool) {
	if len(m.Records) == 0 {
		if m.Seq == f.seq {
			f.pending = nil
		}
		return nil, false
	}
	s := f.store
	for i := range m.Records {
		r := &m.Records[i]
		if e := s.entries[r.RecordKey]; r.Origin != s.self && (e == nil && s.hasRoom() || e != nil && e.Version < r.Version) {
			changed = changed || !s.says(r)
			s.keep(now, r, f)
		}
	}
	return &wire.Flood{Seq: m.Seq}, changed
}

// Deadline is when Next has something to send: 0 if it has now.
func (f *Feed) Deadline() packet.Time {
	switch {
	case f.pending != nil:
		return f.resendAt
	case f.queue.Len() > 0:
		return 0
	}
	return packet.Never
}

// Next returns the Flood to send now, or nil.
func (f *Feed) Next(now packet.Time) *wire.Flood {
	if now < f.Deadline() {
		return nil
	}
	if f.pending == nil {
		f.pending = f.fill()
	}
	f.resendAt = now + resendAfter
	return f.pending
}

func (f *Feed) fill() *wire.Flood {
	m, used := &wire.Flood{Seq: f.seq + 1}, 0
	for ; f.queue.Len() > 0; delete(f.owed, f.queue.Pop()) {
		key := *f.queue.At(0)
		if r := f.store.Get(key); r != nil && f.owed[key] && !m.Add(r, &used) {
			break
		}
	}
	if len(m.Records) == 0 {
		return nil
	}
	f.seq++
	return m
}
