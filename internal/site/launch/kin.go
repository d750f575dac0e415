package launch

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// goroutineGrace is how long a rank that was numbered by its program waits for another in the same process.
const goroutineGrace = 100 * time.Millisecond

// A Rank is a member of a launch that has no name.
type Rank struct {
	Rank, Size  int  // ignored for a replacement
	InProgram   bool // the program chose the numbers, and not its environment
	Replacement bool
	Host        uint64
}

// Kin is the ranks of a launch that has no name: the children of one process on one machine, or the goroutines of one.
type Kin struct {
	Run  string // fit to be a job's name
	Whom string // describes them

	descent *descent // nil for goroutines
	err     error
	size    int
	first   int           // the rank that came first in this process
	second  chan struct{} // is signalled when another comes
	found   chan struct{} // closed once the fields above are set
	joining int           // guarded by arrivals
}

// arrivals has the Kin of the ranks that are joining in this process, by size.
var arrivals = struct {
	sync.Mutex
	bySize map[int]*Kin
}{bySize: map[int]*Kin{}}

var thisProcess = sync.OnceValue(func() string { return joinName("process", strconv.Itoa(os.Getpid()), digest(rand.Text())) })

// FindKin returns those whom a rank may join, or why they cannot be told from the ranks of other launches.
// Unless it fails, call Done once the rank has joined or given up.
func FindKin(r Rank) (*Kin, error) {
	arrivals.Lock()
	k, follows := arrivals.bySize[r.Size]
	if !follows {
		k = &Kin{size: r.Size, first: r.Rank, second: make(chan struct{}, 1), found: make(chan struct{})}
		arrivals.bySize[r.Size] = k
	}
	k.joining++
	if r.Rank != k.first && len(k.second) == 0 {
		k.second <- struct{}{}
	}
	arrivals.Unlock()
	if !follows {
		k.err = k.find(r)
		close(k.found)
	}
	<-k.found
	if k.err != nil {
		k.Done()
		return nil, refusal(k.err)
	}
	return k, nil
}

// Done ends what FindKin began.
func (k *Kin) Done() {
	arrivals.Lock()
	defer arrivals.Unlock()
	k.joining--
	if k.joining == 0 {
		delete(arrivals.bySize, k.size)
	}
}

// Check fails once a rank that came later has found the starter to have two launches.
func (k *Kin) Check() error {
	if k.descent != nil && noted(k.descent.starter, k.descent.head) {
		return refusal(errCrowded(*k.descent))
	}
	return nil
}

func refusal(why error) error {
	return fmt.Errorf("nothing tells this job's ranks from those of another, since %w: set BRAID_JOB to a name that only they have", why)
}

func (k *Kin) find(r Rank) error {
	all := listTasks()
	self, seen := all[os.Getpid()]
	if r.InProgram && (!seen || !wasTold(self, all[self.parent], r.Rank) || k.anotherComes()) {
		k.Run, k.Whom = thisProcess(), "ranks in this process"
		return nil
	}
	if !seen {
		return errors.New("its parent cannot be seen")
	}
	own := claim{rank: r.Rank, size: r.Size}
	if r.Replacement {
		own = claim{apart: true}
	}
	d, err := findStarter(all, self, own)
	if err != nil {
		return err
	}
	where := fmt.Sprint(r.Host, numbering(), d.starter.start)
	k.Run, k.Whom = joinName("parent", strconv.Itoa(d.starter.pid), digest(where)), fmt.Sprintf("ranks that %v started on this machine", d.starter)
	if r.Replacement {
		return nil
	}
	k.descent = &d
	return checkSiblings(listTasks(), d, own)
}

func (k *Kin) anotherComes() bool {
	select {
	case <-k.second:
		return true
	case <-time.After(goroutineGrace):
		return false
	}
}

// wasTold reports whether a rank can have come from the parent: in memory, in an argument, in a variable, or
// through the pipe of Python's multiprocessing. If not, the program made it up, and will make up the others.
func wasTold(self, parent task, rank int) bool {
	number := strconv.Itoa(rank)
	inArgument := regexp.MustCompile(`(^|\D)` + number + `($|\W)|--multiprocessing-fork`)
	if self.forked || slices.ContainsFunc(argumentsOf(self)[1:], inArgument.MatchString) {
		return true
	}
	inherited := environmentOf(parent)
	return slices.ContainsFunc(environmentOf(self), func(pair string) bool {
		name, value, _ := strings.Cut(pair, "=")
		return value == number && (strings.Contains(strings.ToUpper(name), "RANK") || name != "SHLVL" && !slices.Contains(inherited, pair))
	})
}
