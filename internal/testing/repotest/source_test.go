package repotest

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	module = "github.com/braid-collectives/braid/"
	top    = "../../.."
)

// A tree holds the files of each package by its directory, for every platform and tag, without the tests.
type tree map[string][]file

type file struct {
	*ast.File
	path string
}

var readRepository = sync.OnceValues(func() (tree, error) { return read(os.DirFS(top)) })

func repository(t *testing.T) tree {
	source, err := readRepository()
	require.NoError(t, err)
	require.Contains(t, source, "wire")
	return source
}

func read(root fs.FS) (tree, error) {
	source := tree{}
	return source, fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		if entry.IsDir() {
			_, notAModule := fs.Stat(root, name+"/go.mod")
			if notAModule == nil || entry.Name() == "testdata" || strings.ContainsAny(entry.Name()[:1], "._") {
				return fs.SkipDir
			}
		}
		if path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") {
			return nil
		}
		text, err := fs.ReadFile(root, name)
		if err != nil {
			return err
		}
		parsed, err := parser.ParseFile(token.NewFileSet(), name, text, parser.SkipObjectResolution)
		source[path.Dir(name)] = append(source[path.Dir(name)], file{parsed, name})
		return err
	})
}

func imported(spec *ast.ImportSpec) string {
	name, _ := strconv.Unquote(spec.Path.Value) // it has been parsed
	return name
}

// within reports whether pkg is dir or lies below it.
func within(pkg, dir string) bool { return strings.HasPrefix(pkg+"/", dir+"/") }
