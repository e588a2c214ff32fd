// Package testing stands in for the standard one, which takes longer to link, where tests only hand `t` to assert.
// It has what go_assert.go and go_driver.go use, and words a failure as the standard one does.
package testing

import (
	"fmt"
	"os"
	"runtime"
	"strings"
)

type T struct {
	name    string
	cleanup func()
}

type TB = *T

type InternalTest struct {
	Name string
	F    func(*T)
}

var output = os.Stdout

func (t *T) Helper()          {}
func (t *T) Name() string     { return t.name }
func (t *T) Failed() bool     { return false }
func (t *T) Skipped() bool    { return false }
func (t *T) Cleanup(f func()) { t.cleanup = f }

// Errorf ends the process.
func (t *T) Errorf(format string, values ...interface{}) {
	file, line, found := "go_assert.go", 0, true
	for depth := 1; found && strings.HasSuffix(file, "go_assert.go"); depth++ {
		_, file, line, found = runtime.Caller(depth)
	}
	file = file[strings.LastIndex(file, "/")+1:]
	fmt.Fprintf(output, "--- FAIL: %s\n    %s:%d: %s\n", t.name, file, line, fmt.Sprintf(format, values...))
	os.Exit(1)
}

func Main(_ func(string, string) (bool, error), tests []InternalTest, _, _ interface{}) {
	for _, test := range tests {
		t := &T{name: test.Name}
		test.F(t)
		t.cleanup()
	}
	os.Exit(0)
}
