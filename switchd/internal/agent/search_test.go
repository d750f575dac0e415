package agent

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestOnlyAJobThatNeverHadACgroupIsReported(t *testing.T) {
	var s search
	jobs := map[string]Job{"lost": {Cgroups: Patterns{"a"}}, "late": {Cgroups: Patterns{"b"}}}
	look := func(at time.Duration, found string) []string {
		return s.overdue(time.Time{}.Add(at), jobs, func(id string) bool { return id == found })
	}
	assert.Empty(t, look(0, ""))
	assert.Empty(t, look(findWithin-1, "late"))
	assert.Equal(t, []string{"lost"}, look(findWithin, ""))
	assert.Empty(t, look(2*findWithin, ""))

	jobs["late"] = Job{Cgroups: Patterns{"c"}} // requeued, under another SLUID
	assert.Empty(t, look(3*findWithin, ""))
	assert.Equal(t, []string{"late"}, look(4*findWithin, ""))
}
