package qos

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/braid-collectives/braid/internal/text/filekind"
	"github.com/braid-collectives/braid/internal/text/spelling"
	"github.com/braid-collectives/braid/wire"
)

const (
	formatVersion = "1"
	maxRules      = 1024
)

// Parse reads the text of a policy file or, if it has no version line, of an opensm.conf. It calls read for
// a file that the policy names.
func Parse(file, text string, read func(name string) (string, error)) (*Policy, error) {
	p := &Policy{LargeJob: 64, MaxLanes: Lanes, Rates: map[string]int64{}, Detours: map[uint8]Detour{}, DSCP: [wire.Levels]uint8{0, 18, 34}}
	lines := split(file, text)
	options := options{}
	var err error
	if slices.ContainsFunc(lines, func(l line) bool { return l.name == "version" }) {
		err = p.takeAll(lines, options, read)
	} else {
		err = options.takeAlone(file, lines)
	}
	if err != nil {
		return nil, filekind.Explain(err, file, text, filekind.Policy)
	}
	if err := options.apply(p); err != nil {
		return nil, err
	}
	if err := p.check(); err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return p, nil
}

func (p *Policy) takeAll(lines []line, o options, read func(string) (string, error)) error {
	seen := map[string]int{}
	for _, l := range lines {
		if l.name == "version" && l.value != formatVersion {
			return l.wrap(fmt.Errorf("this release reads version %s, and not %.20q", formatVersion, l.value))
		}
	}
	for _, l := range lines {
		if first := seen[l.name]; first > 0 && l.name != "rule" && l.name != "rate" && l.name != "detours" {
			return l.wrap(fmt.Errorf("it is on line %d already", first))
		}
		seen[l.name] = l.number
		if err := p.take(l, o, read); err != nil {
			return l.wrap(err)
		}
	}
	return nil
}

func (p *Policy) take(l line, o options, read func(string) (string, error)) (err error) {
	switch l.name {
	case "version":
	case "large_job":
		p.LargeJob, err = number(l.value, 1, wire.MaxRanks+1)
	case "rule":
		err = p.addRule(l)
	case "dscp":
		p.DSCP = [wire.Levels]uint8{}
		err = numbers(p.DSCP[:], l.value, 63)
	case "rate":
		err = p.addRate(l.value)
	case "detours":
		err = p.addDetours(l.value)
	case "opensm":
		err = o.include(unquote(l.value), read)
	default:
		if !o.take(l, ownLine, nil) {
			err = unknown(l)
		}
	}
	return err
}

var ownNames = []string{"large_job", "rule", "dscp", "rate", "detours", "opensm"}

func unknown(l line) error {
	if err := l.checkName(); err != nil {
		return err
	}
	if meant := spelling.Nearest(strings.TrimSuffix(l.name, "s"), slices.Concat(ownNames, openSMNames())); meant != "" {
		return errors.New("no such setting" + spelling.Hint(meant))
	}
	return fmt.Errorf("no such setting: there are %s and OpenSM's qos_ lines", strings.Join(ownNames, ", "))
}

func (p *Policy) addRule(l line) error {
	if len(p.Rules) == maxRules {
		return fmt.Errorf("there may be %d rules", maxRules)
	}
	r, err := parseRule(l.value)
	r.Line = l.number
	p.Rules = append(p.Rules, r)
	return err
}

func (p *Policy) addDetours(value string) error {
	var n [3]uint8
	if len(items(value)) != len(n) {
		return errors.New("write a level, the lane of its +1 detours, and that of its +3 detours")
	}
	err := numbers(n[:], value, wire.Levels-1)
	if _, twice := p.Detours[n[0]]; twice {
		return fmt.Errorf("level %d has detours already", n[0])
	}
	p.Detours[n[0]] = Detour{n[1], n[2]}
	return err
}

// tight removes the blanks round a mark.
func tight(s, mark string) string {
	return strings.ReplaceAll(strings.ReplaceAll(s, " "+mark, mark), mark+" ", mark)
}

func items(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
}

func number(text string, least, most int) (int, error) {
	n, err := strconv.Atoi(text)
	if hex, ok := strings.CutPrefix(strings.ToLower(text), "0x"); ok {
		var wide int64
		wide, err = strconv.ParseInt(hex, 16, 32)
		n = int(wide)
	}
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("%.20q is not a number from %d to %d", text, least, most)
	}
	return n, nil
}

// numbers fills the front of dst from a list.
func numbers(dst []uint8, list string, most int) error {
	all := items(list)
	list = tight(list, ",")
	switch { // a gap would move the rest to other levels
	case strings.HasPrefix(list, ","):
		return errors.New("there is nothing before the first comma")
	case strings.Contains(strings.TrimRight(list, ","), ",,"):
		return errors.New("there is nothing between two commas")
	case len(all) == 0 || len(all) > len(dst):
		return fmt.Errorf("it has %d numbers, and takes from 1 to %d", len(all), len(dst))
	}
	for i, text := range all {
		n, err := number(text, 0, most)
		if err != nil {
			return err
		}
		dst[i] = uint8(n)
	}
	return nil
}
