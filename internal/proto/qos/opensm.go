package qos

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/braid-collectives/braid/internal/text/filekind"
	"github.com/braid-collectives/braid/internal/text/spelling"
)

var optionNames = []string{"max_vls", "high_limit", "sl2vl", "vlarb_high", "vlarb_low"}

// options has OpenSM's settings by their names in optionNames, each from the line that counts most.
type options map[string]option

type option struct {
	line
	rank int
	off  error // why OpenSM itself does not use the line
}

// A policy's own lines count more than those of the opensm.conf that it names; and in each, those for the
// external ports of switches, which is what an egress is, count more than the general ones.
const (
	foreignLine = 0
	ownLine     = 2
)

// portKinds has the prefix of each kind of port's lines, and how much they count; -1 is not at all.
var portKinds = []struct {
	prefix string
	counts int
}{{"qos_", 0}, {"qos_swe_", 1}, {"qos_ca_", -1}, {"qos_sw0_", -1}, {"qos_rtr_", -1}}

func openSMNames() (names []string) {
	for _, kind := range portKinds {
		for _, name := range optionNames {
			names = append(names, kind.prefix+name)
		}
	}
	return names
}

// take reports whether a line is one of OpenSM's settings for some kind of port.
func (o options) take(l line, rank int, off error) bool {
	l.value = unquote(l.value)
	for _, kind := range portKinds {
		name, ok := strings.CutPrefix(l.name, kind.prefix)
		if !ok || !slices.Contains(optionNames, name) {
			continue
		}
		unset := l.value == "(null)" || name == "max_vls" && l.value == "0" || name == "high_limit" && l.value == "-1"
		if kind.counts >= 0 && !unset && rank+kind.counts >= o[name].rank {
			o[name] = option{l, rank + kind.counts, off}
		}
		return true
	}
	return false
}

// include takes the opensm.conf that a policy names.
func (o options) include(file string, read func(string) (string, error)) error {
	text, err := read(file)
	if err != nil {
		return err
	}
	return filekind.Explain(o.takeForeign(file, split(file, text)), file, text, filekind.OpenSM)
}

// takeAlone takes an opensm.conf that stands in place of a policy.
func (o options) takeAlone(file string, lines []line) error {
	if err := turnedOff(lines); err != nil {
		return err
	}
	return o.takeForeign(file, lines)
}

// turnedOff returns an error if an opensm.conf says that its tables are not in force. One that does not say
// may be an excerpt, or be for `opensm --qos`.
func turnedOff(lines []line) error {
	for _, l := range slices.Backward(lines) {
		if l.name != "qos" {
			continue
		}
		if strings.EqualFold(unquote(l.value), "TRUE") {
			break
		}
		return l.wrap(fmt.Errorf("it is %.20s, so OpenSM does not use this file's qos_ lines: make it TRUE, or copy those that switchd should use into a policy", l.value))
	}
	return nil
}

func (o options) takeForeign(file string, lines []line) error {
	found, off, names := false, turnedOff(lines), openSMNames()
	for _, l := range lines {
		bare, _, _ := strings.Cut(strings.ReplaceAll(l.name, ":", "="), "=")
		meant := spelling.Nearest(bare, names)
		switch {
		case o.take(l, foreignLine, off):
			found = true
		case slices.Contains(ownNames, l.name):
			return l.wrap(fmt.Errorf("this is a line of a policy, and the file lacks the line `version %s`", formatVersion))
		case bare != l.name && (meant != "" || bare == "version" || bare == "qos"):
			return l.wrap(l.checkName())
		case meant != "":
			return l.wrap(errors.New("OpenSM has no such setting" + spelling.Hint(meant)))
		}
	}
	if !found {
		return fmt.Errorf("%s is neither a policy, which has the line `version %s`, nor an opensm.conf with qos_ lines", file, formatVersion)
	}
	return nil
}

// apply sets the lanes and tables. Where either table is given, what is not given has OpenSM's default.
func (o options) apply(p *Policy) error {
	for level := range p.Lanes {
		p.Lanes[level] = uint8(level)
	}
	p.Lanes[len(p.Lanes)-1] = 7
	p.Tables = Tables{High: []Entry{{Lane: 2, Weight: 255}}, Low: []Entry{{Lane: 0, Weight: 20}, {Lane: 1, Weight: 80}}, HighLimit: 4}
	if o["vlarb_high"].name != "" || o["vlarb_low"].name != "" {
		p.Tables = Tables{High: []Entry{{Lane: 0, Weight: 4}}}
		for lane := uint8(1); lane < Lanes; lane++ {
			p.Tables.Low = append(p.Tables.Low, Entry{Lane: lane, Weight: 4})
		}
	}
	for _, name := range optionNames {
		if option, ok := o[name]; ok {
			if err := cmp.Or(option.off, option.wrap(p.set(name, option.value))); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *Policy) set(name, value string) (err error) {
	switch name {
	case "max_vls":
		p.MaxLanes, err = number(value, 1, Lanes)
	case "high_limit":
		var limit int
		limit, err = number(value, 0, 255)
		p.Tables.HighLimit = uint8(limit)
	case "sl2vl":
		clear(p.Lanes[:])
		err = numbers(p.Lanes[:], value, DropLane)
	case "vlarb_high":
		p.Tables.High, err = table(value)
	default:
		p.Tables.Low, err = table(value)
	}
	return err
}

func table(list string) (parsed []Entry, err error) {
	entries := items(tight(list, ":"))
	if len(entries) == 0 || len(entries) > maxEntries {
		return nil, fmt.Errorf("it has %d entries, and takes from 1 to %d", len(entries), maxEntries)
	}
	for _, entry := range entries {
		first, second, _ := strings.Cut(entry, ":")
		lane, badLane := number(first, 0, Lanes-1)
		weight, badWeight := number(second, 0, 255)
		if badLane != nil || badWeight != nil {
			return nil, fmt.Errorf("%.20q is not LANE:WEIGHT, with a lane up to %d and a weight up to 255", entry, Lanes-1)
		}
		parsed = append(parsed, Entry{Lane: uint8(lane), Weight: uint8(weight)})
	}
	return parsed, nil
}
