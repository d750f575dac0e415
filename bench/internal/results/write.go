package results

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
)

// An Output is a file that has taken a write, and keeps its old contents until there are new ones.
type Output struct {
	file  *os.File
	blank bool // it is new, and has no results yet
}

// Open finds out at once whether the file can be written, by adding a newline to it.
func Open(path string) (*Output, error) {
	_, err := os.Lstat(path)
	o := &Output{blank: errors.Is(err, fs.ErrNotExist)}
	if o.file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644); err != nil {
		return nil, err
	}
	if _, err := o.file.WriteString("\n"); err != nil {
		return nil, errors.Join(err, o.Close())
	}
	return o, nil
}

// Write replaces the contents.
func (o *Output) Write(c Comparison) error { return o.replace(c) }

func (o *Output) replace(contents any) error {
	text, err := json.MarshalIndent(contents, "", "  ")
	if err != nil {
		return err
	}
	if info, err := o.file.Stat(); err == nil && info.Mode().IsRegular() {
		if err := o.file.Truncate(0); err != nil {
			return err
		}
	}
	o.blank = false
	_, err = o.file.Write(append(text, '\n'))
	return err
}

// Close removes a file that Open made, if no results came.
func (o *Output) Close() error {
	if o.blank {
		return errors.Join(o.file.Close(), os.Remove(o.file.Name()))
	}
	return o.file.Close()
}
