package agent

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/braid-collectives/braid/switchd/internal/marker"
)

// List prints each job with the cgroups that it has now. It is an error if one has none.
func List(out io.Writer, spool Spool) error {
	root, err := marker.CgroupRoot()
	if err != nil {
		return err
	}
	jobs, err := spool.jobs()
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "ID\tTENANT\tJOB\tRANKS\tCGROUP")
	for _, id := range slices.Sorted(maps.Keys(jobs)) {
		j := jobs[id]
		cgroups, bad := marker.Cgroups(root, j.Cgroups)
		err = errors.Join(err, bad)
		var paths []string
		for _, cgroup := range cgroups {
			paths = append(paths, cgroup.Path)
		}
		if len(paths) == 0 {
			paths = []string{"not found: " + j.Cgroups.String()}
			err = errors.Join(err, fmt.Errorf("job %s has no cgroup below %s", cell(id), root))
		}
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%d\t%s\n", cell(id), cell(j.Tenant), cell(j.Name), j.Ranks, cell(strings.Join(paths, " ")))
	}
	return errors.Join(err, table.Flush())
}

// cell keeps a name's control characters from the table and the terminal.
func cell(name string) string {
	quoted := strconv.Quote(name)
	return cmp.Or(quoted[1:len(quoted)-1], "-")
}
