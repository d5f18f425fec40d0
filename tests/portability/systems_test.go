package portability

import (
	"cmp"
	"encoding/json"
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt/internal/testing/mpitest"
)

var crossBuild = flag.Bool("crossbuild", false, "compile and link the readers for other systems, instead of only type-checking them")

// Compiling for another system takes a minute, because every dependency has to be
// compiled again. So by default the test only type-checks. make test-cross compiles.
func TestReadersBuildForOtherSystems(t *testing.T) {
	mpitest.Large(t)
	defer debug.SetGCPercent(debug.SetGCPercent(800)) // Nearly all that the type checker allocates stays in use.
	for system, arch := range map[string]string{"windows": "amd64", "darwin": "arm64"} {
		t.Run(system, func(t *testing.T) {
			s, readers := checkout(t).with("GOOS="+system, "GOARCH="+arch, "CGO_ENABLED=0"), []string{"./restart", "./cmd/ckpt"}
			typeCheck(s, arch, readers)
			if *crossBuild {
				s.run(append([]string{"go", "build"}, readers...)...)
			}
		})
	}
}

// A listedPackage is an entry of the output of go list.
type listedPackage struct {
	ImportPath, Dir string
	GoFiles, SFiles []string
	ImportMap       map[string]string
}

type importerFunc func(path string) (*types.Package, error)

func (f importerFunc) Import(path string) (*types.Package, error) { return f(path) }

// typeCheck type-checks the packages and their dependencies, with the files that the
// shell's environment selects. It checks the bodies of functions only in this module.
func typeCheck(s shell, arch string, packages []string) {
	listing := s.run(append([]string{"go", "list", "-deps", "-json=ImportPath,Dir,GoFiles,SFiles,ImportMap"}, packages...)...)
	positions, checked := token.NewFileSet(), map[string]*types.Package{"unsafe": types.Unsafe}
	// The list has each package after those that it imports.
	for list := json.NewDecoder(strings.NewReader(listing)); list.More(); {
		var p listedPackage
		check(s.t, list.Decode(&p))
		if checked[p.ImportPath] != nil {
			continue
		}
		var files []*ast.File
		for _, name := range p.GoFiles {
			file, err := parser.ParseFile(positions, filepath.Join(p.Dir, name), nil, parser.SkipObjectResolution)
			check(s.t, err)
			files = append(files, file)
		}
		ours := strings.HasPrefix(p.ImportPath, module)
		if ours && len(p.SFiles) == 0 {
			needBodies(s.t, positions, files)
		}
		config := types.Config{
			IgnoreFuncBodies: !ours,
			Sizes:            types.SizesFor("gc", arch),
			Importer:         importerFunc(func(path string) (*types.Package, error) { return checked[cmp.Or(p.ImportMap[path], path)], nil }),
		}
		result, err := config.Check(p.ImportPath, positions, files, nil)
		check(s.t, err)
		checked[p.ImportPath] = result
	}
}

// needBodies fails the test for each function that relies on assembly, which go/types accepts.
func needBodies(t *testing.T, positions *token.FileSet, files []*ast.File) {
	for _, file := range files {
		for _, declaration := range file.Decls {
			if f, ok := declaration.(*ast.FuncDecl); ok && f.Body == nil {
				t.Errorf("%v: %s has no body on this system", positions.Position(f.Pos()), f.Name)
			}
		}
	}
}
