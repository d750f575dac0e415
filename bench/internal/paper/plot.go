package paper

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/braid-collectives/braid/bench/internal/svg"
)

// The picture, and the frame of the data within it, in pixels.
const (
	plotWidth, plotHeight    = 760, 380
	left, right, top, bottom = 64, 740, 64, 310
)

// colours are by Algorithm, and can be told apart without colour vision.
var colours = [...]string{"#999999", "#e69f00", "#d55e00", "#0072b2", "#56b4e9"}

// A plot has the Report's rows along it, evenly spaced.
type plot struct {
	*Report
	*svg.Picture
	rows        []int // those in the Report's own unit
	logarithmic bool
	low, high   float64 // of the scale
}

// SVG draws the Report: lines for a sweep, and otherwise bars, with a dash at each of the paper's figures.
func (r *Report) SVG() []byte {
	p := &plot{Report: r, Picture: svg.New(plotWidth, plotHeight), logarithmic: r.Unit.Name == micros.Name}
	for i, row := range r.Rows {
		if r.unit(row).Name == r.Unit.Name {
			p.rows = append(p.rows, i)
		}
	}
	p.Heading(left, r.heading())
	p.scale()
	p.labels()
	for column, a := range r.Columns {
		p.Add(`<rect x="%d" y="35" width="12" height="12" fill="%s"/>`, left+115*column, colours[a])
		p.Text(float64(left+115*column+17), 45, "start", a.String())
		if r.Axis == "" {
			p.bars(column)
		} else {
			p.line(column)
		}
	}
	return p.Bytes()
}

func (p *plot) slotWidth() float64 { return (right - left) / float64(len(p.rows)) }

func (p *plot) x(slot int) float64 { return left + (float64(slot)+0.5)*p.slotWidth() }

func (p *plot) y(figure float64) float64 {
	share := figure / p.high
	if p.logarithmic {
		share = math.Log(figure/p.low) / math.Log(p.high/p.low)
	}
	return bottom - share*(bottom-top)
}

// ticks returns round numbers that span the figures.
func (p *plot) ticks() (ticks []float64) {
	least, most := math.Inf(1), 1.0
	for _, i := range p.rows {
		least, most = min(least, slices.Min(p.Figures[i])), max(most, slices.Max(p.Figures[i]))
	}
	if p.logarithmic {
		for e := int(math.Floor(math.Log10(min(least, most)))); e <= int(math.Log10(most))+1; e++ {
			ticks = append(ticks, math.Pow10(e))
		}
		return ticks
	}
	step := math.Pow10(int(math.Log10(most)))
	if most < 3*step {
		step /= 2
	}
	for i := range int(most/step) + 2 {
		ticks = append(ticks, float64(i)*step)
	}
	return ticks
}

func (p *plot) scale() {
	ticks := p.ticks()
	p.low, p.high = ticks[0], ticks[len(ticks)-1]
	for _, tick := range ticks {
		p.Add(`<path d="M%d %.1fH%d" stroke="#dddddd"/>`, left, p.y(tick), right)
		p.Text(left-6, p.y(tick)+4, "end", strconv.FormatFloat(tick, 'f', -1, 64))
	}
	p.Text(left-6, top-19, "end", p.Unit.Name)
}

// labels breaks each row's label at its commas.
func (p *plot) labels() {
	for slot, i := range p.rows {
		for n, part := range strings.SplitAfter(p.Rows[i].Label, ", ") {
			p.Text(p.x(slot), float64(bottom+18+15*n), "middle", strings.TrimSpace(part))
		}
	}
	p.Text((left+right)/2, bottom+42, "middle", p.Axis)
}

func (p *plot) bars(column int) {
	a, width := p.Columns[column], 0.8*p.slotWidth()/float64(len(p.Columns))
	for slot, i := range p.rows {
		x, y := p.x(slot)-0.4*p.slotWidth()+float64(column)*width, p.y(p.Figures[i][column])
		p.Add(`<rect x="%.1f" y="%.1f" width="%.1f" height="%.1f" fill="%s"/>`, x, y, width-2, bottom-y, colours[a])
		for _, word := range strings.Fields(p.paper(p.Rows[i], a)) {
			if theirs, err := strconv.ParseFloat(word, 64); err == nil {
				p.Add(`<path d="M%.1f %.1fh%.1f" stroke="black" stroke-width="2"/>`, x, p.y(theirs), width-2)
			}
		}
	}
	if column == 0 && p.Setup.likePaper() {
		p.Add(`<path d="M%d 41h12" stroke="black" stroke-width="2"/>`, right-75)
		p.Text(right, 45, "end", "the paper")
	}
}

func (p *plot) line(column int) {
	colour := colours[p.Columns[column]]
	var points []string
	for slot, i := range p.rows {
		x, y := p.x(slot), p.y(p.Figures[i][column])
		points = append(points, fmt.Sprintf("%.1f,%.1f", x, y))
		p.Add(`<circle cx="%.1f" cy="%.1f" r="3.5" fill="%s"/>`, x, y, colour)
	}
	p.Add(`<polyline points="%s" fill="none" stroke="%s" stroke-width="2"/>`, strings.Join(points, " "), colour)
}
