package repotest

import (
	"fmt"
	"go/ast"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A package imports from its own layer and from those above it. It belongs to the longest entry that it is
// in or below, so most new packages need none.
var layers = [][]string{
	{"internal/cpu/crc", "internal/proto/maxlen", "internal/cpu/prefetch", "internal/median", "internal/text"},
	{"wire"},
	{"internal/cpu", "internal/proto/seal"},
	{"aggregator", "lb", "faulttol"},
	{"internal/proto/packet", "internal/proto/congestion", "internal/proto/pmtu", "internal/proto/qos"},
	{"internal/proto/hop"},
	{"internal/proto/join", "internal/proto/route", "internal/proto/session", "internal/proto/diagnosis", "internal/proto/member"},
	{"internal/proto/peer"},
	{"internal/proto/steer"},
	{"internal/proto/collective"},
	{"internal/proto"},
	{theLine, "wire/layer"},
	{"internal/transport/loop"},
	{"client/allreduce"},
	{"client"},
	{"switchd/server", "switchd/internal"},
	{"switchd"},
	{"bench"},
	{"examples", "packaging"},
}

// Above theLine, programs apart, there are no sockets, clocks or goroutines: the simulator runs that code.
const theLine = "internal"

// impure has the packages that may not be used above the line, but for the names listed with them.
var impure = map[string][]string{
	"context":               nil,
	"crypto/rand":           nil,
	"golang.org/x/sys/unix": {"Mmap", "Munmap", "Madvise", "Getpagesize", "PROT_*", "MAP_*", "MADV_*"},
	"math/rand":             nil,
	"math/rand/v2":          {"New*", "Rand", "Source", "PCG", "ChaCha8"},
	"net":                   nil,
	"net/http":              nil,
	"os":                    nil,
	"os/*":                  nil,
	"syscall":               nil,
	"time":                  {"Duration", "ParseDuration", "*second", "Second", "Minute", "Hour"},
}

// What a trainer links through client/allreduce: the standard library less heavy, and these.
var (
	light = []string{"github.com/klauspost/cpuid", "go.yaml.in/yaml", "golang.org/x/sys", "golang.org/x/text/encoding/unicode", "golang.org/x/text/transform"}
	heavy = []string{"C", "flag", "html/template", "net/http", "plugin", "testing", "text/template"}
)

func TestTheRepositoryKeepsItsLayers(t *testing.T) {
	for _, breach := range repository(t).breaches() {
		t.Error(breach)
	}
}

func TestBreachesAreFound(t *testing.T) {
	for _, test := range []struct{ file, text, want string }{
		{"lb/x.go", `import "@internal/proto/hop"`, "lb/x.go imports internal/proto/hop, which is in a later layer"},
		{"internal/proto/rank/x_plan9.go", `import "@internal/new"`, "imports internal/new"},
		{"internal/new/x.go", `import "@client/allreduce"`, "imports client/allreduce"},
		{"new/x.go", ``, "new is in no layer"},
		{"wire/x.go", `func f() { go f() }`, "starts a goroutine"},
		{"lb/x.go", `import clock "time"; var f = clock.Now`, "uses time.Now"},
		{"lb/x.go", `import . "time"`, `uses all of time`},
		{"lb/x.go", `import "math/rand/v2"; var n = rand.N(3)`, "uses math/rand/v2.N"},
		{"lb/x.go", `import "golang.org/x/sys/unix"; var f = unix.Socket`, "unix.Socket"},
		{"internal/linked/x.go", `import "C"`, "brings C into"},
		{"internal/linked/x.go", `import "github.com/cilium/ebpf"`, "brings github.com/cilium/ebpf into"},
	} {
		source, err := read(fstest.MapFS{
			"client/allreduce/x.go": {Data: []byte(`package p; import "` + module + `internal/linked"`)},
			test.file:               {Data: []byte("package p; " + strings.ReplaceAll(test.text, "@", module))},
		})
		require.NoError(t, err)
		found := source.breaches()
		require.Len(t, found, 1, test.text)
		assert.Contains(t, found[0], test.want)
	}
}

func (source tree) breaches() []string {
	var found []string
	for _, pkg := range slices.Sorted(maps.Keys(source)) {
		if layer(pkg) < 0 {
			found = append(found, pkg+" is in no layer: add it to the table in layers_test.go")
			continue
		}
		for _, f := range source[pkg] {
			for _, spec := range f.Imports {
				if other, ours := strings.CutPrefix(imported(spec), module); ours && layer(other) > layer(pkg) {
					found = append(found, fmt.Sprintf("%s imports %s, which is in a later layer: see layers_test.go", f.path, other))
				}
			}
			if layer(pkg) < layer(theLine) && f.Name.Name != "main" {
				found = append(found, f.impurities()...)
			}
		}
	}
	return append(found, source.weights("client/allreduce", map[string]bool{})...)
}

func layer(pkg string) int {
	for ; pkg != "."; pkg = path.Dir(pkg) {
		if i := slices.IndexFunc(layers, func(entries []string) bool { return slices.Contains(entries, pkg) }); i >= 0 {
			return i
		}
	}
	return -1
}

func (f file) impurities() []string {
	var found []string
	report := func(what string) { found = append(found, f.path+" is protocol logic, but "+what) }
	packages := map[string]string{} // by the name they have in f
	for _, spec := range f.Imports {
		name := path.Base(strings.TrimSuffix(imported(spec), "/v2"))
		if spec.Name != nil {
			name = spec.Name.Name
		}
		packages[name] = imported(spec)
	}
	if pkg, ok := packages["."]; ok {
		report("uses all of " + pkg)
	}
	ast.Inspect(f.File, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.GoStmt:
			report("starts a goroutine")
		case *ast.SelectorExpr:
			if name, ok := node.X.(*ast.Ident); ok && !pure(packages[name.Name], node.Sel.Name) {
				report("uses " + packages[name.Name] + "." + node.Sel.Name)
			}
		}
		return true
	})
	return found
}

func pure(pkg, name string) bool {
	for pattern, allowed := range impure {
		if matches(pattern, pkg) {
			return slices.ContainsFunc(allowed, func(pattern string) bool { return matches(pattern, name) })
		}
	}
	return true
}

func matches(pattern, name string) bool {
	ok, _ := path.Match(pattern, name)
	return ok
}

// weights reports what pkg, or a package of ours under it, imports that a trainer should not have to link.
func (source tree) weights(pkg string, seen map[string]bool) []string {
	if seen[pkg] {
		return nil
	}
	seen[pkg] = true
	var found []string
	for _, f := range source[pkg] {
		for _, spec := range f.Imports {
			name := imported(spec)
			under := func(dir string) bool { return within(name, dir) }
			host, _, _ := strings.Cut(name, "/")
			if other, ours := strings.CutPrefix(name, module); ours {
				found = append(found, source.weights(other, seen)...)
			} else if slices.ContainsFunc(heavy, under) || strings.Contains(host, ".") && !slices.ContainsFunc(light, under) {
				found = append(found, fmt.Sprintf("%s brings %s into every trainer", f.path, name))
			}
		}
	}
	return found
}
