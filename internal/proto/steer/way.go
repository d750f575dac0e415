package steer

// A Way says how a large operation travels. All ranks cut it up alike only if they have the same, so it changes as
// shares do: rank 0 proposes one, and all follow a window later. The zero value is blocks of one datagram, through a
// switch if there is one.
type Way struct {
	// Size is 0 for blocks of one datagram. Otherwise they are frames, of 2^(Size-RunSize) runs of datagrams.
	Size uint8
	Route
	// Waives says that operations which ask for a code go without, whatever their length.
	Waives bool
	// Pipelined says that operations overlap, so that none needs frames shorter than a run to keep the path full. It is
	// only for frames that all go through switches, where it matters little to the links which ranks lead them.
	Pipelined bool
}

// The Sizes of frames.
const (
	MinSize = 1
	RunSize = 3
	MaxSize = 5
)

// A Route is a carrier, and the use that is made of switches.
type Route struct {
	Streamed bool
	Direct   bool // no stripe takes a switch
	Spills   bool // stripes go round switches that hold the job up; never with Direct
}

func (r Route) String() string {
	carrier := "datagrams"
	if r.Streamed {
		carrier = "streams"
	}
	switch {
	case r.Direct:
		return carrier + ", directly"
	case r.Spills:
		return carrier + ", through and round switches"
	}
	return carrier + ", through switches"
}

// A Summary is a Way as users are told of it.
type Summary struct {
	Switched, Streamed bool
	FrameBytes         int // 0 for blocks of one datagram
}

// The uses of switches, in two bits of a proposal. With 0 all stripes take one.
const (
	useDirect = 1 + iota
	useSpills
	usePipelined
)

// Proposal returns the Way as a wire.Label has it.
func (w Way) Proposal() uint8 {
	var use uint8
	switch {
	case w.Direct:
		use = useDirect
	case w.Spills:
		use = useSpills
	case w.Pipelined:
		use = usePipelined
	}
	return flag(w.Waives)<<6 | use<<4 | flag(w.Streamed)<<3 | (w.Size + 1)
}

// wayOf reads a proposal, and reports whether it is one.
func wayOf(proposal uint8) (Way, bool) {
	use := proposal >> 4 & 3
	w := Way{
		Size: proposal&7 - 1, Route: Route{Streamed: proposal>>3&1 != 0, Direct: use == useDirect, Spills: use == useSpills},
		Waives: proposal>>6 != 0, Pipelined: use == usePipelined,
	}
	return w, w.Size <= MaxSize && (w.Size > 0 || !w.Streamed && !w.Pipelined)
}

func flag(b bool) uint8 {
	if b {
		return 1
	}
	return 0
}

// Transports are the carriers and paths that a rank, or all ranks of an epoch, can use. With none there is nothing to
// choose, and every block is one datagram.
type Transports uint8

// The Transports, as the settings name them.
const (
	SwitchUDP Transports = 1 << iota
	SwitchTCP
	DirectUDP
	DirectTCP

	NumTransports = iota
	AllTransports = 1<<NumTransports - 1
)

func (t Transports) allow(r Route) bool {
	if r.Spills && t&(DirectUDP|DirectTCP) == 0 {
		return false
	}
	return t>>(2*flag(r.Direct)+flag(r.Streamed))&1 != 0
}

// first returns the first of some routes that can be taken, with or without a switch.
func (t Transports) first(switched bool, routes ...Route) Route {
	for _, r := range routes {
		if t.allow(r) && (r.Direct || switched) {
			return r
		}
	}
	for _, r := range routes { // what is meant for a switch goes directly while there is none
		if t.allow(r) {
			return r
		}
	}
	return Route{}
}

// FirstWay is that of an epoch's first operations, and of all on links so slow that no processor can be the limit.
// Datagrams then have the shorter tails, and each can take its own path.
func (t Transports) FirstWay(switched bool) Way {
	r := t.first(switched, Route{}, Route{Streamed: true}, Route{Direct: true}, Route{Direct: true, Streamed: true})
	r.Direct = r.Direct && t&(SwitchUDP|SwitchTCP) == 0 // a switch that comes late is used
	r.Spills = !r.Direct && (t == 0 || t&(DirectUDP|DirectTCP) != 0)
	if r.Streamed {
		return Way{Size: RunSize, Route: r}
	}
	return Way{Route: r}
}
