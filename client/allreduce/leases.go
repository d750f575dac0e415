package allreduce

import (
	"net/netip"
	"slices"
	"sync"

	"github.com/braid-collectives/braid/internal/transport/udp"
	"github.com/braid-collectives/braid/wire"
)

// A likeness is all of a group's settings that an endpoint is made from, or that must not be mixed on one.
type likeness struct {
	host                       uint64 // threads may be in different network namespaces
	bind                       netip.Addr
	key                        string
	insecure                   bool
	ports, transport, switches string
	tunnels, noGSO, noGRO      bool
	buffer, trafficClass       int
	serviceLevel               int // one level's packets would wait behind another's in the socket
}

func likenessOf(s *settings, plan *plan) likeness {
	return likeness{
		host: udp.HostID(), bind: plan.bind, key: string(s.key), insecure: s.Insecure,
		ports: s.Ports, transport: s.Transport, switches: s.Switch, tunnels: plan.tunnels(s.transports), noGSO: s.off.GSO, noGRO: s.off.GRO,
		buffer: s.SocketBuffer, trafficClass: s.TrafficClass, serviceLevel: s.ServiceLevel,
	}
}

// A jobID is the same for any two processes of this program that may come to be in one job, and so cannot share an
// endpoint. It has the owner's nonce if they meet by ticket, and otherwise every name that they may meet under.
type jobID struct {
	owner wire.Nonce
	names []string
}

func (j jobID) mayBe(other jobID) bool {
	return j.owner != 0 && j.owner == other.owner || slices.ContainsFunc(j.names, func(name string) bool { return slices.Contains(other.names, name) })
}

// A lease is one process's use of an endpoint.
type lease struct {
	*leased
	job jobID
	log *logUse
}

type leased struct {
	*endpoint
	like   likeness
	leases []*lease // guarded by endpoints.mu; the endpoint closes with the last
}

// endpoints are those that further groups may use.
var endpoints struct {
	mu   sync.Mutex
	open []*leased
}

// takeLease finds or opens an endpoint. A subgroup has its parent's, which no other rank of the parent is on.
func takeLease(s *settings, plan *plan, job jobID, parent *lease) (*lease, error) {
	like := likenessOf(s, plan)
	suits := func(e *leased) bool {
		if parent != nil {
			return e == parent.leased
		}
		if s.Replacement && plan.meet != nil {
			return false // its ticket need not name the owner that its job's ranks here were given
		}
		return e.like == like && !slices.ContainsFunc(e.leases, func(l *lease) bool { return l.job.mayBe(job) })
	}
	endpoints.mu.Lock()
	defer endpoints.mu.Unlock()
	l := &lease{job: job}
	if i := slices.IndexFunc(endpoints.open, suits); i >= 0 && !s.off.Mux {
		l.leased = endpoints.open[i]
		l.log = l.logs.add(s.logSink, s.Logger)
	} else {
		logs := new(logs)
		l.log = logs.add(s.logSink, s.Logger)
		e, err := openEndpoint(s, plan, logs)
		if err != nil {
			return nil, err
		}
		l.leased = &leased{endpoint: e, like: like}
		if !s.off.Mux {
			endpoints.open = append(endpoints.open, l.leased)
		}
	}
	l.leases = append(l.leases, l)
	return l, nil
}

func (l *lease) release() {
	endpoints.mu.Lock()
	l.leases = slices.DeleteFunc(l.leases, func(other *lease) bool { return other == l })
	last := len(l.leases) == 0
	if last {
		endpoints.open = slices.DeleteFunc(endpoints.open, func(e *leased) bool { return e == l.leased })
	}
	endpoints.mu.Unlock()
	if last {
		l.close()
	}
	l.logs.remove(l.log)
}
