package plot

import (
	"gonum.org/v1/plot/plotter"

	"github.com/braid-collectives/braid/bench/internal/svg"
)

// A Trace is a curve of some quantity over time.
type Trace struct {
	Curve
	Points plotter.XYs
}

// Traces draws them on linear axes, with time from zero.
func Traces(title, axis string, traces []Trace, caption string) []byte {
	p := svg.New(title)
	var styles palette
	for _, trace := range traces {
		line, markers := styles.draw(trace.Peer, trace.Points)
		p.Add(line, markers)
		p.Legend.Add(shorten(trace.Name, nameRunes), line, markers)
	}
	p.X.Min, p.X.Label.Text = 0, axis
	return svg.Draw(p, wrap(caption)...)
}
