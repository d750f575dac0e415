package results

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

const maxFileBytes = 256 << 20

// Read returns a comparison in which every measurement has a positive size and positive times.
func Read(r io.Reader) (Comparison, error) {
	var c Comparison
	if err := decode(r, Format, &c); err != nil {
		return Comparison{}, err
	}
	return c, c.check()
}

func decode(r io.Reader, format string, into any) error {
	text, err := io.ReadAll(io.LimitReader(r, maxFileBytes+1))
	switch {
	case err != nil:
		return err
	case len(text) > maxFileBytes:
		return fmt.Errorf("it is longer than %d MiB", maxFileBytes>>20)
	case len(bytes.TrimSpace(text)) == 0:
		return errors.New("it is empty")
	}
	if err := checkFormat(text, format); err != nil {
		return err
	}
	return explain(text, json.Unmarshal(text, into))
}

// checkFormat comes first, since another kind of file would fail on some field that says nothing of why.
func checkFormat(text []byte, format string) error {
	var head struct{ Format string }
	if err, broken := errors.AsType[*json.SyntaxError](json.Unmarshal(text, &head)); broken {
		return fmt.Errorf("line %d: not JSON: %w", lineAt(text, err.Offset), err)
	}
	switch head.Format {
	case format:
		return nil
	case "":
		return fmt.Errorf("it was not written by `%s --json`", format[:strings.LastIndex(format, " ")])
	}
	return fmt.Errorf("its format is %.40q, and this program reads %q", head.Format, format)
}

func explain(text []byte, err error) error {
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("line %d: %s cannot be this %.40s", lineAt(text, wrong.Offset), wrong.Field, wrong.Value)
	}
	return err
}

func lineAt(text []byte, offset int64) int {
	return 1 + bytes.Count(text[:min(max(offset-1, 0), int64(len(text)))], []byte("\n"))
}

func (c Comparison) check() error {
	for i, who := range c.Contenders {
		if who.Name == "" {
			return fmt.Errorf("contender %d has no name", i+1)
		}
		for _, m := range who.Sizes {
			if err := m.check(); err != nil {
				return fmt.Errorf("%.40q at %d bytes: %w", who.Name, m.Size, err)
			}
		}
	}
	return nil
}

func (m Measurement) check() error {
	switch {
	case m.Size <= 0:
		return errors.New("a size must be positive")
	case len(m.Times) == 0:
		return errors.New("it has no times_ns")
	case slices.Min(m.Times) <= 0:
		return errors.New("times_ns must be positive")
	}
	return nil
}
