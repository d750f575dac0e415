// Package printer writes a report as its figures come, so that an error of the writer is checked once, at the end.
package printer

import (
	"cmp"
	"fmt"
	"io"
)

// A Printer writes lines to Out.
type Printer struct {
	Out io.Writer
	Err error // the first from Out
}

// Say prints a line.
func (p *Printer) Say(format string, args ...any) {
	_, err := fmt.Fprintf(p.Out, format+"\n", args...)
	p.Err = cmp.Or(p.Err, err)
}
