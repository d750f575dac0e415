package paper

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// A Report is an Experiment with its figures.
type Report struct {
	Experiment
	Setup   Setup
	Columns []Algorithm
	Figures [][]float64 // by row and column
}

// Columns returns those of the Setup's algorithms that an Experiment applies to.
func (s Setup) Columns(e Experiment) []Algorithm {
	return slices.DeleteFunc(slices.Clone(s.Algorithms), func(a Algorithm) bool { return e.Only != nil && !slices.Contains(e.Only, a) })
}

// Outcomes are those of the trials run so far. Experiments have some in common, and one takes up to minutes.
type Outcomes map[Trial]Outcome

// Measure runs those of an Experiment's trials that are not known yet, and tells progress of each.
func (s Setup) Measure(e Experiment, known Outcomes, progress io.Writer) (*Report, error) {
	r := &Report{Experiment: e, Setup: s, Columns: s.Columns(e)}
	for _, row := range e.Rows {
		figures := make([]float64, len(r.Columns))
		for i, a := range r.Columns {
			for run := range s.Runs {
				row.Trial.Algorithm, row.Trial.Seed = a, s.Seed+uint64(run)
				figure, err := r.measure(row, known, progress)
				if err != nil {
					return nil, err
				}
				figures[i] += figure / float64(s.Runs)
			}
		}
		r.Figures = append(r.Figures, figures)
	}
	return r, nil
}

func (r *Report) measure(row Row, known Outcomes, progress io.Writer) (float64, error) {
	unit := r.unit(row)
	if outcome, ok := known[row.Trial]; ok {
		return unit.of(outcome), nil
	}
	name := fmt.Sprintf("%s: %s: %v, seed %d", r.Name, row.Label, row.Trial.Algorithm, row.Trial.Seed)
	began := time.Now()
	outcome, err := row.Trial.Run()
	if err != nil {
		return 0, fmt.Errorf("%s: %w", name, err)
	}
	known[row.Trial] = outcome
	figure := unit.of(outcome)
	_, err = fmt.Fprintf(progress, "%s: %s %s (took %.1f s)\n", name, format(figure), unit.Name, time.Since(began).Seconds())
	return figure, err
}

func (r *Report) unit(row Row) Unit {
	if row.Unit.of != nil {
		return row.Unit
	}
	return r.Unit
}

func format(figure float64) string {
	if figure >= 100 {
		return strconv.FormatFloat(figure, 'f', 0, 64)
	}
	return strconv.FormatFloat(figure, 'f', 1, 64)
}

func (s Setup) likePaper() bool { return s.Radix == PaperRadix && s.Bytes == paperBytes }

// paper returns the paper's figure for a cell, if it has one for this very set-up.
func (r *Report) paper(row Row, a Algorithm) string {
	if !r.Setup.likePaper() || int(a) >= len(row.Paper) {
		return ""
	}
	return row.Paper[a]
}

func (r *Report) heading() string {
	return fmt.Sprintf("%s (simulated, %d hosts)", r.Title, r.Rows[0].Trial.Hosts())
}

// Markdown is the Report as a table that reads well in a terminal too.
func (r *Report) Markdown() string {
	cells := [][]string{{strings.TrimPrefix(r.Axis+"; "+r.Unit.Name, "; ")}}
	note := ""
	for _, a := range r.Columns {
		cells[0] = append(cells[0], a.String())
	}
	for i, row := range r.Rows {
		line := []string{row.Label}
		for j, a := range r.Columns {
			cell := format(r.Figures[i][j])
			if theirs := r.paper(row, a); theirs != "" {
				cell += " [" + theirs + "]"
				note = "\nIn brackets are the paper's figures, with Canary's beside Braid's.\n"
			}
			line = append(line, cell)
		}
		cells = append(cells, line)
	}
	return r.heading() + "\n\n" + align(cells) + note
}

func align(cells [][]string) string {
	widths, rule := make([]int, len(cells[0])), make([]string, len(cells[0]))
	for _, line := range cells {
		for i, cell := range line {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
			rule[i] = strings.Repeat("-", widths[i])
		}
	}
	var b strings.Builder
	for _, line := range slices.Insert(cells, 1, rule) {
		for i, cell := range line {
			fmt.Fprintf(&b, "| %-*s ", widths[i], cell)
		}
		b.WriteString("|\n")
	}
	return b.String()
}
