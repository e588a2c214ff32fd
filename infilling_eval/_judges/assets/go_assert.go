// Package assert stands in for New and Equal of github.com/stretchr/testify/assert, with the same equality.
package assert

import (
	"reflect"
	"testing"
)

type Assertions struct{ t testing.TB }

func New(t testing.TB) *Assertions { return &Assertions{t} }

func (a *Assertions) Equal(expected, actual interface{}, notes ...interface{}) bool {
	a.t.Helper()
	return Equal(a.t, expected, actual)
}

// Equal needs no case for []byte: testify tells nil from empty there too, as DeepEqual does.
func Equal(t testing.TB, expected, actual interface{}, notes ...interface{}) bool {
	t.Helper()
	isFunction := reflect.ValueOf(expected).Kind() == reflect.Func
	if !isFunction && reflect.DeepEqual(expected, actual) {
		return true
	}
	if reflect.TypeOf(expected) == reflect.TypeOf(actual) {
		t.Errorf("%#v for %#v", actual, expected)
	} else {
		t.Errorf("%#v (%T) for %#v (%T)", actual, actual, expected, expected)
	}
	return false
}
