package plot

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPanelsShareALogarithmicAxis(t *testing.T) {
	f := Figure{
		Steps: []string{"a", "b", "c", "d"}, Curves: []Curve{{Name: "Braid"}, {Name: "Gloo", Peer: true}}, Caption: []string{"how"},
		Panels: []Panel{
			{Title: "2 ranks", Goodput: [][]float64{{300, 600, 0, 1200}, {0, 0, 0, 0}}},
			{Title: "4 ranks", Goodput: [][]float64{{0, 0, 0, 0}, {150, 0, 0, 4000}}},
		},
	}
	p := parse(t, f.SVG())
	assert.Subset(t, p.Texts, []string{"2 ranks", "4 ranks", "Braid", "Gloo", "how", "d", "100 Mbit/s", "5 Gbit/s"})
	assert.NotContains(t, p.Texts, "10 Gbit/s")
	for len(p.Paths) > 0 && len(p.curve(t)) < 3 { // past the key
		p.Paths = p.Paths[1:]
	}
	points := p.curve(t)
	require.Len(t, points, 3)
	assert.InDelta(t, 2*(points[1][0]-points[0][0]), points[2][0]-points[1][0], 0.1)
	assert.InDelta(t, points[1][1]-points[0][1], points[2][1]-points[1][1], 0.1)

	f.Panels = nil
	assert.Nil(t, f.SVG())
}
