package repotest

import (
	"flag"
	"go/ast"
	"go/types"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite the lists in api/")

// Every name that another module can import is a promise, so a change to one has to show in api/.
func TestExportedNames(t *testing.T) {
	lists := map[string]string{}
	for pkg, files := range repository(t) {
		if names := exported(files); len(names) > 0 && !strings.Contains("/"+pkg+"/", "/internal/") {
			lists[filepath.Join(top, "api", strings.ReplaceAll(pkg, "/", "-")+".txt")] = strings.Join(names, "\n") + "\n"
		}
	}
	present, err := filepath.Glob(filepath.Join(top, "api", "*.txt"))
	require.NoError(t, err)
	const advice = "%s is out of date: if the change is meant, run `make api`"
	for _, name := range present {
		if *update {
			require.NoError(t, os.Remove(name))
		} else if lists[name] == "" {
			t.Errorf(advice, name)
		}
	}
	for name, list := range lists {
		if *update {
			require.NoError(t, os.WriteFile(name, []byte(list), 0o644))
		}
		promised, _ := os.ReadFile(name) // a missing list is an empty one
		if string(promised) != list {
			t.Errorf(advice+"\n%s%s", name, absent("- ", string(promised), list), absent("+ ", list, string(promised)))
		}
	}
}

// absent returns the lines of a that b lacks, each after mark.
func absent(mark, a, b string) string {
	var lines strings.Builder
	for line := range strings.Lines(a) {
		if !strings.Contains("\n"+b, "\n"+line) {
			lines.WriteString(mark + line)
		}
	}
	return lines.String()
}

func TestEveryKindOfNameIsListed(t *testing.T) {
	source, err := read(fstest.MapFS{"p/p.go": {Data: []byte(`package p
		const (A Op = iota; B; c)
		var V, w = 1, 2
		type Op uint8
		type Alias = Op
		type S[T any] struct { X, y int; *Op; hidden }
		type I interface { ~int | ~uint; M(n int) error }
		type hidden struct{}
		func (hidden) Promoted() {}
		func (s *S[T]) M(a, b int) (n int, err error)
		func (s *S[T]) m()
		func F[E any](e ...E)`)}})
	require.NoError(t, err)
	assert.Equal(t, []string{
		"const A Op", "const B Op", "func (*S[T]) M(int, int) (int, error)", "func F[E any](...E)", "type Alias = Op",
		"type I interface{~int | ~uint; M(n int) error}", "type Op uint8", "type S[T any] struct", "type S[T any] struct, *Op",
		"type S[T any] struct, X int", "type S[T any] struct, hidden", "var V",
	}, exported(source["p"]))
}

// exported describes a package's exported names, one to a line.
func exported(files []file) []string {
	var lines []string
	for _, f := range files {
		if f.Name.Name == "main" {
			continue
		}
		for _, decl := range f.Decls {
			switch decl := decl.(type) {
			case *ast.FuncDecl:
				lines = append(lines, describeFunc(decl)...)
			case *ast.GenDecl:
				lines = append(lines, describeSpecs(decl)...)
			}
		}
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

func describeFunc(f *ast.FuncDecl) []string {
	if !f.Name.IsExported() {
		return nil
	}
	line := "func "
	if f.Recv != nil {
		receiver := types.ExprString(f.Recv.List[0].Type)
		if !ast.IsExported(strings.TrimPrefix(receiver, "*")) {
			return nil
		}
		line += "(" + receiver + ") "
	}
	signature := types.ExprString(&ast.FuncType{Params: unnamed(f.Type.Params), Results: unnamed(f.Type.Results)})
	return []string{line + f.Name.Name + typeParameters(f.Type.TypeParams) + strings.TrimPrefix(signature, "func")}
}

func describeSpecs(decl *ast.GenDecl) []string {
	var lines []string
	kind := "" // constants without a value repeat the line before
	for _, spec := range decl.Specs {
		switch spec := spec.(type) {
		case *ast.TypeSpec:
			lines = append(lines, describeType(spec)...)
		case *ast.ValueSpec:
			if spec.Type != nil {
				kind = " " + types.ExprString(spec.Type)
			} else if spec.Values != nil {
				kind = ""
			}
			for _, name := range spec.Names {
				if name.IsExported() {
					lines = append(lines, decl.Tok.String()+" "+name.Name+kind)
				}
			}
		}
	}
	return lines
}

func describeType(spec *ast.TypeSpec) []string {
	if !spec.Name.IsExported() {
		return nil
	}
	head := "type " + spec.Name.Name + typeParameters(spec.TypeParams)
	if spec.Assign.IsValid() {
		head += " ="
	}
	fields, ok := spec.Type.(*ast.StructType)
	if !ok {
		return []string{head + " " + types.ExprString(spec.Type)}
	}
	lines := []string{head + " struct"}
	for _, field := range fields.Fields.List {
		if field.Names == nil {
			lines = append(lines, head+" struct, "+types.ExprString(field.Type))
		}
		for _, name := range field.Names {
			if name.IsExported() {
				lines = append(lines, head+" struct, "+name.Name+" "+types.ExprString(field.Type))
			}
		}
	}
	return lines
}

func typeParameters(list *ast.FieldList) string {
	if list == nil {
		return ""
	}
	asParameters := types.ExprString(&ast.FuncType{Params: list})
	return "[" + asParameters[len("func("):len(asParameters)-1] + "]"
}

// unnamed drops the names of parameters, which promise nothing.
func unnamed(list *ast.FieldList) *ast.FieldList {
	if list == nil {
		return nil
	}
	bare := new(ast.FieldList)
	for _, field := range list.List {
		for range max(len(field.Names), 1) {
			bare.List = append(bare.List, &ast.Field{Type: field.Type})
		}
	}
	return bare
}
