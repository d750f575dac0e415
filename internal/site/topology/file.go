package topology

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/braid-collectives/braid/internal/site/textfile"
	"github.com/braid-collectives/braid/internal/text/filekind"
	"github.com/braid-collectives/braid/internal/text/hostlist"
)

const (
	maxBytes     = 16 << 20  // of a file with all that it includes, or with its aliases written out
	maxJSONBytes = 256 << 20 // kubectl says some 15 kB of each node
	maxWarnings  = 20
)

// A File is the topologies of one source.
type File struct {
	Path       string
	Topologies []*Topology // at least one
	Warnings   []string
	Sources    []string // the files that were read

	names int // that hostlists have come to
}

// Load reads a topology file in any format. A directory stands for the topology.yaml in it or, failing that,
// the topology.conf.
func Load(path string) (*File, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		if path = filepath.Join(path, "topology.yaml"); !exists(path) {
			path = filepath.Join(filepath.Dir(path), "topology.conf")
		}
	}
	r, err := textfile.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = r.Close() }()
	f, err := Read(path, r, nil)
	if err == nil && filepath.Base(path) == "topology.conf" && exists(filepath.Join(filepath.Dir(path), "topology.yaml")) {
		f.warnf(position{file: path}, "Slurm reads the topology.yaml beside this file instead")
	}
	return f, err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

var yamlStart = regexp.MustCompile(`^(---|%YAML|-(\s|$)|\[|[\w"']+\s*:)`)

// Read is Load for a stream. What it holds decides the format, whatever its name. Labels, the top level's
// first, say which labels of Kubernetes nodes make the tree; nil stands for the well-known ones.
func Read(path string, r io.Reader, labels []string) (*File, error) {
	f := &File{Path: path, Sources: []string{path}}
	buffered := bufio.NewReader(r)
	limit := maxBytes
	if head, _ := buffered.Peek(512); bytes.HasPrefix(bytes.TrimLeft(head, " \t\r\n\x00\xef\xbb\xbf\xfe\xff"), []byte("{")) {
		limit = maxJSONBytes
	}
	text, err := textfile.Read(path, buffered, limit)
	if err != nil {
		return nil, err
	}
	switch first := firstLine(text); {
	case strings.HasPrefix(first, "{"):
		err = f.readLabels(text, labels)
	case labels != nil:
		err = fmt.Errorf("%s has no labels: it is not the output of `kubectl get nodes -o json`", path)
	case yamlStart.MatchString(first):
		err = f.readYAML(text)
	default:
		err = f.readConf(text)
	}
	if err != nil {
		return nil, filekind.Explain(err, path, text, filekind.Topology)
	}
	return f, nil
}

// firstLine returns the first that is more than a comment.
func firstLine(text string) string {
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			return line
		}
	}
	return ""
}

func (f *File) warnf(at position, format string, args ...any) {
	if len(f.Warnings) < maxWarnings {
		f.Warnings = append(f.Warnings, at.errorf(format, args...).Error())
	} else if len(f.Warnings) == maxWarnings {
		f.Warnings = append(f.Warnings, f.Path+": there are more warnings")
	}
}

// expand holds all the lists of a file together to the limit of one.
func (f *File) expand(at position, list string) ([]string, error) {
	names, err := hostlist.Expand(list)
	f.names += len(names)
	if err == nil && f.names > hostlist.MaxNames {
		err = fmt.Errorf("the file lists %w", hostlist.ErrTooMany)
	}
	if err != nil {
		return nil, at.errorf("%w", err)
	}
	return names, nil
}

func parseBlockSizes(at position, list string) (sizes []int, err error) {
	for field := range strings.FieldsSeq(strings.ReplaceAll(list, ",", " ")) {
		size, err := strconv.Atoi(field)
		if err != nil || size < 1 || size > hostlist.MaxNames {
			return nil, at.errorf("block size %.40q is not a number from 1 to %d", field, hostlist.MaxNames)
		}
		sizes = append(sizes, size)
		if size%sizes[0] != 0 || size/sizes[0]&(size/sizes[0]-1) != 0 {
			return nil, at.errorf("block size %d is not the first, %d, times a power of two", size, sizes[0])
		}
	}
	slices.Sort(sizes)
	return slices.Compact(sizes), nil
}
