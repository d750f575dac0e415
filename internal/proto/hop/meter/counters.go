package meter

// Counters count data packets, and what befell them.
type Counters struct {
	Sent, Resent, Duplicates uint64
	Marked                   uint64 // acknowledgements that told of congestion marks
	Shared                   uint64 // of those sent, the ones whose bytes other hops sent too
	Replaced                 uint64 // QPs that were given a fresh source port
	Cut                      uint64 // of those sent or resent, the ones that went in pieces
	Frames, Streamed         uint64 // frames that were sent, and those of them that went on streams, as one packet each
	StreamsLost              uint64 // that ended before their hop, or never connected
}

// Add counts in another Port's.
func (c *Counters) Add(d *Counters) {
	c.Sent += d.Sent
	c.Resent += d.Resent
	c.Duplicates += d.Duplicates
	c.Marked += d.Marked
	c.Shared += d.Shared
	c.Replaced += d.Replaced
	c.Cut += d.Cut
	c.Frames += d.Frames
	c.Streamed += d.Streamed
	c.StreamsLost += d.StreamsLost
}
