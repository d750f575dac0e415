package plot

// A style tells curves apart by colour, marker and dashes, so that none needs colour vision.
type style struct {
	colour, dashes string
	marker         string // a path, relative to its point
	width          float64
}

var (
	braidColours = []string{"#0072b2", "#009e73", "#56b4e9", "#332288", "#882255"}
	peerColours  = []string{"#d55e00", "#e69f00", "#666666", "#cc79a7", "#999933"}
	markers      = []string{"m-3.5 0a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0z", "m-3-3h6v6h-6z", "m0-4l4 7h-8z", "m0-4l4 4l-4 4l-4-4z"}
)

// A palette hands out styles: solid and cool to Braid, and dashed and warm to its peers.
type palette struct{ braids, peers int }

func (p *palette) next(peer bool) style {
	s, count, colours := style{dashes: "none", width: 2.5}, &p.braids, braidColours
	if peer {
		s, count, colours = style{dashes: "6 3", width: 1.75}, &p.peers, peerColours
	}
	s.colour, s.marker = colours[*count%len(colours)], markers[*count%len(markers)]
	*count++
	return s
}
