package allreduce

import (
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A manualRow is a row of the tables of settings in docs/settings.md.
type manualRow struct{ variable, field, fallback, example string }

func readManual(t *testing.T) (rows []manualRow) {
	page, err := os.ReadFile("../../docs/settings.md")
	require.NoError(t, err)
	var lines []string
	for _, rest := range strings.Split(string(page), "|---|---|---|---|---|\n")[1:] {
		table, _, _ := strings.Cut(rest, "\n\n")
		lines = slices.AppendSeq(lines, strings.Lines(table))
	}
	for _, line := range lines {
		cells := strings.Split(line, "|")
		require.Len(t, cells, 7, line)
		code := func(i int) string { // the cell, if it is all in backquotes
			if parts := strings.Split(strings.TrimSpace(cells[i]), "`"); len(parts) == 3 && parts[0]+parts[2] == "" {
				return parts[1]
			}
			return ""
		}
		rows = append(rows, manualRow{code(1), code(2), code(3), code(4)})
	}
	require.NotEmpty(t, rows)
	return rows
}

// variablesInSource lists the variables of settings that the library names.
func variablesInSource(t *testing.T) (names []string) {
	literal := regexp.MustCompile(`"((?:BRAID|NCCL|ACCL|GLOO)_[A-Z0-9_]+|OMPI_MCA_btl)"`)
	for _, root := range []string{".", "../../internal"} {
		require.NoError(t, filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") || d.Name() == "need.go" {
				return err
			}
			source, err := os.ReadFile(path)
			for _, match := range literal.FindAllStringSubmatch(string(source), -1) {
				names = append(names, match[1])
			}
			return err
		}))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func TestManualListsEverySetting(t *testing.T) {
	var variables, fields, want []string
	for _, row := range readManual(t) {
		if row.variable != "" {
			variables = append(variables, row.variable)
		}
		if row.field != "" && !slices.Contains(fields, row.field) {
			fields = append(fields, row.field)
		}
	}
	for _, field := range reflect.VisibleFields(reflect.TypeFor[Config]()) {
		if field.IsExported() {
			want = append(want, field.Name)
		}
	}
	assert.ElementsMatch(t, want, fields, "docs/settings.md needs a row for each field of Config")
	assert.ElementsMatch(t, variablesInSource(t), variables, "docs/settings.md needs a row for each variable")
}

// An example must change its field. A default in backquotes must be what the field has without its variable.
func TestManualHasTheRightFieldsAndDefaults(t *testing.T) {
	for _, row := range readManual(t) {
		if row.variable == "" || row.field == "" {
			continue
		}
		t.Run(row.variable, func(t *testing.T) {
			t.Setenv("BRAID_RANK", "0")
			t.Setenv("BRAID_WORLD_SIZE", "4")
			fieldWith := func(value string) any {
				t.Setenv(row.variable, value)
				s, err := Config{}.settle(nil) // the files of examples do not exist
				require.NotNil(t, s, "%s=%s: %v", row.variable, value, err)
				return reflect.ValueOf(s.Config).FieldByName(row.field).Interface()
			}
			unset := fieldWith("")
			assert.NotEqual(t, unset, fieldWith(row.example), "the example")
			if row.fallback != "" {
				assert.Equal(t, unset, fieldWith(row.fallback), "the default")
			}
		})
	}
}
