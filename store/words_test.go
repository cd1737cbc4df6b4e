package store_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// The next step belongs to the caller: give the error a Cause, and its remedy a row in pkg/base/failure.
func TestNoStringNamesAFlagOrCommand(t *testing.T) {
	pages, _ := filepath.Glob("../man/kdir-*.1")
	if len(pages) == 0 {
		t.Fatal("no man pages to take the commands from")
	}
	forbidden := []string{`--[a-z]`, `kdir\.toml`}
	for _, page := range pages {
		forbidden = append(forbidden, strings.ReplaceAll(strings.TrimSuffix(filepath.Base(page), ".1"), "-", "[- ]")+`\b`)
	}
	pattern := regexp.MustCompile(strings.Join(forbidden, "|"))
	files := token.NewFileSet()
	err := filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".go" || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(files, path, nil, 0)
		if err != nil {
			return err
		}
		for node := range ast.Preorder(file) {
			if literal, ok := node.(*ast.BasicLit); ok && pattern.MatchString(literal.Value) {
				t.Errorf("%s names %q", files.Position(literal.Pos()), pattern.FindString(literal.Value))
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
