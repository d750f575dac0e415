package results

import (
	"fmt"
	"io"
)

// The formats of files that hold a Series.
const (
	RatesFormat = "braid-bench rates 1"
	CoresFormat = "braid-bench cores 1"
)

// A Series is comparisons of one size each, which differ in their network or their cores.
type Series struct {
	Format string       `json:"format"`
	Points []Comparison `json:"points"`
}

// ReadSeries returns a series of one format, whose points are as Read would return them.
func ReadSeries(r io.Reader, format string) (Series, error) {
	var s Series
	if err := decode(r, format, &s); err != nil {
		return Series{}, err
	}
	for i, point := range s.Points {
		if err := point.checkPoint(); err != nil {
			return Series{}, fmt.Errorf("point %d: %w", i+1, err)
		}
	}
	return s, nil
}

func (c Comparison) checkPoint() error {
	if c.Format != Format {
		return fmt.Errorf("its format is %.40q, and this program reads %q", c.Format, Format)
	}
	for _, who := range c.Contenders {
		if len(who.Sizes) > 1 {
			return fmt.Errorf("%.40q has %d sizes instead of one", who.Name, len(who.Sizes))
		}
	}
	return c.check()
}

// WriteSeries replaces the contents.
func (o *Output) WriteSeries(s Series) error { return o.replace(s) }
