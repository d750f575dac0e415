package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/braid-collectives/braid/switchd/internal/capture"
	"github.com/braid-collectives/braid/switchd/internal/dump"
)

type dumpCommand struct {
	File      string  `arg:"" optional:"" help:"A pcap or pcapng file, or - for the standard input."`
	Interface string  `short:"i" placeholder:"NAME" help:"Capture on this interface instead, or on \"any\". It needs CAP_NET_RAW."`
	Job       string  `placeholder:"NAME|TAG" help:"Only this job: its tag from switchd status, or its name if the capture has its start."`
	Rank      *uint16 `placeholder:"N" help:"Only packets from this rank, to it, or whose set has it."`
	Operation *uint64 `placeholder:"N" help:"Only data and repairs of this operation, counted from 1 as errors count them."`
	Port      uint16  `placeholder:"N" help:"Only this UDP port."`
	Count     uint32  `short:"c" placeholder:"N" help:"Stop after so many packets."`
}

// Run prints packets until the file ends or the command is stopped.
func (c *dumpCommand) Run(out io.Writer) error {
	filter := dump.Filter{Job: c.Job, Rank: c.Rank, Port: c.Port, Count: int(c.Count)}
	if c.Operation != nil {
		if filter.Operation = *c.Operation; filter.Operation == 0 {
			return errors.New("--operation counts from 1")
		}
	}
	if (c.File == "") == (c.Interface == "") {
		return errors.New("give either a capture file, or --interface NAME")
	}
	if c.Interface != "" {
		return dumpLive(untilSignalled(), out, c.Interface, filter)
	}
	if c.File == "-" {
		return dumpFile(out, os.Stdin, filter)
	}
	file, err := os.Open(c.File)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	buffered := bufio.NewWriter(out)
	if err := errors.Join(dumpFile(buffered, file, filter), buffered.Flush()); err != nil {
		return fmt.Errorf("%s: %w", c.File, err)
	}
	return nil
}

func dumpFile(out io.Writer, file io.Reader, filter dump.Filter) error {
	source, err := capture.Open(file)
	if err != nil {
		return err
	}
	totals, err := dump.Print(out, source, filter)
	if err == nil {
		explainNone(totals, filter)
	}
	return err
}

func dumpLive(stopped context.Context, out io.Writer, name string, filter dump.Filter) error {
	live, err := capture.Listen(name)
	if err != nil {
		return err
	}
	defer live.Close()
	defer context.AfterFunc(stopped, live.Stop)()
	fmt.Fprintln(os.Stderr, "capturing on", name)
	totals, err := dump.Print(out, live, filter)
	fmt.Fprintf(os.Stderr, "%d of %d packets printed; the kernel had no room for %d frames\n", totals.Printed, totals.Seen, live.Missed())
	explainNone(totals, filter)
	return err
}

func explainNone(totals dump.Totals, filter dump.Filter) {
	switch {
	case totals.Printed > 0:
	case totals.Seen == 0:
		fmt.Fprintln(os.Stderr, "there were no Braid packets over UDP")
	case filter.Operation != 0 && totals.Opaque > 0:
		fmt.Fprintf(os.Stderr, "none of %d packets matched; %d are sealed or cut, and so of no known operation\n", totals.Seen, totals.Opaque)
	case filter.Job != "":
		fmt.Fprintf(os.Stderr, "none of %d packets matched; a job that began before the capture is known only by its tag\n", totals.Seen)
	default:
		fmt.Fprintf(os.Stderr, "none of %d packets matched\n", totals.Seen)
	}
}
