package wire

import "fmt"

// A Code is a short, inexact form in which the floats of a Sum or Avg travel. They are added as float32.
type Code uint8

// The codes, each half as long as the one before. With NoCode values travel as they are.
const (
	NoCode Code = iota
	CodeBF16
	CodeInt8
	CodeInt4
)

// CodeFloat24 is the upper three bytes of a float32. It is only the Wider form of CodeBF16: no Signature has it.
const CodeFloat24 = CodeInt4 + 1

// CodeGroup is how many values of an integer code share a scale of two bytes. Groups begin anew with each block.
const CodeGroup = 64

// Shortens reports whether c is a code for op on t. Float64 has none, since float32 lacks its range.
func (c Code) Shortens(op Op, t Type) bool {
	if c == NoCode || c > CodeInt4 || op != Sum && op != Avg {
		return false
	}
	return t == Float32 || (t == Float16 || t == BFloat16) && c != CodeBF16
}

// Wider is the form of a merged partial, whose rounding then adds next to nothing to the error. NoCode has none.
func (c Code) Wider() Code {
	if c == CodeBF16 {
		return CodeFloat24
	}
	return max(c, 1) - 1
}

// Len is the number of bytes that one block of so many values takes. NoCode is float32.
func (c Code) Len(elements int) int {
	switch c {
	case NoCode, CodeBF16:
		return elements * (4 >> c)
	case CodeFloat24:
		return elements * 3
	}
	return (elements+CodeGroup-1)/CodeGroup*2 + (elements*(32>>c)+7)/8
}

// fit returns the most values whose block has at most so many bytes: whole groups, if there is room for one.
func (c Code) fit(bytes int) int {
	if c == CodeBF16 {
		return bytes / 2
	}
	if groups := bytes / c.Len(CodeGroup); groups > 0 {
		return groups * CodeGroup
	}
	return (bytes - 2) * 8 / (32 >> c)
}

func (c Code) String() string {
	if c > CodeFloat24 {
		return fmt.Sprintf("code(%d)", uint8(c))
	}
	return [...]string{"none", "bf16", "int8", "int4", "float24"}[c]
}
