package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/braid-collectives/braid/internal/proto/qos"
	"github.com/braid-collectives/braid/internal/site/qosfile"
)

type qosCommand struct {
	File      string `arg:"" help:"A policy, or an opensm.conf."`
	Dragonfly bool   `help:"Check the lanes against the detours of a lossless Dragonfly+."`
	Ranks     int    `help:"Say what a job of this size gets."`
	Tenant    string `help:"That job's tenant."`
	Job       string `help:"That job's name."`
}

// Run checks the policy, and prints what it means.
func (c *qosCommand) Run(out io.Writer) error {
	switch {
	case c.File == "":
		return errors.New("name a policy file")
	case c.Ranks < 0:
		return fmt.Errorf("--ranks: %d is negative", c.Ranks)
	}
	p, err := qosfile.Load(c.File)
	if err != nil {
		return err
	}
	var text strings.Builder
	text.WriteString("level  lane  dscp  high  low\n")
	for _, level := range p.Levels() {
		lane := int(p.Lanes[level])
		high, low := qos.Tables{High: p.Tables.High}, qos.Tables{Low: p.Tables.Low}
		fmt.Fprintf(&text, "%5d %5d %5d %5d %4d", level, lane, p.DSCP[level], high.Weight(lane), low.Weight(lane))
		if lane == qos.DropLane {
			text.WriteString("  not carried")
		}
		text.WriteString("\n")
	}
	if c.Ranks > 0 || c.Tenant != "" || c.Job != "" {
		s := p.Decide(c.Tenant, c.Job, max(c.Ranks, 1), 0)
		fmt.Fprintf(&text, "the job gets level %d: %s\n", s.Level, s.Reason)
	}
	if c.Dragonfly {
		fit, err := p.Dragonfly()
		if err != nil {
			return fmt.Errorf("%s: %w", c.File, err)
		}
		fmt.Fprintf(&text, "Dragonfly+: no ring of lanes. At %d lanes each, %d classes fit in %d lanes, and the policy has %d\n",
			fit.PerClass, fit.Room, p.MaxLanes, fit.Classes)
	}
	_, err = io.WriteString(out, text.String())
	return err
}
