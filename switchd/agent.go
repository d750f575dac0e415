package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/braid-collectives/braid/internal/site/setting"
	"github.com/braid-collectives/braid/switchd/internal/agent"
)

type agentCommand struct {
	Jobs string `default:"/run/braid/jobs" placeholder:"DIR" help:"Where the host's jobs are recorded."`

	Mark   agentMark   `cmd:"" default:"withargs" help:"Mark each job's packets with its level's DSCP. This is the default."`
	Add    agentAdd    `cmd:"" help:"Tell the agent of a job, as from a prolog."`
	List   agentList   `cmd:"" help:"Show each job's cgroups, and fail if a job has none."`
	Remove agentRemove `cmd:"" help:"Forget a job, as from an epilog."`
}

type agentMark struct {
	QoS       string   `name:"qos" required:"" placeholder:"FILE" help:"The policy that the switches have. It is read again when it changes."`
	Interface []string `placeholder:"NAME" help:"Mark only what leaves by this interface; repeat it for each."`
	Log       string   `default:"info" help:"One of error, warn, info, debug."`
}

// Run marks until stopped.
func (c *agentMark) Run(stopped context.Context, parent *agentCommand, out io.Writer) error {
	if c.QoS == "" {
		return errors.New("--qos names no file, and without a policy every mark would be wiped")
	}
	log, err := setting.Logger(c.Log)
	if err != nil {
		return fmt.Errorf("--log: %w", err)
	}
	cfg := agent.Config{Policy: c.QoS, Spool: agent.Spool(parent.Jobs), Interfaces: c.Interface, Log: log}
	return agent.Run(stopped, cfg, func() { _, _ = fmt.Fprintln(out, "marking the jobs in", parent.Jobs) })
}

type agentAdd struct {
	ID     string   `arg:"" help:"The scheduler's id of the job."`
	Cgroup []string `required:"" sep:"none" placeholder:"PATH" help:"Its cgroup, below the root of cgroup v2. It may have * and ?, and need not exist yet. Repeat it for each name that it may have."`
	Ranks  int      `required:"" help:"Its size, on all hosts."`
	Tenant string   `help:"Its tenant, for the policy's rules."`
	Job    string   `help:"Its name, for the policy's rules."`
}

// Run records the job.
func (c *agentAdd) Run(parent *agentCommand) error {
	return agent.Spool(parent.Jobs).Add(c.ID, agent.Job{Cgroups: c.Cgroup, Tenant: c.Tenant, Name: c.Job, Ranks: c.Ranks})
}

type agentList struct{}

// Run prints the jobs.
func (*agentList) Run(parent *agentCommand, out io.Writer) error {
	return agent.List(out, agent.Spool(parent.Jobs))
}

type agentRemove struct {
	ID string `arg:"" help:"The id that it was added with."`
}

// Run forgets the job.
func (c *agentRemove) Run(parent *agentCommand) error { return agent.Spool(parent.Jobs).Remove(c.ID) }
