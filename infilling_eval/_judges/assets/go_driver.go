// Package driver runs a sample's tests, and gives the pass signal once each has passed.
package driver

import (
	"os"
	"sync/atomic"
	"testing"
)

type Test = testing.InternalTest

const passVariable = "FIM_EVAL_PASS"

// These are set before any code of the sample runs.
var (
	signal = os.Getenv(passVariable)
	output = os.Stdout
	_      = os.Unsetenv(passVariable)
)

// Run ends the process.
func Run(tests ...Test) {
	left := int32(len(tests))
	for i := range tests {
		body := tests[i].F
		tests[i].F = func(t *testing.T) {
			returned := false
			// The first cleanup runs last, and after any parallel subtests.
			t.Cleanup(func() {
				if t.Skipped() {
					t.Errorf("%s was skipped", t.Name())
				}
				if returned && !t.Failed() && atomic.AddInt32(&left, -1) == 0 {
					output.WriteString(signal + "\n")
				}
			})
			body(t)
			returned = true
		}
	}
	testing.Main(func(pattern, name string) (bool, error) { return true, nil }, tests, nil, nil)
}
