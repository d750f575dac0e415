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

// An internal type that another module can reach is a promise that api/ does not show.
func TestPublicNamesExposeNoInternalType(t *testing.T) {
	for _, exposure := range repository(t).exposures() {
		t.Error(exposure)
	}
}

func TestExposuresAreFound(t *testing.T) {
	for declaration, exposes := range map[string]bool{
		"type A = in.T":                                true,
		"type A in.T":                                  true,
		"type A struct{ F map[string][]*in.T }":        true,
		"type A struct{ *in.T }":                       true,
		"type A struct{ b }; type b struct{ F in.T }":  true,
		"type A = b; type b = in.T":                    true,
		"type A interface{ M() in.T }":                 true,
		"type A int; func (*A) M(func(in.T))":          true,
		"func F() *b; type b int; func (b) M() in.T":   true,
		"func F[E in.T]()":                             true,
		"var V in.T":                                   true,
		"var V = &in.T{}":                              true,
		"type A struct{ f in.T; Next *A }":             false,
		"type A int; func (A) m(in.T); func f() in.T":  false,
		"type b struct{ F in.T }; func (b) M() in.T":   false,
		"func F(b int) { var _ in.T }; type b = in.T":  false,
		"var ErrClosed = in.ErrClosed; const N = in.N": false,
	} {
		text := []byte(`package p; import in "` + module + `p/internal/x"; ` + declaration)
		source, err := read(fstest.MapFS{"p/p.go": {Data: text}, "p/internal/y/y.go": {Data: text}})
		require.NoError(t, err)
		found := source.exposures()
		assert.Equal(t, exposes, len(found) == 1, "%s: %v", declaration, found)
		assert.LessOrEqual(t, len(found), 1)
	}
}

func isInternal(pkg string) bool { return strings.Contains("/"+pkg+"/", "/internal/") }

// A typeUse is a type, or a signature, that whoever has some name can reach.
type typeUse struct {
	ast.Expr
	in file
}

// exposures follows each public package's exported names to the internal types that they lead to. It reads syntax
// only, so it misses the type of a variable or constant that is set from another, or by a call.
func (source tree) exposures() (found []string) {
	for pkg, files := range source {
		if isInternal(pkg) || files[0].Name.Name == "main" {
			continue
		}
		uses := typeUses(files)
		for _, name := range slices.Sorted(maps.Keys(uses)) {
			if !ast.IsExported(name) {
				continue
			}
			for _, internal := range reach(uses, name, map[string]bool{}) {
				found = append(found, fmt.Sprintf("%s.%s exposes %s: give it a public type of its own", pkg, name, internal))
			}
		}
	}
	return found
}

// typeUses lists them by the package's top-level names. A type has those of its exported methods too.
func typeUses(files []file) map[string][]typeUse {
	uses := map[string][]typeUse{}
	for _, f := range files {
		add := func(name string, e ast.Expr) {
			if e != nil {
				uses[name] = append(uses[name], typeUse{e, f})
			}
		}
		ast.Inspect(f.File, func(n ast.Node) bool {
			switch n := n.(type) {
			case *ast.File, *ast.GenDecl:
				return true
			case *ast.TypeSpec:
				add(n.Name.Name, n.Type)
				add(n.Name.Name, &ast.FuncType{Params: n.TypeParams})
			case *ast.FuncDecl:
				if n.Recv == nil {
					add(n.Name.Name, n.Type)
				} else if n.Name.IsExported() {
					add(first[*ast.Ident](n.Recv.List[0].Type).Name, n.Type)
				}
			case *ast.ValueSpec:
				for i, name := range n.Names {
					add(name.Name, n.Type)
					if n.Type == nil && i < len(n.Values) {
						add(name.Name, literalType(n.Values[i]))
					}
				}
			}
			return false
		})
	}
	return uses
}

func first[N ast.Node](root ast.Node) (none N) {
	for n := range ast.Preorder(root) {
		if wanted, ok := n.(N); ok {
			return wanted
		}
	}
	return none
}

func literalType(value ast.Expr) ast.Expr {
	switch value := value.(type) {
	case *ast.UnaryExpr:
		return literalType(value.X)
	case *ast.CompositeLit:
		return value.Type
	}
	return nil
}

// reach returns the internal types that a name leads to, itself or through unexported types of its package.
func reach(uses map[string][]typeUse, name string, seen map[string]bool) (internal []string) {
	if seen[name] {
		return nil
	}
	seen[name] = true
	for _, use := range uses[name] {
		var visit func(ast.Node) bool
		members := func(list *ast.FieldList) {
			for _, field := range list.List {
				if field.Names == nil || slices.ContainsFunc(field.Names, (*ast.Ident).IsExported) {
					ast.Inspect(field.Type, visit)
				}
			}
		}
		visit = func(n ast.Node) bool {
			switch n := n.(type) {
			case *ast.StructType:
				members(n.Fields)
			case *ast.InterfaceType:
				members(n.Methods)
			case *ast.Field:
				ast.Inspect(n.Type, visit)
			case *ast.ArrayType: // its length is only a number
				ast.Inspect(n.Elt, visit)
			case *ast.SelectorExpr:
				if pkg := use.in.importedAs(first[*ast.Ident](n).Name); isInternal(pkg) {
					internal = append(internal, strings.TrimPrefix(pkg, module)+"."+n.Sel.Name)
				}
			case *ast.Ident:
				if !n.IsExported() {
					internal = append(internal, reach(uses, n.Name, seen)...)
				}
			default:
				return true
			}
			return false
		}
		ast.Inspect(use.Expr, visit)
	}
	return internal
}

func (f file) importedAs(name string) string {
	for _, spec := range f.Imports {
		if spec.Name == nil && path.Base(imported(spec)) == name || spec.Name != nil && spec.Name.Name == name {
			return imported(spec)
		}
	}
	return ""
}
