//go:build system && linux

package packaging

import (
	"debug/elf"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/testing/need"
)

const (
	module  = "github.com/braid-collectives/braid"
	version = "v0.9.0-rc.1"
	unit    = "lib/systemd/system/braid-switchd.service"
	checked = "Out of bounds values : 0 OK"
)

var (
	serve = []string{"--listen", "127.0.0.1:0", "--key-file", "key"}
	sweep = []string{"-b", "256K", "-e", "256K", "-n", "2", "-w", "0"}
)

// release commits the working tree to a repository of its own, with a tag. It returns the repository's URL and
// a clone of it. From there git reaches only files, and every build shares its compiled packages with `make dist`.
func release(t *testing.T) (url string, clone site) {
	need.Program(t, "git")
	need.Program(t, "make")
	top, err := filepath.Abs("..")
	require.NoError(t, err)
	s := newSite(t, "GIT_CONFIG_GLOBAL=/dev/null", "GIT_ALLOW_PROTOCOL=file", "CGO_ENABLED=0", "GOFLAGS=-trimpath -modcacherw")
	s.run("git", "init", "--bare", "braid.git")
	git := s.with("GIT_DIR="+s.path("braid.git"), "GIT_WORK_TREE="+top)
	git.run("git", "add", "--all")
	git.run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--message", "Release")
	git.run("git", "tag", version)
	url = "file://" + s.path("braid.git")
	s.run("git", "clone", url, "a clone")
	return url, s.in("a clone")
}

func TestInstallFromGit(t *testing.T) {
	url, clone := release(t)

	t.Run("make", func(t *testing.T) {
		clone, home := site{t, clone.dir, clone.env}, newSite(t)
		require.NotEqual(t, "0", clone.run("id", "-u"))
		assert.Regexp(t, `switches +merged [1-9]`, clone.run("make", "demo", "ARGS=-steps 5"))
		clone.run("make", "build", "install", "PREFIX="+home.dir)
		assert.Empty(t, clone.run("git", "status", "--porcelain"))
		assert.Equal(t, "switchd "+version, home.run("bin/switchd", "--version"))
		assert.Contains(t, home.run(append([]string{"bin/braid-bench", "--ranks", "2"}, sweep...)...), checked)
	})

	t.Run("go get", func(t *testing.T) {
		home := newSite(t, clone.env...)
		home = home.with("GOBIN="+home.path("bin"), "GOPRIVATE="+module, "GOSUMDB=off",
			"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url."+url+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module,
			// A cache of its own, filled from the real one, keeps the made-up version out of that.
			"GOMODCACHE="+home.path("_modules"), "GOPROXY=file://"+home.run("go", "env", "GOMODCACHE")+"/cache/download")
		home.run("go", "install", module+"/switchd@"+version)
		assert.Equal(t, "switchd "+version, home.run("bin/switchd", "--version"))

		require.NoError(t, os.WriteFile(home.path("main.go"), []byte(clone.read("examples/hello/main.go")), 0o600))
		home.run("go", "mod", "init", "example.com/trainer")
		home.run("go", "get", module+"/client/allreduce@"+version)
		home.run("go", "build", "-o", "trainer")
		home.run("bin/switchd", "keygen", "key")
		assert.Contains(t, home.job(append([]string{"bin/switchd"}, serve...), "./trainer"), "the sum is [3 3]")
	})
}

func TestInstallFromDist(t *testing.T) {
	need.Program(t, "dpkg-deb")
	_, clone := release(t)
	clone.run("make", "dist")
	dist := clone.in("dist")
	assert.Equal(t, 4, strings.Count(dist.run("sha256sum", "--check", "SHA256SUMS"), ": OK"))

	for arch, emulator := range map[string]string{"amd64": "qemu-x86_64", "arm64": "qemu-aarch64"} {
		t.Run("archive for "+arch, func(t *testing.T) {
			var runner []string
			if arch != runtime.GOARCH {
				runner = []string{need.Program(t, emulator)}
			}
			program := func(name string, args ...string) []string {
				return slices.Concat(runner, []string{"bin/" + name}, args)
			}
			home := newSite(t)
			home.run("tar", "--strip-components=1", "-xf", dist.path("braid-"+version+"-linux-"+arch+".tar.gz"))
			for _, name := range []string{"switchd", "braid-bench"} {
				requireStatic(t, home.path("bin/"+name))
				assert.Equal(t, name+" "+version, home.run(program(name, "--version")...))
			}
			if arch == runtime.GOARCH {
				testLibraries(t, home, ".")
			}
			assert.Regexp(t, `(?s)==== golang.org/x/sys@\S+\s+Copyright`, home.read("NOTICES"))
			home.run(program("switchd", "keygen", "key")...)
			assert.Contains(t, home.job(program("switchd", serve...), program("braid-bench", sweep...)...), checked)
		})
	}

	t.Run("Debian package", func(t *testing.T) { testPackage(t, dist.path("braid_0.9.0~rc.1_"+runtime.GOARCH+".deb")) })

	t.Run("same bytes elsewhere", func(t *testing.T) {
		other := newSite(t, clone.env...)
		other.run("git", "clone", clone.dir, ".")
		other.run("sh", "-c", "umask 077 && make dist ARCH="+runtime.GOARCH)
		for line := range strings.Lines(other.read("dist/SHA256SUMS")) {
			assert.Contains(t, dist.read("SHA256SUMS"), line)
		}
	})
}

func requireStatic(t *testing.T, path string) {
	f, err := elf.Open(path)
	require.NoError(t, err)
	defer f.Close()
	for _, segment := range f.Progs {
		require.NotEqual(t, elf.PT_INTERP, segment.Type, "%s needs a dynamic loader", path)
	}
}

// testLibraries builds a program with the header and the library, and has it load the plugin as NCCL would.
func testLibraries(t *testing.T, s site, prefix string) {
	const source = `#include <braid.h>
#include <dlfcn.h>
#include <stdio.h>
int main(void) {
	void *plugin = dlopen("libnccl-net-braid.so", RTLD_NOW);
	puts(plugin && dlsym(plugin, "ncclCollNetPlugin_v11") ? braid_version() : dlerror());
}`
	need.Program(t, "cc")
	need.Program(t, "pkg-config")
	require.NoError(t, os.WriteFile(s.path("user.c"), []byte(source), 0o644))
	lib := s.path(prefix + "/lib")
	s = s.with("PKG_CONFIG_PATH="+lib+"/pkgconfig", "LD_LIBRARY_PATH="+lib)
	assert.Equal(t, version, s.run("sh", "-c", "cc -o user user.c $(pkg-config --cflags --libs braid) -ldl && ./user"))
}

// testPackage installs into an empty root, and runs the unit's command line itself, since no systemd runs there.
func testPackage(t *testing.T, deb string) {
	need.Root(t)
	need.Program(t, "systemd-analyze")
	root := newSite(t, "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin")
	require.NoError(t, os.MkdirAll(root.path("var/lib/dpkg"), 0o755))
	dpkg := func(args ...string) {
		cmd := root.command(append([]string{"dpkg", "--root", root.dir, "--log", "/dev/null", "--force-script-chrootless"}, args...)...)
		cmd.SysProcAttr = nil // it alone is root
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", out)
	}
	dpkg("--install", deb)
	testLibraries(t, root, "usr")
	root.run("usr/bin/switchd", "keygen", "etc/braid/key")

	moved := strings.ReplaceAll(root.read(unit), "=/usr/bin/", "="+root.path("usr/bin")+"/")
	require.NoError(t, os.WriteFile(root.path("moved.service"), []byte(moved), 0o644))
	assert.Empty(t, root.run("systemd-analyze", "verify", "./moved.service"))
	root.run("systemd-analyze", "security", "--offline=true", "--threshold=20", "./moved.service")

	const defaults = "etc/default/braid-switchd"
	edited := strings.Replace(root.read(defaults), `"--listen :7400"`, `"--listen 127.0.0.1:0"`, 1)
	require.Contains(t, edited, "127.0.0.1")
	require.NoError(t, os.WriteFile(root.path(defaults), []byte(edited), 0o644))
	dpkg("--install", deb)
	require.Equal(t, edited, root.read(defaults), "an upgrade keeps the settings")

	start := regexp.MustCompile(`(?m)^ExecStart=(.*)`).FindStringSubmatch(moved)[1]
	service := root.in("etc/braid").with("CREDENTIALS_DIRECTORY=.")
	assert.Contains(t, service.job([]string{"sh", "-c", edited + "exec " + start},
		append([]string{root.path("usr/bin/braid-bench")}, sweep...)...), checked)

	dpkg("--purge", "braid")
	assert.NoFileExists(t, root.path(unit))
	assert.NoFileExists(t, root.path(defaults))
	assert.NoFileExists(t, root.path("usr/lib/libbraid.so.1"))
	assert.FileExists(t, root.path("etc/braid/key"))
}

func TestDistRefusesWhatItCannotName(t *testing.T) {
	script, err := filepath.Abs("dist.sh")
	require.NoError(t, err)
	s := newSite(t)
	for _, test := range [][3]string{{"1.2.0", "amd64", "is not like"}, {"v1/2", "amd64", "is not like"}, {"v1.2.0", "mips", "is neither"}} {
		out, err := s.command(script, test[0], "out", test[1]).CombinedOutput()
		assert.Error(t, err)
		assert.Contains(t, string(out), test[2])
		assert.NoDirExists(t, s.path("out"))
	}
}
