package plot

import (
	"math"
	"slices"

	gonum "gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"

	"github.com/braid-collectives/braid/bench/internal/svg"
)

// A Figure sets goodput against some steps, in panels that share their axes.
type Figure struct {
	Title   string
	Axis    string   // what the steps are of
	Steps   []string // evenly spaced
	Curves  []Curve
	Panels  []Panel
	Caption []string // paragraphs
}

// A Curve has the same look in every panel. The first lies on top.
type Curve struct {
	Name string
	Peer bool
}

// A Panel has Mbit/s by curve and step, with zero for what was not measured.
type Panel struct {
	Title   string
	Goodput [][]float64
}

// SVG is nil if nothing was measured.
func (f Figure) SVG() []byte {
	low, high := f.bounds()
	if high == 0 {
		return nil
	}
	var panels []*gonum.Plot
	for i, panel := range f.Panels {
		p := f.panel(panel)
		label := goodput.label
		if i > 0 {
			label = func(float64) string { return " " } // a tick with no label at all gets no line of the grid
		}
		svg.Snug(&p.Y, low, high, label)
		panels = append(panels, p)
	}
	var caption []string
	for _, paragraph := range f.Caption {
		caption = append(caption, wrap(paragraph)...)
	}
	return svg.DrawPanels(shorten(f.Title, titleRunes), panels, f.keys(), caption...)
}

func (f Figure) bounds() (low, high float64) {
	low = math.Inf(1)
	for _, panel := range f.Panels {
		for _, value := range slices.Concat(panel.Goodput...) {
			if value > 0 {
				low, high = min(low, value), max(high, value)
			}
		}
	}
	return low, high
}

func (f Figure) keys() (keys []svg.Key) {
	var styles palette
	for _, curve := range f.Curves {
		line, markers := styles.draw(curve.Peer, nil)
		keys = append(keys, svg.Key{Name: shorten(curve.Name, nameRunes), Marks: []gonum.Thumbnailer{line, markers}})
	}
	return keys
}

func (f Figure) panel(panel Panel) *gonum.Plot {
	p := svg.New(panel.Title)
	var styles palette
	var curves []gonum.Plotter
	for i, curve := range f.Curves {
		var points plotter.XYs
		for step, value := range panel.Goodput[i] {
			if value > 0 {
				points = append(points, plotter.XY{X: float64(step), Y: value})
			}
		}
		line, markers := styles.draw(curve.Peer, points)
		curves = append(curves, markers, line)
	}
	slices.Reverse(curves)
	p.Add(curves...)
	var ticks gonum.ConstantTicks
	for step, label := range f.Steps {
		ticks = append(ticks, gonum.Tick{Value: float64(step), Label: label})
	}
	const room = 0.2 // of a step, for the outermost markers
	p.X.Min, p.X.Max = -room, float64(len(f.Steps)-1)+room
	p.X.Tick.Marker = ticks
	p.X.Label.Text = f.Axis
	return p
}
