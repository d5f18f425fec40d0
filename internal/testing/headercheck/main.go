// Command headercheck reports side effects in the headers of if and switch
// statements, where a reader who expects only a test overlooks them.
//
// A header may declare variables with :=. It may also assign the results of
// one call, if it then tests the call's error or ok:
//
//	if x, err = f(); err != nil {
//
// Any other assignment, and any increment, send or call, needs its own line.
//
// Usage:
//
//	go run ./internal/testing/headercheck [PATH]...
//
// A path is a Go file, a directory, or a directory followed by /... to include
// those below it. The default is ./... . Build constraints are ignored.
package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

func main() {
	patterns := os.Args[1:]
	if len(patterns) == 0 {
		patterns = []string{"./..."}
	}
	status := 0
	for _, pattern := range patterns {
		findings, err := check(pattern)
		if err != nil {
			fmt.Fprintln(os.Stderr, "headercheck:", err)
			os.Exit(2)
		}
		for _, position := range findings {
			fmt.Printf("%s: give this side effect its own line\n", position)
			status = 1
		}
	}
	os.Exit(status)
}

// check returns the position of every hidden side effect in the files that
// pattern names.
func check(pattern string) ([]token.Position, error) {
	root, recursive := strings.CutSuffix(pattern, "/...")
	var findings []token.Position
	fset := token.NewFileSet()
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != root && (!recursive || strings.HasPrefix(entry.Name(), ".")):
			return filepath.SkipDir
		case entry.IsDir() || filepath.Ext(path) != ".go":
			return nil
		}
		file, err := parser.ParseFile(fset, path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for node := range ast.Preorder(file) {
			if hidesSideEffect(node) {
				findings = append(findings, fset.Position(node.Pos()))
			}
		}
		return nil
	})
	return findings, err
}

// hidesSideEffect reports whether node is a statement whose header breaks the rule.
func hidesSideEffect(node ast.Node) bool {
	switch s := node.(type) {
	case *ast.IfStmt:
		return !allowed(s.Init, s.Cond)
	case *ast.TypeSwitchStmt:
		return !allowed(s.Init, s.Assign)
	case *ast.SwitchStmt:
		var tests []ast.Node
		if s.Tag != nil {
			tests = append(tests, s.Tag)
		}
		for _, clause := range s.Body.List {
			for _, expr := range clause.(*ast.CaseClause).List {
				tests = append(tests, expr)
			}
		}
		return !allowed(s.Init, tests...)
	}
	return false
}

// outcomeName matches the names that errors and ok results go by. The command
// goes by names because types would tie it to one set of build constraints.
var outcomeName = regexp.MustCompile(`^(err|ok)([A-Z0-9].*)?$|(Err|OK)$`)

// allowed reports whether init may stand in a header that then evaluates tests.
func allowed(init ast.Stmt, tests ...ast.Node) bool {
	assign, ok := init.(*ast.AssignStmt)
	if !ok {
		return init == nil
	}
	if assign.Tok == token.DEFINE {
		return true
	}
	if assign.Tok != token.ASSIGN || len(assign.Rhs) != 1 {
		return false
	}
	if _, ok := assign.Rhs[0].(*ast.CallExpr); !ok {
		return false
	}
	outcome := assign.Lhs[len(assign.Lhs)-1]
	if field, ok := outcome.(*ast.SelectorExpr); ok {
		outcome = field.Sel
	}
	name, ok := outcome.(*ast.Ident)
	return ok && outcomeName.MatchString(name.Name) && mentions(tests, name.Name)
}

// mentions reports whether an identifier called name occurs in any of nodes.
func mentions(nodes []ast.Node, name string) bool {
	for _, root := range nodes {
		for node := range ast.Preorder(root) {
			if id, ok := node.(*ast.Ident); ok && id.Name == name {
				return true
			}
		}
	}
	return false
}
