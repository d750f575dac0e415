// Package filekind says what a file is that was given in place of another.
package filekind

import (
	"fmt"
	"regexp"
)

// A Kind is a kind of file that Braid reads.
type Kind string

// The kinds.
const (
	Topology  Kind = "a topology"
	SwitchMap Kind = "a switch map"
	Policy    Kind = "a policy"
	OpenSM    Kind = "an opensm.conf"
)

var wanted = map[Kind]string{
	Topology:  "give Slurm's topology.conf or topology.yaml, or the output of `kubectl get nodes -o json`",
	SwitchMap: `a map has lines such as "leaf0 10.0.0.1:7400"`,
	Policy:    "a policy has the line `version 1`, and gives jobs their levels with lines such as `rule tenant=serving level=2`",
	OpenSM:    "that has lines such as `qos_vlarb_low 0:20,1:80`",
}

// Each sign is the start of some line of such a file. The first that is found decides.
var signs = []struct {
	name, sign string
	kind       Kind
}{
	{"a web page", `(?i)<(!doctype )?html\b`, ""},
	{"OpenSM's qos-policy.conf, which gives levels to InfiniBand's ports and protocols", `(qos-(ulps|levels|match-rules|setup)|port-groups)\b`, ""},
	{"OpenSM's partitions.conf", `\w+ *= *0x[[:xdigit:]]+\b[^:\n]*:`, ""},
	{"the table that `kubectl get nodes` prints", `NAME\s+STATUS\s+ROLES\b|\S+[ \t]+(Not)?Ready\S*[ \t].*\bv\d+\.\d+`, ""},
	{"what `kubectl get nodes -o name` prints", `node/[\w.-]+$`, ""},
	{"what `kubectl describe` prints", `(Roles|CreationTimestamp):\s`, ""},
	{"Kubernetes YAML", `(- )?apiVersion:`, ""},
	{"what sinfo prints", `(PARTITION\s+AVAIL|NODELIST\s+NODES)\b`, ""},
	{"what ibnetdiscover prints", `(switchguid|caguid)=0x`, ""},
	{"a slurm.conf", `(?i)(ClusterName|SlurmctldHost|NodeName|PartitionName) *=`, ""},
	{"a topology.conf", `(?i)(SwitchName|BlockName|BlockSizes|RingName) *=`, Topology},
	{"a topology.yaml", `(?i)(-\s+)?topology *:`, Topology},
	{"JSON", `\{`, Topology},
	{"a policy", `(?i)version[ \t]+\d|rule[ \t].*=`, Policy},
	{"an opensm.conf", `(?i)qos_\w+[ \t]+\S|qos[ \t]+(TRUE|FALSE)\b`, OpenSM},
	{"a switch map", `[^\s#]+[ \t=]+[^\s#]*[^\s#:]:\d{3,5}\b`, SwitchMap},
}

// Explain returns a reader's error as it is, unless the text is of another kind than the reader wanted. Then
// it says that instead, since a complaint about the first line would mislead.
func Explain(err error, path, text string, want Kind) error {
	if err == nil {
		return nil
	}
	head, found := text[:min(len(text), 64<<10)], ""
	for _, s := range signs {
		switch {
		case !regexp.MustCompile(`(?m)^[ \t]*(?:` + s.sign + `)`).MatchString(head):
		case s.kind == want || s.kind == OpenSM && want == Policy:
			return err
		case found == "":
			found = s.name
		}
	}
	if found == "" {
		return err
	}
	return fmt.Errorf("%s looks like %s, and not %s: %s", path, found, want, wanted[want])
}
