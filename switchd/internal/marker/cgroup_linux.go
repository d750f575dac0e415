package marker

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// CgroupRoot returns where cgroup v2 is mounted, which beside v1 is not /sys/fs/cgroup.
func CgroupRoot() (string, error) {
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(mounts)) {
		if mount, kind, _ := strings.Cut(line, " - "); strings.HasPrefix(kind, "cgroup2 ") && len(strings.Fields(mount)) > 4 {
			return strings.Fields(mount)[4], nil
		}
	}
	return "", errors.New("marking packets needs cgroup v2, which is not mounted")
}

// A Cgroup is one that can be marked.
type Cgroup struct {
	ID   uint64
	Path string // below the root
}

// Cgroups returns the cgroups that the patterns match now, and why any cannot be marked. A pattern is a path
// below root, or one that starts with root.
func Cgroups(root string, patterns []string) (found []Cgroup, err error) {
	for _, pattern := range patterns {
		paths, bad := filepath.Glob(filepath.Join(root, filepath.Clean("/"+strings.TrimPrefix(pattern, root+"/"))))
		if bad != nil {
			err = errors.Join(err, fmt.Errorf("cgroup %q: %w", pattern, bad))
		}
		for _, path := range paths {
			var stat unix.Stat_t
			if unix.Stat(path, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFDIR {
				continue
			}
			below := strings.TrimPrefix(path, root+"/")
			if strings.Count(below, "/") >= maxDepth {
				err = errors.Join(err, fmt.Errorf("cgroup %q lies more than %d levels down, and cannot be marked", below, maxDepth))
				continue
			}
			found = append(found, Cgroup{ID: stat.Ino, Path: below})
		}
	}
	return found, err
}
