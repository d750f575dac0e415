// Package svg gives the plots of the benchmarks one look, and writes them out.
package svg

import (
	"bytes"
	"image/color"
	"math"
	"strings"
	"unicode"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// Sizes are in points.
const (
	width, height = 780, 360 // with the legend, and without the caption
	margin        = 12
)

// New returns an empty plot with a grid.
func New(title string) *plot.Plot {
	p := plot.New()
	p.Title.Text = title
	p.Title.Padding = margin
	p.Title.TextStyle.Font = sans(14)
	for _, style := range []*draw.TextStyle{&p.X.Label.TextStyle, &p.X.Tick.Label, &p.Y.Label.TextStyle, &p.Y.Tick.Label, &p.Legend.TextStyle} {
		style.Font = sans(11)
	}
	p.X.Label.Padding, p.Y.Label.Padding = margin/2, margin/2
	p.Legend.Top, p.Legend.Left = true, true
	p.Legend.Padding = margin / 2
	p.Legend.ThumbnailWidth = 30
	grid := plotter.NewGrid()
	grid.Vertical = draw.LineStyle{Color: Colour(0xdddddd), Width: 1}
	grid.Horizontal = grid.Vertical
	p.Add(grid)
	return p
}

func sans(size font.Length) font.Font {
	return font.Font{Typeface: "Liberation", Variant: "Sans", Size: size}
}

// Colour reads 0xRRGGBB.
func Colour(rgb uint32) color.Color {
	return color.RGBA{R: uint8(rgb >> 16), G: uint8(rgb >> 8), B: uint8(rgb), A: 0xff}
}

// Logarithmic widens an axis, whose data have been added, to whole powers of a base, and labels it.
func Logarithmic(a *plot.Axis, base float64, label func(value float64) string) {
	const slack = 1e-9  // the logarithm of an exact power may be a little off
	const maxTicks = 13 // whose labels fit side by side
	low := math.Floor(math.Log(a.Min)/math.Log(base) + slack)
	high := max(math.Ceil(math.Log(a.Max)/math.Log(base)-slack), low+1)
	var ticks plot.ConstantTicks
	add := func(value float64) { ticks = append(ticks, plot.Tick{Value: value, Label: label(value)}) }
	for e := high; e >= low; e -= math.Floor((high-low)/maxTicks) + 1 { // from the top, so that the largest has a label
		add(math.Pow(base, e))
		if base == 10 && high-low <= 4 && e < high {
			add(2 * math.Pow(base, e))
			add(5 * math.Pow(base, e))
		}
	}
	a.Min, a.Max = math.Pow(base, low), math.Pow(base, high)
	a.Scale = plot.LogScale{}
	a.Tick.Marker = ticks
}

// Draw returns the file of a plot, with the legend beside it and some lines below. It has a white ground of its
// own, so that it reads the same on a dark page.
func Draw(p *plot.Plot, caption ...string) []byte {
	legend := p.Legend
	frame := *p
	frame.Legend = plot.NewLegend()
	return page(legend.TextStyle, caption, func(c draw.Canvas) {
		beside := legend.Rectangle(c).Size().X + margin
		frame.Draw(draw.Crop(c, margin, -beside-margin, margin, -margin))
		legend.Draw(draw.Crop(c, width-beside, 0, 0, -3*margin))
	})
}

// page has paint fill all that is above the caption.
func page(style draw.TextStyle, caption []string, paint func(draw.Canvas)) []byte {
	lines := strings.Join(caption, "\n")
	below := style.Height(lines) + margin
	picture := vgsvg.New(width, height+below)
	all := draw.New(picture)
	all.SetColor(color.White)
	all.Fill(all.Path())
	paint(draw.Crop(all, 0, 0, below, 0))
	all.FillText(style, draw.Crop(all, margin, 0, margin, 0).Min, lines)
	var file bytes.Buffer
	_, _ = picture.WriteTo(&file) // a Buffer does not fail
	// A reader may lack the font that the words were measured in, and XML cannot hold every character.
	text := bytes.ReplaceAll(file.Bytes(), []byte("font-family:Liberation Sans"), []byte("font-family:Liberation Sans,Arial,sans-serif"))
	return bytes.Map(func(r rune) rune {
		if r != '\n' && !unicode.IsGraphic(r) {
			return ' '
		}
		return r
	}, text)
}
