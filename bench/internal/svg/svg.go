// Package svg writes the pictures of the benchmarks.
package svg

import (
	"encoding/xml"
	"fmt"
	"strings"
)

// A Picture has a white ground of its own, so that it reads the same on a dark page.
type Picture struct{ text strings.Builder }

// New begins a picture of so many pixels.
func New(width, height int) *Picture {
	p := new(Picture)
	p.Add(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12">`, width, height)
	p.Add(`<rect width="100%%" height="100%%" fill="white"/>`)
	return p
}

// Add writes markup as it is. Words go through Text or Heading.
func (p *Picture) Add(format string, args ...any) { fmt.Fprintf(&p.text, format+"\n", args...) }

// Heading writes the first line of the picture.
func (p *Picture) Heading(x int, s string) {
	p.Add(`<text x="%d" y="22" font-size="15" font-weight="bold">%s</text>`, x, escape(s))
}

// Text writes words with their start, middle or end at a point.
func (p *Picture) Text(x, y float64, anchor, s string) {
	p.Add(`<text x="%.1f" y="%.1f" text-anchor="%s">%s</text>`, x, y, anchor, escape(s))
}

// Bytes is the finished file.
func (p *Picture) Bytes() []byte { return []byte(p.text.String() + "</svg>\n") }

// escape also replaces the characters that XML cannot hold at all.
func escape(s string) string {
	var b strings.Builder
	_ = xml.EscapeText(&b, []byte(s)) // a Builder does not fail
	return b.String()
}
