package allreduce

import (
	"cmp"
	"os"
	"strings"

	"github.com/braid-collectives/braid/internal/site/topology"
)

// locate finds this process's node and leaf, and its switches unless it was given some.
func (s *settings) locate() (err error) {
	if s.Logger == nil {
		return nil // BRAID_LOG is wrong, and Join fails for that
	}
	host, _ := os.Hostname()
	query := topology.Query{Path: s.Topology, Name: s.TopologyName, Node: s.Node, Host: host, Getenv: os.Getenv, Log: s.Logger}
	if s.Switch == "" {
		query.SwitchMap = s.SwitchMap
	}
	s.place, err = topology.Locate(query)
	s.Switch = cmp.Or(s.Switch, strings.Join(s.place.Switches, ","))
	return err
}
