package jq

import (
	"slices"
	"strings"

	"github.com/itchyny/gojq"
)

// signature identifies a function or, with a name that starts with "$", a variable.
type signature struct {
	name  string
	arity int
}

// scope lists what the program itself has defined at some point of its text.
type scope []signature

func (s scope) with(name string, arity int) scope {
	return append(slices.Clip(s), signature{name, arity})
}

func (s scope) defines(f *gojq.Func) bool { return slices.Contains(s, signature{f.Name, len(f.Args)}) }

// walker visits every node of a program, children first, so that a visitor may replace the node it is given.
type walker struct {
	onQuery func(*gojq.Query)
	onTerm  func(*gojq.Term, scope)
}

func (w walker) query(q *gojq.Query, s scope) {
	if q == nil {
		return
	}
	for _, def := range q.FuncDefs {
		s = s.with(def.Name, len(def.Args))
		inner := s
		for _, arg := range def.Args {
			inner = inner.with(arg, 0).with(strings.TrimPrefix(arg, "$"), 0)
		}
		w.query(def.Body, inner)
	}
	w.term(q.Term, s)
	w.query(q.Left, s)
	w.query(q.Right, w.patterns(q.Patterns, s))
	w.onQuery(q)
}

func (w walker) patterns(patterns []*gojq.Pattern, s scope) scope {
	for _, pattern := range patterns {
		if pattern == nil {
			continue
		}
		s = w.patterns(pattern.Array, s.with(pattern.Name, 0))
		for _, field := range pattern.Object {
			w.text(field.KeyString, s)
			w.query(field.KeyQuery, s)
			if strings.HasPrefix(field.Key, "$") {
				s = s.with(field.Key, 0)
			}
			s = w.patterns([]*gojq.Pattern{field.Val}, s)
		}
	}
	return s
}

func (w walker) queries(s scope, queries ...*gojq.Query) {
	for _, q := range queries {
		w.query(q, s)
	}
}

func (w walker) text(text *gojq.String, s scope) {
	if text == nil {
		return
	}
	for _, part := range text.Queries {
		// An interpolation is a call of tostring that the tree does not show.
		if inner := part.Term.Query; inner != nil {
			w.query(inner, s)
			w.onQuery(&gojq.Query{Term: part.Term, Op: opInterpolate})
		}
	}
}

// opInterpolate marks the query that a walker makes up to report "\(...)". Its Term holds the parentheses.
const opInterpolate gojq.Operator = -1

func (w walker) index(index *gojq.Index, s scope) {
	if index != nil {
		w.text(index.Str, s)
		w.queries(s, index.Start, index.End)
	}
}

func (w walker) term(t *gojq.Term, s scope) {
	if t == nil {
		return
	}
	w.index(t.Index, s)
	w.text(t.Str, s)
	w.query(t.Query, s)
	switch {
	case t.Func != nil:
		w.queries(s, t.Func.Args...)
	case t.Object != nil:
		for _, field := range t.Object.KeyVals {
			if strings.HasPrefix(field.Key, "$") {
				w.term(call(field.Key).Term, s)
			}
			w.text(field.KeyString, s)
			w.queries(s, field.KeyQuery, field.Val)
		}
	case t.Array != nil:
		w.query(t.Array.Query, s)
	case t.Unary != nil:
		w.term(t.Unary.Term, s)
	case t.If != nil:
		w.queries(s, t.If.Cond, t.If.Then, t.If.Else)
		for _, branch := range t.If.Elif {
			w.queries(s, branch.Cond, branch.Then)
		}
	case t.Try != nil:
		w.queries(s, t.Try.Body, t.Try.Catch)
	case t.Reduce != nil:
		w.queries(s, t.Reduce.Query, t.Reduce.Start)
		w.query(t.Reduce.Update, w.patterns(t.Reduce.Patterns, s))
	case t.Foreach != nil:
		w.queries(s, t.Foreach.Query, t.Foreach.Start)
		w.queries(w.patterns(t.Foreach.Patterns, s), t.Foreach.Update, t.Foreach.Extract)
	case t.Label != nil:
		w.query(t.Label.Body, s)
	}
	for _, suffix := range t.SuffixList {
		w.index(suffix.Index, s)
	}
	w.onTerm(t, s)
}

func queryOf(t gojq.Term) *gojq.Query { return &gojq.Query{Term: &t} }

func call(name string, args ...*gojq.Query) *gojq.Query {
	return queryOf(gojq.Term{Type: gojq.TermTypeFunc, Func: &gojq.Func{Name: name, Args: args}})
}

// group keeps the definitions and labels of q from reaching what follows it.
func group(q *gojq.Query) *gojq.Query { return queryOf(gojq.Term{Type: gojq.TermTypeQuery, Query: q}) }

func pipe(left, right *gojq.Query) *gojq.Query {
	return &gojq.Query{Left: group(left), Op: gojq.OpPipe, Right: right}
}

// bare returns the term that q consists of, if it has no suffix.
func bare(q *gojq.Query) *gojq.Term {
	if q == nil || q.Term == nil || len(q.Term.SuffixList) > 0 {
		return nil
	}
	return q.Term
}

// literalText returns the string that q spells out.
func literalText(q *gojq.Query) (string, bool) {
	if t := bare(q); t != nil && t.Type == gojq.TermTypeString && t.Str.Queries == nil {
		return t.Str.Str, true
	}
	return "", false
}

// literalKey returns the key that an index spells out: .a, ."a" or .["a"].
func literalKey(index *gojq.Index) (string, bool) {
	switch {
	case index == nil || index.IsSlice:
		return "", false
	case index.Name != "":
		return index.Name, true
	case index.Str != nil:
		return index.Str.Str, index.Str.Queries == nil
	}
	return literalText(index.Start)
}
