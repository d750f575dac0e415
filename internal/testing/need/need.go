// Package need lets a test ask for a privilege or an outside program. Where that is lacking the test is
// skipped with the reason; under TEST_NO_SKIP=1, which .ci/run sets, it fails instead.
package need

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// T is the part of testing.TB that is used here, so that programs do not link package testing.
type T interface {
	Helper()
	Skip(args ...any)
	Fatal(args ...any)
}

// Lacking ends a test that cannot run here, for a reason that installing or being root would cure.
func Lacking(t T, reason ...any) {
	t.Helper()
	if os.Getenv("TEST_NO_SKIP") == "1" {
		t.Fatal("TEST_NO_SKIP=1 forbids skipping:", fmt.Sprint(reason...))
	} else {
		t.Skip(fmt.Sprint(reason...))
	}
}

// Root ends the test unless it runs as root.
func Root(t T) {
	t.Helper()
	if os.Geteuid() != 0 {
		Lacking(t, "this needs root")
	}
}

// Program returns the path of a program on PATH, or ends the test.
func Program(t T, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Lacking(t, "this needs ", name, " on PATH")
	}
	return path
}

// Peer returns the path of a program that `make peers` installs, such as python or mpirun, or ends the test.
func Peer(t T, name string) string {
	t.Helper()
	dir := os.Getenv("BRAID_PEERS")
	path, err := exec.LookPath(filepath.Join(dir, "bin", name))
	if dir == "" || err != nil {
		Lacking(t, "this needs ", name, " in $BRAID_PEERS/bin: see `make peers`")
	}
	return path
}
