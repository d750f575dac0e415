package setting

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/braid-collectives/braid/internal/text/spelling"
)

const prefix = "BRAID_"

// variables has the names of a rank's variables, less the prefix.
var variables = List(`RANK WORLD_SIZE JOB REPLACEMENT SWITCH REQUIRE_SWITCH RENDEZVOUS TRANSPORT QPS TOPOLOGY TOPOLOGY_NAME NODE SWITCH_MAP
	STATIC_QPS MIN_STRIPES SERVICE_LEVEL TRAFFIC_CLASS INTERFACES ADVERTISE PORTS TIMEOUT DEAD_AFTER HUNG_AFTER STATS RECORDER
	KEY_FILE INSECURE ENCRYPT REPRODUCIBLE COMPRESS DISABLE SOCKET_BUFFER LOG`)

// guesses has the names that people try from memory. A script may also keep a value under one on its way to
// the real variable.
var guesses = map[string]string{
	"SWITCHES": "SWITCH", "SWITCH_ADDR": "SWITCH", "SWITCH_ADDRESS": "SWITCH", "JOB_ID": "JOB", "JOBID": "JOB", "JOB_NAME": "JOB",
	"NODE_NAME": "NODE", "NODENAME": "NODE", "LOG_LEVEL": "LOG", "LOGLEVEL": "LOG", "KEY_PATH": "KEY_FILE", "ENCRYPTION": "ENCRYPT",
	"TOPOLOGY_FILE": "TOPOLOGY", "IFNAME": "INTERFACES", "SOCKET_IFNAME": "INTERFACES", "PORT_RANGE": "PORTS",
	"COMPRESSION": "COMPRESS",
}

// CheckNames refuses each variable in an environment that is a slip for one of Braid's. The prefix is not
// Braid's alone: scripts use it, and Kubernetes does for any service whose name begins so.
func CheckNames(environ []string) error {
	set := map[string]bool{}
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		set[name] = strings.TrimSpace(value) != ""
	}
	var errs []error
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		if meant := meantBy(name, value, set); meant != "" && set[name] && name != prefix+meant {
			errs = append(errs, fmt.Errorf("%s is not one of Braid's variables%s", name, spelling.Hint(prefix+meant)))
		}
	}
	return errors.Join(errs...)
}

func meantBy(name, value string, set map[string]bool) string {
	head, tail, _ := strings.Cut(strings.ToUpper(strings.TrimSpace(name)), "_")
	guess := guesses[tail]
	if unnumbered := strings.TrimRight(tail, "_0123456789"); unnumbered != tail && slices.Contains(variables, unnumbered) {
		guess = unnumbered
	}
	switch {
	case head != "BRAID" && head != "BRIAD":
		return ""
	case tail == "PORT" && strings.Contains(value, "://"): // of a Kubernetes service
		return ""
	case tail == "SWITCHD" && !strings.Contains(value, ":"): // the program, and not its address
		return ""
	case guess != "" && set[prefix+guess]:
		return ""
	case guess != "":
		return guess
	}
	return spelling.Nearest(tail, variables)
}

var unexpanded = regexp.MustCompile(`\$(\(\w+\)|\{\w+\})`)

// Variable returns a variable's value without the blanks round it, nor the quotes that `docker --env-file`
// leaves on. It refuses one that still refers to another, as Kubernetes leaves it if there is no such other.
func Variable(name string) (string, error) {
	value := strings.TrimSpace(os.Getenv(name))
	if n := len(value); n >= 2 && value[0] == value[n-1] && strings.ContainsAny(value[:1], `"'`) {
		value = strings.TrimSpace(value[1 : n-1])
	}
	if reference := unexpanded.FindString(value); reference != "" {
		return value, fmt.Errorf("nothing has put a value in place of %s", reference)
	}
	return value, nil
}
