package wire

import "github.com/braid-collectives/braid/internal/proto/maxlen"

// Cause is the way in which a group broke.
type Cause uint8

// The causes.
const (
	Lost       Cause = iota + 1 // Ranks went silent
	Left                        // Ranks closed the group without entering the operation
	Regrouped                   // Ranks asked for a new epoch without entering it
	Late                        // Ranks are alive but have not entered it; none, if all have and it is stuck
	Mismatched                  // it was called in unlike ways: see Calls
	Aborted                     // Origin gave up, for Reason
)

// Fault is why a group broke. It spreads from rank to rank in probes.
type Fault struct {
	Cause     Cause
	Origin    Rank      // who found it
	Operation Operation // which one it hit
	Ranks     []Rank    // ascending
	Calls     []Call
	Reason    string
}

// Call is one of the unlike ways in which an operation was called.
type Call struct {
	Signature Signature
	Ranks     []Rank // ascending
}

func (f *Fault) code(c *coder) {
	number(c, &f.Cause)
	c.require(f.Cause >= Lost && f.Cause <= Aborted)
	number(c, &f.Origin)
	number(c, &f.Operation)
	c.ranks(&f.Ranks, reportRanges)
	c.require(len(f.Ranks) > 0 || f.Cause != Lost && f.Cause != Left)
	list(c, &f.Calls, maxlen.Calls, (*Call).code)
	c.text(&f.Reason, maxlen.Reason)
}

func (call *Call) code(c *coder) {
	field := call.Signature.append(make([]byte, 0, signatureLen))
	c.bytes(field)
	if c.reading {
		var ok bool
		call.Signature, ok = parseSignature(field)
		c.require(ok)
	}
	c.ranks(&call.Ranks, reportRanges)
}
