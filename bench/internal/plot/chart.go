package plot

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/braid-collectives/braid/bench/internal/svg"
)

// The frame of the data, in pixels. The legend and the caption follow it, and make the picture as tall as
// they need.
const (
	width                    = 760
	margin                   = 20
	left, right, top, bottom = 84, 728, 42, 322
	legendTop, legendColumns = bottom + 62, 3
	lineHeight               = 18

	titleRunes, nameRunes, captionRunes = 80, 30, 110 // that fit
)

type point struct{ x, y float64 }

type curve struct {
	name string
	style
	points []point // by size
}

// A chart has sizes along it and a quantity up it.
type chart struct {
	title    string
	caption  []string
	quantity quantity
	curves   []curve

	*svg.Picture
	x, y axis
}

func (c *chart) draw() []byte {
	var caption []string
	for _, sentence := range c.caption {
		caption = append(caption, wrap(sentence)...)
	}
	captionTop := legendTop + (len(c.curves)+legendColumns-1)/legendColumns*lineHeight + 8
	c.Picture = svg.New(width, captionTop+len(caption)*lineHeight)
	c.Heading(margin, shorten(c.title, titleRunes))
	c.fit()
	c.grid()
	for _, curve := range slices.Backward(c.curves) { // Braid comes first, and so lies on top
		c.curve(curve)
	}
	c.legend()
	for i, line := range caption {
		c.Text(margin, float64(captionTop+i*lineHeight), "start", line)
	}
	return c.Bytes()
}

func (c *chart) fit() {
	least, most := point{math.Inf(1), math.Inf(1)}, point{}
	for _, curve := range c.curves {
		for _, p := range curve.points {
			least, most = point{min(least.x, p.x), min(least.y, p.y)}, point{max(most.x, p.x), max(most.y, p.y)}
		}
	}
	c.x, c.y = newAxis(2, least.x, most.x, left, right), newAxis(10, least.y, most.y, bottom, top)
}

func (c *chart) grid() {
	for e := c.y.low; e < c.y.high && c.y.high-c.y.low <= 4; e++ {
		for multiple := 2.0; multiple < 10; multiple++ {
			c.Add(`<path d="M%d %.1fH%d" stroke="#f0f0f0"/>`, left, c.y.at(multiple*math.Pow10(e)), right)
		}
	}
	for _, e := range c.y.ticks() {
		y := c.y.atPower(float64(e))
		c.Add(`<path d="M%d %.1fH%d" stroke="#dddddd"/>`, left, y, right)
		c.Text(left-8, y+4, "end", c.quantity.label(e))
	}
	for _, e := range c.x.ticks() {
		x := c.x.atPower(float64(e))
		c.Add(`<path d="M%.1f %dV%d" stroke="#dddddd"/>`, x, top, bottom)
		c.Text(x, bottom+18, "middle", sizeLabel(e))
	}
	c.Text((left+right)/2, bottom+37, "middle", "size of the tensor")
}

func (c *chart) curve(curve curve) {
	var pixels []point
	for _, p := range curve.points {
		pixels = append(pixels, point{c.x.at(p.x), c.y.at(p.y)})
	}
	c.line(curve.style, pixels...)
	for _, p := range pixels {
		c.mark(curve.style, p)
	}
}

func (c *chart) line(s style, pixels ...point) {
	var pairs []string
	for _, p := range pixels {
		pairs = append(pairs, fmt.Sprintf("%.1f,%.1f", p.x, p.y))
	}
	c.Add(`<polyline points="%s" fill="none" stroke="%s" stroke-width="%v" stroke-dasharray="%s"/>`, strings.Join(pairs, " "), s.colour, s.width, s.dashes)
}

func (c *chart) mark(s style, p point) {
	c.Add(`<path d="M%.1f %.1f%s" fill="%s"/>`, p.x, p.y, s.marker, s.colour)
}

func (c *chart) legend() {
	for i, curve := range c.curves {
		x, y := float64(margin+i%legendColumns*(width-2*margin)/legendColumns), float64(legendTop+i/legendColumns*lineHeight)
		c.line(curve.style, point{x, y - 4}, point{x + 33, y - 4})
		c.mark(curve.style, point{x + 16.5, y - 4})
		c.Text(x+40, y, "start", shorten(curve.name, nameRunes))
	}
}

func shorten(s string, most int) string {
	if runes := []rune(s); len(runes) > most {
		return string(runes[:most-1]) + "…"
	}
	return s
}

// wrap breaks at spaces.
func wrap(s string) (lines []string) {
	for word := range strings.FieldsSeq(s) {
		if last := len(lines) - 1; last >= 0 && len(lines[last])+1+len(word) <= captionRunes {
			lines[last] += " " + word
		} else {
			lines = append(lines, shorten(word, captionRunes))
		}
	}
	return lines
}
