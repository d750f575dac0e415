package repotest

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNoHeaderHidesAStep(t *testing.T) {
	for _, place := range steps(t, os.DirFS(top)) {
		t.Errorf("%s: this header does something that its condition does not test: move that to a line of its own", place)
	}
}

func TestStepsAreFound(t *testing.T) {
	for statement, want := range map[string]bool{
		"if x > 0 {}":                           false,
		"if x = f(); x > 0 {}":                  false,
		"if s.a[i] = f(); len(s.a[i]) > 0 {}":   false,
		"if v, ok := m[k]; ok {}":               false,
		"if x := f(); y {} else if x {}":        false,
		"switch x := f(); { case y, x > 0: }":   false,
		"switch x := f(); y := x.(type) {}":     false,
		"if g.note(now); g.n == 0 {}":           true,
		"if a++; a > b {}":                      true,
		"if a += 2; a > b {}":                   true,
		"if <-done; ok {}":                      true,
		"if s.a = f(); s.b {}":                  true,
		"if a, b = f(), g(); a {}":              true,
		"if x := f(); y { use(x) }":             true,
		"if a {} else if f(); b {}":             true,
		"switch x := f(); y { case 1: use(x) }": true,
		"switch f(); x.(type) {}":               true,
		"go func() { if close(done); ok {} }()": true,
	} {
		source := fstest.MapFS{"a/a_test.go": {Data: []byte("package a\nfunc _() {\n" + statement + "\n}")}}
		assert.Equal(t, want, len(steps(t, source)) > 0, statement)
	}
}

// steps returns the place of each in all Go files, those of tests and of nested modules too.
func steps(t *testing.T, root fs.FS) (places []string) {
	files := token.NewFileSet()
	require.NoError(t, fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
			return err
		case entry.IsDir() && (entry.Name() == "testdata" || strings.ContainsAny(entry.Name()[:1], "._")):
			return fs.SkipDir
		case path.Ext(name) != ".go":
			return nil
		}
		text, err := fs.ReadFile(root, name)
		require.NoError(t, err)
		parsed, err := parser.ParseFile(files, name, text, parser.SkipObjectResolution)
		require.NoError(t, err)
		for n := range ast.Preorder(parsed) {
			if hasStep(n) {
				places = append(places, files.Position(n.Pos()).String())
			}
		}
		return nil
	}))
	return places
}

// hasStep reports whether n is an if or a switch whose header does more than declare or assign what it then tests.
// Of the results of one call, such as a value and its error, it need test only one.
func hasStep(n ast.Node) bool {
	init, conditions := header(n)
	assignment, ok := init.(*ast.AssignStmt)
	if !ok || assignment.Tok != token.DEFINE && assignment.Tok != token.ASSIGN {
		return init != nil
	}
	tested := 0
	for _, target := range assignment.Lhs {
		if mentions(conditions, target) {
			tested++
		}
	}
	return tested < len(assignment.Rhs)
}

// header returns the statement that opens an if or a switch, and all that chooses among its branches.
func header(n ast.Node) (init ast.Stmt, conditions []ast.Node) {
	switch n := n.(type) {
	case *ast.IfStmt:
		_, later := header(n.Else)
		return n.Init, append(later, n.Cond)
	case *ast.TypeSwitchStmt:
		return n.Init, []ast.Node{n.Assign}
	case *ast.SwitchStmt:
		if n.Tag != nil {
			conditions = append(conditions, n.Tag)
		}
		for _, clause := range n.Body.List {
			for _, value := range clause.(*ast.CaseClause).List {
				conditions = append(conditions, value)
			}
		}
		return n.Init, conditions
	}
	return nil, nil
}

func mentions(conditions []ast.Node, target ast.Expr) bool {
	for _, condition := range conditions {
		for n := range ast.Preorder(condition) {
			if e, ok := n.(ast.Expr); ok && types.ExprString(e) == types.ExprString(target) {
				return true
			}
		}
	}
	return false
}
