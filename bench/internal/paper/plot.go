package paper

import (
	"fmt"
	"strconv"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg/draw"

	"github.com/braid-collectives/braid/bench/internal/svg"
)

// colours are by Algorithm, and can be told apart without colour vision.
var colours = [...]uint32{0x999999, 0xe69f00, 0xd55e00, 0x0072b2, 0x56b4e9}

// SVG draws the rows that are in the Report's own unit, one apart: as lines for a sweep, and otherwise as bars.
func (r *Report) SVG() []byte {
	var rows []Row
	var labels plot.ConstantTicks
	columns := make([]plotter.XYs, len(r.Columns))
	for i, row := range r.Rows {
		if r.unit(row).Name != r.Unit.Name {
			continue
		}
		x := float64(len(rows))
		rows = append(rows, row)
		labels = append(labels, plot.Tick{Value: x, Label: strings.ReplaceAll(row.Label, ", ", ",\n")})
		for j, figure := range r.Figures[i] {
			columns[j] = append(columns[j], plotter.XY{X: x, Y: figure})
		}
	}
	p := svg.New(r.heading())
	if r.Axis == "" {
		r.bars(p, rows, columns)
	} else {
		r.lines(p, columns)
	}
	p.X.Label.Text, p.Y.Label.Text = r.Axis, r.Unit.Name
	p.X.Min, p.X.Max = -0.5, float64(len(rows))-0.5
	p.X.Tick.Marker = labels
	if r.Unit.Name == micros.Name {
		svg.Logarithmic(&p.Y, 10, label)
	} else {
		p.Y.Min, p.Y.Max = 0, max(1.1*p.Y.Max, 1)
		ticks := plot.DefaultTicks{}.Ticks(p.Y.Min, p.Y.Max)
		for i, tick := range ticks { // the minor ones too, which gives each a line of the grid
			ticks[i].Label = label(tick.Value)
		}
		p.Y.Tick.Marker = plot.ConstantTicks(ticks)
	}
	return svg.Draw(p)
}

func label(value float64) string { return fmt.Sprintf("%.7g", value) }

func (r *Report) lines(p *plot.Plot, columns []plotter.XYs) {
	for j, a := range r.Columns {
		line := &plotter.Line{XYs: columns[j], LineStyle: draw.LineStyle{Color: svg.Colour(colours[a]), Width: 2}}
		dots := &plotter.Scatter{XYs: columns[j], GlyphStyle: draw.GlyphStyle{Color: line.Color, Radius: 3, Shape: draw.CircleGlyph{}}}
		p.Add(line, dots)
		p.Legend.Add(a.String(), line, dots)
	}
}

// bars puts a dash at each of the paper's figures.
func (r *Report) bars(p *plot.Plot, rows []Row, columns []plotter.XYs) {
	dash := draw.LineStyle{Color: svg.Colour(0), Width: 2}
	width := 0.8 / float64(len(columns))
	for j, a := range r.Columns {
		bars := &plotter.Polygon{Color: svg.Colour(colours[a]), LineStyle: draw.LineStyle{Color: svg.Colour(colours[a])}}
		var dashes []plot.Plotter
		for i, top := range columns[j] {
			left := top.X - 0.4 + float64(j)*width
			right := left + 0.9*width
			bars.XYs = append(bars.XYs, plotter.XYs{{X: left}, {X: left, Y: top.Y}, {X: right, Y: top.Y}, {X: right}})
			for word := range strings.FieldsSeq(r.paper(rows[i], a)) {
				if y, err := strconv.ParseFloat(word, 64); err == nil {
					dashes = append(dashes, &plotter.Line{XYs: plotter.XYs{{X: left, Y: y}, {X: right, Y: y}}, LineStyle: dash})
				}
			}
		}
		p.Add(bars)
		p.Add(dashes...)
		p.Legend.Add(a.String(), bars)
	}
	if r.Setup.likePaper() {
		p.Legend.Add("the paper", &plotter.Line{LineStyle: dash})
	}
}
