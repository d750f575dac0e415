package agent

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"reflect"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/qos"
	"github.com/braid-collectives/braid/internal/site/qosfile"
	"github.com/braid-collectives/braid/switchd/internal/marker"
	"github.com/braid-collectives/braid/wire"
)

const lookEvery = 250 * time.Millisecond

type agent struct {
	Config
	root          string
	marker        *marker.Marker
	policy, found *qos.Policy // in use, and at the last look
	said          map[string]wire.Service
	search        search
}

// Run marks until the context ends. It calls ready once the jobs that are known have their marks.
func Run(ctx context.Context, cfg Config, ready func()) (err error) {
	a := &agent{Config: cfg}
	if a.policy, err = qosfile.Load(cfg.Policy); err != nil {
		return err
	}
	if a.root, err = marker.CgroupRoot(); err != nil {
		return err
	}
	if a.marker, err = marker.New(); err != nil {
		return err
	}
	defer a.marker.Close()
	if err := a.attach(); err != nil {
		return err
	}
	complaint := a.complain("", a.mark())
	ready()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(lookEvery):
			complaint = a.complain(complaint, errors.Join(a.reload(), a.attach(), a.mark()))
		}
	}
}

// complain logs an error unless it has just done so.
func (a *agent) complain(last string, err error) string {
	if err == nil {
		return ""
	}
	if err.Error() != last {
		a.Log.Warn("going on with what is sound", "error", err)
	}
	return err.Error()
}

// reload takes a policy that two looks in a row have found, since half a file may be a sound one.
func (a *agent) reload() error {
	found, err := qosfile.Load(a.Policy)
	if err == nil && reflect.DeepEqual(found, a.found) {
		a.policy = found
	}
	a.found = found
	return err
}

func (a *agent) attach() error {
	all, err := net.Interfaces()
	if err != nil {
		return err
	}
	for _, name := range a.Interfaces {
		if !slices.ContainsFunc(all, func(i net.Interface) bool { return i.Name == name }) {
			err = errors.Join(err, fmt.Errorf("there is no interface %q", name))
		}
	}
	unwanted := func(i net.Interface) bool { return len(a.Interfaces) > 0 && !slices.Contains(a.Interfaces, i.Name) }
	return errors.Join(err, a.marker.Attach(slices.DeleteFunc(all, unwanted)))
}

func (a *agent) mark() error {
	jobs, err := a.Spool.jobs()
	marks, said := map[uint64]uint8{}, map[string]wire.Service{}
	for _, id := range slices.Sorted(maps.Keys(jobs)) {
		j := jobs[id]
		service := a.policy.Decide(j.Tenant, j.Name, j.Ranks, 0)
		cgroups, bad := marker.Cgroups(a.root, j.Cgroups)
		for _, cgroup := range cgroups {
			marks[cgroup.ID] = service.DSCP
			said[id] = service
		}
		err = errors.Join(err, bad)
	}
	found := func(id string) bool {
		_, ok := said[id]
		return ok
	}
	for _, id := range a.search.overdue(time.Now(), jobs, found) {
		a.Log.Warn("cannot find the job, so nothing of it is marked", "id", id, "cgroup", jobs[id].Cgroups.String(), "below", a.root)
	}
	if failure := a.marker.Set(marks); failure != nil {
		return errors.Join(err, failure)
	}
	for id, s := range said {
		if s != a.said[id] {
			a.Log.Info("marking", "id", id, "job", jobs[id].Name, "service_level", s.Level, "dscp", s.DSCP, "why", s.Reason)
		}
	}
	a.said = said
	return err
}
