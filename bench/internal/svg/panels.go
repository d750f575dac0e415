package svg

import (
	"math"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// Snug makes an axis logarithmic, from the nearest 1, 2 or 5 of a decade below low to that above high.
func Snug(a *plot.Axis, low, high float64, label func(value float64) string) {
	round := func(step int) float64 {
		decade := math.Floor(float64(step) / 3)
		return [...]float64{1, 2, 5}[step-3*int(decade)] * math.Pow(10, decade)
	}
	step := 3*int(math.Floor(math.Log10(low))) + 3
	for round(step) > low {
		step--
	}
	var ticks plot.ConstantTicks
	for ; len(ticks) < 2 || a.Max < high; step++ {
		a.Max = round(step)
		ticks = append(ticks, plot.Tick{Value: a.Max, Label: label(a.Max)})
	}
	a.Min = ticks[0].Value
	a.Scale = plot.LogScale{}
	a.Tick.Marker = ticks
}

// A Key is one entry of a legend.
type Key struct {
	Name  string
	Marks []plot.Thumbnailer
}

// DrawPanels is Draw for plots that stand side by side, under one title and one row of keys.
func DrawPanels(title string, panels []*plot.Plot, keys []Key, caption ...string) []byte {
	const heading = 5 * margin
	look := New(title)
	return page(look.Legend.TextStyle, caption, func(c draw.Canvas) {
		c.FillText(look.Title.TextStyle, vg.Point{X: c.Center().X, Y: c.Max.Y - margin/2}, title)
		row := draw.Crop(c, margin, 0, 0, -3*margin)
		for _, key := range keys {
			legend := look.Legend
			legend.Add(key.Name, key.Marks...)
			legend.Draw(row)
			row = draw.Crop(row, legend.Rectangle(row).Size().X+2*margin, 0, 0, 0)
		}
		tiles := draw.Tiles{Rows: 1, Cols: len(panels), PadX: margin, PadLeft: margin, PadRight: margin, PadTop: heading, PadBottom: margin}
		for i, place := range plot.Align([][]*plot.Plot{panels}, tiles, c)[0] {
			panels[i].Title.TextStyle.Font = sans(12)
			panels[i].Title.Padding = margin / 2
			panels[i].Draw(place)
		}
	})
}
