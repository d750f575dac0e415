// Package maxlen has the lengths to which wire cuts the lists and texts of a message, so that it fits one datagram.
// They are part of the wire format. Texts are in bytes.
package maxlen

// Of the handshake. A page has fewer items if no more fit in wire.MinDatagram.
const (
	PageCards    = 4  // in a Page
	PageContacts = 11 // in a Surveyed
	Stuck        = 16 // ranks in a Seen
)

// Of messages from and to ranks.
const (
	Calls         = 6   // in a Fault
	Reason        = 255 // of a Fault or Refusal, and a Finding's evidence
	Ranges        = 128 // of consecutive ranks, in a Decision
	ServiceReason = 120 // of a Service
	ReportHops    = 24  // in a Report
	Blamed        = 8   // nodes in a Finding
	FarewellNodes = 4   // in a Farewell
	Culprit       = 160 // of a Finding
)

// Of messages between switches.
const (
	Neighbours = 128 // in Links
	Loads      = 96  // in a Pulse
)
