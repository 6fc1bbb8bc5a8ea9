package project_test

import (
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
)

var record = flag.Bool("record", false, "add new exported names to api.txt")

const apiFile = root + "/api.txt"

// Each line of api.txt is a fact that a program may rely on. A fact that no
// longer holds is a break, and -record never removes one.
func TestExportedAPIKeepsItsRecord(t *testing.T) {
	have, want := exportedAPI(t), strings.FieldsFunc(read(t, apiFile), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range want {
		if !slices.Contains(have, line) {
			t.Errorf("a released name has changed or gone: %s", line)
		}
	}
	for _, line := range have {
		for _, private := range []string{module + "/internal/", "confluentinc", "twmb"} {
			if strings.Contains(line, private) {
				t.Errorf("the API names a type that must stay replaceable: %s", line)
			}
		}
		if !slices.Contains(want, line) && !*record {
			t.Errorf("not recorded (if it is to stay for good: go test ./internal/testing/project -record): %s", line)
		}
	}
	if *record && !t.Failed() {
		if err := os.WriteFile(apiFile, []byte(strings.Join(have, "\n")+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func exportedAPI(t *testing.T) []string {
	var public []string
	for _, path := range goCommand(t, nil, "list", "-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`, "./...") {
		if path != "" && !strings.Contains(path, "/internal/") && !strings.Contains(path, "/integration") {
			public = append(public, path)
		}
	}
	compiled := map[string]string{}
	for _, line := range goCommand(t, nil, append([]string{"list", "-deps", "-export", "-f", "{{.ImportPath}} {{.Export}}"}, public...)...) {
		path, file, _ := strings.Cut(line, " ")
		compiled[path] = file
	}
	loader := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(compiled[path]) })
	var lines []string
	for _, path := range public {
		pkg, err := loader.Import(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range pkg.Scope().Names() {
			for _, fact := range facts(pkg.Scope().Lookup(name)) {
				lines = append(lines, strings.TrimPrefix(path, module+"/")+": "+fact)
			}
		}
	}
	slices.Sort(lines)
	return lines
}

func facts(obj types.Object) []string {
	if !obj.Exported() {
		return nil
	}
	switch obj := obj.(type) {
	case *types.Const:
		return []string{fmt.Sprintf("const %s %s = %s", obj.Name(), spell(obj.Type()), obj.Val().ExactString())}
	case *types.TypeName:
		return typeFacts(obj)
	case *types.Func:
		return []string{"func " + obj.Name() + strings.TrimPrefix(spell(obj.Type()), "func")}
	default:
		return []string{"var " + obj.Name() + " " + spell(obj.Type())}
	}
}

func typeFacts(obj *types.TypeName) (out []string) {
	head, typ := "type "+obj.Name(), obj.Type()
	if obj.IsAlias() {
		return []string{head + " = " + spell(types.Unalias(typ))}
	}
	switch under := typ.Underlying().(type) {
	case *types.Struct:
		if out = append(out, head+" struct"); types.Comparable(typ) {
			out = append(out, head+" is comparable")
		}
		for f := range under.Fields() {
			if f.Exported() {
				out = append(out, head+" field "+f.Name()+" "+spell(f.Type()))
			}
		}
	case *types.Interface: // one line, since a new method breaks those who implement it
		var methods []string
		for m := range under.Methods() {
			methods = append(methods, m.Name()+strings.TrimPrefix(spell(m.Type()), "func"))
		}
		return []string{head + " interface{" + strings.Join(methods, "; ") + "}"}
	default:
		out = append(out, head+" "+spell(under))
	}
	byValue := types.NewMethodSet(typ)
	for m := range types.NewMethodSet(types.NewPointer(typ)).Methods() {
		if name, receiver := m.Obj().Name(), "*"+obj.Name(); m.Obj().Exported() {
			if byValue.Lookup(nil, name) != nil {
				receiver = obj.Name()
			}
			out = append(out, "method ("+receiver+") "+name+strings.TrimPrefix(spell(m.Type()), "func"))
		}
	}
	return out
}

// spell writes a type without the names of its own parameters, which may change.
func spell(typ types.Type) string {
	sig, ok := typ.(*types.Signature)
	if !ok {
		return types.TypeString(typ, func(p *types.Package) string {
			if strings.Contains(p.Path(), "/internal/") {
				return p.Path()
			}
			return strings.TrimPrefix(p.Path(), module+"/")
		})
	}
	list := func(vars *types.Tuple) (spelt []string) {
		for v := range vars.Variables() {
			spelt = append(spelt, spell(v.Type()))
		}
		return spelt
	}
	params := list(sig.Params())
	if last := len(params) - 1; sig.Variadic() {
		params[last] = "..." + strings.TrimPrefix(params[last], "[]")
	}
	s := "func"
	for tp := range sig.TypeParams().TypeParams() {
		s += "[" + tp.Obj().Name() + " " + spell(tp.Constraint()) + "]"
	}
	s += "(" + strings.Join(params, ", ") + ")"
	if results := list(sig.Results()); results != nil {
		s += " (" + strings.Join(results, ", ") + ")"
	}
	return s
}
