package main

import (
	"fmt"
	"io"

	"github.com/braid-collectives/braid/internal/site/keyfile"
)

type keygenCommand struct {
	File string `arg:"" help:"The file to make, readable by you alone. It must not exist."`
}

func (c *keygenCommand) Run(out io.Writer) error {
	if err := keyfile.Create(c.File); err != nil {
		return err
	}
	_, err := fmt.Fprintf(out, "made %q: give it to each switchd as --key-file, and to the ranks as BRAID_KEY_FILE\n", c.File)
	return err
}
