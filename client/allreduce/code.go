package allreduce

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/wire"
)

// Code is a short, inexact form in which the values of a Sum or Avg travel: see docs/compression.md. It applies to
// float32, and the integer codes also to Float16 and BFloat16. All other calls are as they would be without it.
//
// All ranks still get the same bits. Where plain values are quicker, as on one host, the ranks agree to send those.
type Code string

// The codes. The empty Code leaves the choice to the group, or in a Config to the environment.
const (
	CodeNone Code = "none" // exact: values travel as they are
	CodeBF16 Code = "bf16" // half of float32's bytes
	CodeInt8 Code = "int8" // a little over a quarter
	CodeInt4 Code = "int4" // a little over an eighth
)

// codes has each at the place of its wire.Code.
var codes = []Code{CodeNone, CodeBF16, CodeInt8, CodeInt4}

const (
	codeNames = "none, bf16, int8 and int4"

	// minCodedBytes is the shortest src that gets its group's code.
	minCodedBytes = 64 << 10
)

func (c Code) onWire() (code wire.Code, known bool) {
	i := slices.Index(codes, Code(strings.ToLower(string(c))))
	return wire.Code(i), i >= 0
}

// An Op's upper half is zero, or one more than the wire.Code that was chosen for it, or unknownChoice.
const (
	choiceShift   = 4
	unknownChoice = 0xf
)

// Coded returns the Op with a code of its own, which holds at any size and whatever the group's is:
//
//	allreduce.Do(ctx, g, allreduce.OpAvg.Coded(allreduce.CodeInt8), gradient, gradient)
//	allreduce.NewFuser[float32](g, allreduce.OpSum.Coded(allreduce.CodeNone), 0) // exact
//
// All ranks choose alike, or get a [*MismatchError]. A call with an unknown code is refused.
func (o Op) Coded(c Code) Op {
	plain := Op(o.reduction())
	code, known := c.onWire()
	switch {
	case c == "":
		return plain
	case !known:
		return plain | unknownChoice<<choiceShift
	}
	return plain | Op(code+1)<<choiceShift
}

// reduction returns the Op without what Coded has added.
func (o Op) reduction() wire.Op {
	if _, chosen := o.choice(); chosen {
		return wire.Op(o & (1<<choiceShift - 1))
	}
	return wire.Op(o)
}

// choice returns what Coded has added, if anything. That is beyond wire.CodeInt4 for an unknown code.
func (o Op) choice() (code wire.Code, chosen bool) {
	code = wire.Code(o>>choiceShift) - 1
	return code, code <= wire.CodeInt4 || o>>choiceShift == unknownChoice
}

// coded gives a reduction the Op's code, or else the group's.
func (c call) coded(g *Group, op Op) call {
	code, chosen := op.choice()
	if !chosen {
		code = wire.NoCode
		if len(c.src) >= minCodedBytes {
			code = g.process.code
		}
	}
	switch {
	case code > wire.CodeInt4:
		return c.refuse("its code is not one of " + codeNames)
	case !code.Shortens(c.signature.Op, c.signature.Type):
	case g.process.Reproducible:
		return c.refuse("the bits of a sum coded as %v depend on its path, and this group is Reproducible", code)
	default:
		c.signature.Code = code
	}
	return c
}

func (s *settings) chooseCode() error {
	if s.Compress == "" {
		s.Compress = CodeNone
	}
	code, known := s.Compress.onWire()
	switch {
	case !known:
		return fmt.Errorf("BRAID_COMPRESS: %q is not one of %s", s.Compress, codeNames)
	case code != wire.NoCode && s.Reproducible:
		return errors.New("BRAID_COMPRESS: the bits of a coded sum depend on its path, so it cannot go with BRAID_REPRODUCIBLE: turn one off")
	}
	s.code = code
	return nil
}

// CodeStats counts the bytes of src in the calls that had a code and have succeeded, by how they travelled.
type CodeStats struct {
	BF16, Int8, Int4 uint64
	Waived           uint64 // as they are, since that was quicker
	Saved            uint64 // how many bytes shorter the codes made them
}

// Coded is the bytes that travelled in any code.
func (s CodeStats) Coded() uint64 { return s.BF16 + s.Int8 + s.Int4 }

func codeStats(c *collective.Counters) CodeStats {
	return CodeStats{
		BF16: c.Coded[wire.CodeBF16], Int8: c.Coded[wire.CodeInt8], Int4: c.Coded[wire.CodeInt4],
		Waived: c.Coded[wire.NoCode], Saved: c.Saved,
	}
}
