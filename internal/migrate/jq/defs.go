package jq

import (
	"errors"
	"slices"

	"github.com/itchyny/gojq"
)

// Defs are the functions that a migration defines for all of its expressions. The zero value has none.
type Defs struct{ text string }

// Define checks a text that holds definitions and nothing else.
func Define(text string) (Defs, error) {
	query, err := parseQuery(text)
	if err != nil {
		return Defs{}, err
	}
	if !isEmpty(query) || len(query.FuncDefs) == 0 {
		return Defs{}, errors.New(`it must hold definitions and nothing else, as in "def double: . * 2;"`)
	}
	_, err = Defs{}.Compile(text+"\n.", ForValues)
	return Defs{text}, err
}

// calledBy returns the definitions that a query calls, itself or through others. Only those count for its
// permissions and its hash. They are parsed anew, since compiling rewrites them.
func (d Defs) calledBy(query *gojq.Query) (called []*gojq.FuncDef) {
	all, err := gojq.Parse(d.text)
	if err != nil { // Define has parsed it.
		return nil
	}
	wanted := map[signature]bool{}
	noteCalls := walker{func(*gojq.Query) {}, func(t *gojq.Term, in scope) {
		if t.Func != nil && !in.defines(t.Func) {
			wanted[signature{t.Func.Name, len(t.Func.Args)}] = true
		}
	}}
	noteCalls.query(query, nil)
	// A definition sees only those above it, so one pass from the end finds them all.
	for _, def := range slices.Backward(all.FuncDefs) {
		if name := (signature{def.Name, len(def.Args)}); wanted[name] {
			delete(wanted, name)
			noteCalls.query(&gojq.Query{FuncDefs: []*gojq.FuncDef{def}}, nil)
			called = append(called, def)
		}
	}
	slices.Reverse(called)
	return called
}
