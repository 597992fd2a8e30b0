package jq

import (
	"errors"
	"slices"

	"github.com/itchyny/gojq"

	"github.com/upgrade/upgrade/internal/api/object"
)

// shape tells from a program's text which parts of an object it addresses. Where it cannot tell,
// it answers with a shorter path, which covers more.
type shape struct {
	// redefined holds the builtins whose name the program gives to something else, anywhere.
	redefined map[string]bool
}

func shapeOf(query *gojq.Query) shape {
	s := shape{map[string]bool{}}
	walker{func(*gojq.Query) {}, func(t *gojq.Term, in scope) {
		if t.Func != nil && in.defines(t.Func) {
			s.redefined[t.Func.Name] = true
		}
	}}.query(query, nil)
	return s
}

// reach is a path, and whether the expression may have gone on below it in some unknown way.
type reach struct {
	path object.Path
	open bool
}

// maxReaches bounds the product of alternatives.
const maxReaches = 256

func opened(from []reach) []reach {
	from = slices.Clone(from)
	for i := range from {
		from[i].open = true
	}
	return from
}

// paths covers the places that a path expression names.
func (s shape) paths(q *gojq.Query) []object.Path {
	var paths []object.Path
	for _, r := range s.follow(q, []reach{{}}) {
		paths = append(paths, r.path)
	}
	return paths
}

func (s shape) follow(q *gojq.Query, from []reach) (to []reach) {
	switch {
	case q == nil:
		return from
	case q.Term != nil:
		to = s.followTerm(q.Term, from)
	case q.Op == gojq.OpPipe && len(q.Patterns) > 0:
		to = s.follow(q.Right, from)
	case q.Op == gojq.OpPipe:
		to = s.follow(q.Right, s.follow(q.Left, from))
	case q.Op == gojq.OpComma, q.Op == gojq.OpAlt:
		to = slices.Concat(s.follow(q.Left, from), s.follow(q.Right, from))
	default:
		to = opened(from)
	}
	if len(to) > maxReaches {
		return opened(from)
	}
	return to
}

func (s shape) followTerm(t *gojq.Term, from []reach) []reach {
	to := from
	switch {
	case t.Type == gojq.TermTypeIdentity, s.isFilter(t.Func):
	case t.Type == gojq.TermTypeIndex:
		to = followIndex(t.Index, from)
	case t.Type == gojq.TermTypeQuery:
		to = s.follow(t.Query, from)
	case t.Type == gojq.TermTypeIf:
		to = nil
		for _, branch := range branches(t.If) {
			to = append(to, s.follow(branch, from)...)
		}
	default:
		to = opened(from)
	}
	for _, suffix := range t.SuffixList {
		if suffix.Iter {
			to = extend(to, object.Segment{Is: object.IsAny})
		} else if suffix.Index != nil {
			to = followIndex(suffix.Index, to)
		}
	}
	return to
}

// isFilter reports whether f yields its input or nothing.
func (s shape) isFilter(f *gojq.Func) bool {
	filters := []string{"select", "values", "nulls", "objects", "arrays", "strings", "numbers", "booleans", "scalars", "iterables", "empty", "error"}
	return f != nil && !s.redefined[f.Name] && slices.Contains(filters, f.Name)
}

// branches returns the bodies of an if. That of a missing else is nil.
func branches(node *gojq.If) []*gojq.Query {
	bodies := []*gojq.Query{node.Then, node.Else}
	for _, branch := range node.Elif {
		bodies = append(bodies, branch.Then)
	}
	return bodies
}

func followIndex(index *gojq.Index, from []reach) []reach {
	if key, ok := literalKey(index); ok {
		return extend(from, object.Segment{Key: key})
	}
	if t := bare(index.Start); t != nil && t.Type == gojq.TermTypeNumber && !index.IsSlice {
		return extend(from, object.Segment{Is: object.IsAny})
	}
	if q := index.Start; q != nil && q.Op == gojq.OpComma && !index.IsSlice && len(from) <= maxReaches {
		return slices.Concat(followIndex(&gojq.Index{Start: q.Left}, from), followIndex(&gojq.Index{Start: q.Right}, from))
	}
	return opened(from)
}

func extend(from []reach, segment object.Segment) []reach {
	to := slices.Clone(from)
	for i, r := range to {
		if !r.open {
			to[i].path = append(slices.Clip(r.path), segment)
		}
	}
	return to
}

// writes covers the places where the result of an expression may differ from its input.
func (s shape) writes(q *gojq.Query) []object.Path {
	if q == nil {
		return nil
	}
	switch q.Op {
	case gojq.OpAssign, gojq.OpModify, gojq.OpUpdateAdd, gojq.OpUpdateSub, gojq.OpUpdateMul, gojq.OpUpdateDiv, gojq.OpUpdateMod, gojq.OpUpdateAlt:
		return s.paths(q.Left)
	case gojq.OpPipe, gojq.OpAlt:
		if len(q.Patterns) > 0 {
			return s.writes(q.Right)
		}
		return append(s.writes(q.Left), s.writes(q.Right)...)
	default:
		return s.termWrites(bare(q))
	}
}

func (s shape) termWrites(t *gojq.Term) []object.Path {
	switch {
	case t == nil:
	case t.Type == gojq.TermTypeIdentity, s.isFilter(t.Func):
		return nil
	case t.Type == gojq.TermTypeQuery:
		return s.writes(t.Query)
	case t.Type == gojq.TermTypeReduce:
		return append(s.writes(t.Reduce.Start), s.writes(t.Reduce.Update)...)
	case t.Type == gojq.TermTypeIf:
		var paths []object.Path
		for _, branch := range branches(t.If) {
			paths = append(paths, s.writes(branch)...)
		}
		return paths
	case t.Func != nil && t.Func.Name == "del" && len(t.Func.Args) == 1 && !s.redefined["del"]:
		return s.paths(t.Func.Args[0])
	}
	return []object.Path{nil}
}

// plainPath returns the keys of an expression that is nothing else, or nil.
func plainPath(q *gojq.Query) object.Path {
	if q.Term == nil || len(q.FuncDefs) > 0 {
		return nil
	}
	key, ok := literalKey(q.Term.Index)
	path := object.Keys(key)
	for _, suffix := range q.Term.SuffixList {
		if !ok {
			break
		}
		key, ok = literalKey(suffix.Index)
		path = path.Key(key)
	}
	if !ok {
		return nil
	}
	return path
}

// checkIsPath refuses the common expressions that could never name a field.
func checkIsPath(q *gojq.Query) error {
	switch t := bare(q); {
	case t != nil && t.Type == gojq.TermTypeIdentity:
		return errors.New("this is the whole object; name a field, such as .spec.size")
	case isScalar(q), q.Op != 0 && q.Op != gojq.OpPipe && q.Op != gojq.OpComma && q.Op != gojq.OpAlt:
		return errors.New(`this is a value, not a path such as .spec.size; a key with "-" or "/" in it is written .metadata.labels["a/b-c"]`)
	}
	return nil
}

// iterateLeniently turns "[]" into "[]?" along a path, but not in its conditions.
func iterateLeniently(q *gojq.Query) {
	if q == nil {
		return
	}
	if q.Term == nil {
		if len(q.Patterns) == 0 {
			iterateLeniently(q.Left)
		}
		iterateLeniently(q.Right)
		return
	}
	iterateLeniently(q.Term.Query)
	var suffixes []*gojq.Suffix
	for i, suffix := range q.Term.SuffixList {
		suffixes = append(suffixes, suffix)
		if rest := q.Term.SuffixList[i+1:]; suffix.Iter && (len(rest) == 0 || !rest[0].Optional) {
			suffixes = append(suffixes, &gojq.Suffix{Optional: true})
		}
	}
	q.Term.SuffixList = suffixes
}
