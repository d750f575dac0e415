package plot

import (
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/braid-collectives/braid/bench/internal/svg"
)

var (
	braidColours = []uint32{0x0072b2, 0x009e73, 0x56b4e9, 0x332288, 0x882255}
	peerColours  = []uint32{0xd55e00, 0xe69f00, 0x666666, 0xcc79a7, 0x999933}
	markers      = []draw.GlyphDrawer{draw.CircleGlyph{}, draw.BoxGlyph{}, draw.PyramidGlyph{}, draw.CrossGlyph{}}
)

// A palette tells curves apart by colour, marker and dashes, so that none needs colour vision. Braid's are solid
// and cool, and its peers' dashed and warm.
type palette struct{ braids, peers int }

// draw makes the next curve.
func (p *palette) draw(peer bool, points plotter.XYs) (*plotter.Line, *plotter.Scatter) {
	line, marker := p.next(peer)
	return &plotter.Line{XYs: points, LineStyle: line}, &plotter.Scatter{XYs: points, GlyphStyle: marker}
}

func (p *palette) next(peer bool) (draw.LineStyle, draw.GlyphStyle) {
	line := draw.LineStyle{Width: 2}
	count, colours := &p.braids, braidColours
	if peer {
		line = draw.LineStyle{Width: 1.5, Dashes: []vg.Length{5, 3}}
		count, colours = &p.peers, peerColours
	}
	line.Color = svg.Colour(colours[*count%len(colours)])
	marker := draw.GlyphStyle{Color: line.Color, Radius: 3.5, Shape: markers[*count%len(markers)]}
	*count++
	return line, marker
}
