package jq

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/itchyny/gojq"

	"github.com/upgrade/upgrade/internal/api/object"
)

// facts are what the text of a program tells.
type facts struct {
	reads       []readSite
	params      []string
	alternative bool
	readsSecret bool
	// deletes means that gojq's delpaths may run, so the program needs its own copy of every value.
	deletes bool
}

type readSite struct {
	apiVersion, kind string
	list             bool
	namespace, name  argument
}

// argument is an argument of lookup or list: a literal, a param, or if zero something computed.
type argument struct {
	literal *string
	param   string
}

func (a argument) resolve(params map[string]string) *string {
	if value, ok := params[a.param]; ok && a.param != "" {
		return &value
	}
	return a.literal
}

// astChecker gathers the facts of a program, refuses what it may not use, and puts size checks round the
// operations that can take much memory in a single instruction.
type astChecker struct {
	facts
	// paramOf maps each term of the form $params.x to x.
	paramOf map[*gojq.Term]string
	err     error
}

func checkAST(query *gojq.Query) (facts, error) {
	c := &astChecker{paramOf: map[*gojq.Term]string{}}
	walker{c.query, c.term}.query(query, nil)
	return c.facts, c.err
}

func (c *astChecker) failf(format string, args ...any) {
	c.err = cmp.Or(c.err, fmt.Errorf(format, args...))
}

// checked pipes q through a size check, unless it is a literal scalar.
func checked(q *gojq.Query, check string) *gojq.Query {
	if isScalar(q) {
		return q
	}
	return pipe(q, call(check))
}

func isScalar(q *gojq.Query) bool {
	_, isText := literalText(q)
	t := bare(q)
	return isText || t != nil &&
		slices.Contains([]gojq.TermType{gojq.TermTypeNull, gojq.TermTypeTrue, gojq.TermTypeFalse, gojq.TermTypeNumber}, t.Type)
}

func (c *astChecker) query(q *gojq.Query) {
	switch q.Op {
	case opInterpolate:
		q.Term.Query = checked(q.Term.Query, printCheck)
	case gojq.OpAdd, gojq.OpUpdateAdd:
		q.Right = checked(q.Right, lengthCheck)
	case gojq.OpMul:
		q.Term, q.Left, q.Op, q.Right = group(product(q.Left, q.Right)).Term, nil, 0, nil
	case gojq.OpUpdateMul:
		const factor = "$%factor"
		identity := queryOf(gojq.Term{Type: gojq.TermTypeIdentity})
		update := &gojq.Query{Left: q.Left, Op: gojq.OpModify, Right: product(identity, call(factor))}
		q.Left, q.Op, q.Patterns, q.Right = q.Right, gojq.OpPipe, []*gojq.Pattern{{Name: factor}}, update
	case gojq.OpEq, gojq.OpNe, gojq.OpLt, gojq.OpLe, gojq.OpGt, gojq.OpGe, gojq.OpSub:
		// A comparison walks no further than its smaller side.
		if !isScalar(q.Left) {
			q.Right = checked(q.Right, walkCheck)
		}
	case gojq.OpModify:
		c.deletes = true
	case gojq.OpUpdateAlt:
		c.alternative = true
	default:
	}
}

// product is left * right, with both factors checked first.
func product(left, right *gojq.Query) *gojq.Query {
	item := func(i string) *gojq.Query {
		number := queryOf(gojq.Term{Type: gojq.TermTypeNumber, Number: i})
		return queryOf(gojq.Term{Type: gojq.TermTypeIndex, Index: &gojq.Index{Start: number}})
	}
	return pipe(call(factorsCheck, left, right), &gojq.Query{Left: item("0"), Op: gojq.OpMul, Right: item("1")})
}

func (c *astChecker) term(t *gojq.Term, s scope) {
	addIndexCheck(t.Index)
	for _, suffix := range t.SuffixList {
		addIndexCheck(suffix.Index)
	}
	switch {
	case t.Type == gojq.TermTypeFormat && t.Str == nil:
		wrap(t, func(q *gojq.Query) *gojq.Query { return pipe(call(printCheck), q) })
	case t.Func != nil && !s.defines(t.Func):
		c.builtin(t)
	}
}

func addIndexCheck(index *gojq.Index) {
	if index == nil || index.IsSlice || index.Start == nil {
		return
	}
	if _, ok := literalKey(index); !ok {
		index.Start = pipe(index.Start, call(placeCheck))
	}
}

// wrap replaces a term, but for its suffixes, with what around makes of it.
func wrap(t *gojq.Term, around func(*gojq.Query) *gojq.Query) {
	inner := *t
	inner.SuffixList = nil
	*t = gojq.Term{Type: gojq.TermTypeQuery, Query: around(queryOf(inner)), SuffixList: t.SuffixList}
}

func (c *astChecker) builtin(t *gojq.Term) {
	f := t.Func
	if reason := unavailable(f.Name); reason != "" {
		c.failf("%s is not available: %s", f.Name, reason)
		return
	}
	switch f.Name {
	case "$params":
		if len(t.SuffixList) > 0 {
			if name, ok := literalKey(t.SuffixList[0].Index); ok {
				c.params = append(c.params, name)
				if len(t.SuffixList) == 1 {
					c.paramOf[t] = name
				}
			}
		}
	case "lookup", "list":
		c.read(f)
	case "del", "delpaths", "map_values", "walk", "truncate_stream":
		c.deletes = true
	}
	addCallChecks(t)
}

func unavailable(name string) string {
	switch name {
	case "env", "$ENV":
		return "an expression has no environment; declare a param and read $params.NAME"
	case "now", "localtime", "strflocaltime":
		return "an expression has no clock or time zone, so that it gives the same result each time; pass a time as a param"
	case "input", "inputs", "input_filename", "input_line_number", "$__loc__", "$__prog_args", "modulemeta", "get_search_list":
		return "an expression reads no files; use lookup or list for other objects"
	case "halt", "halt_error":
		return `refuse an object with error("why")`
	case "debug", "stderr":
		return "an expression prints nothing; try it with `upgrade test`"
	}
	if strings.HasPrefix(name, "_") {
		return "names that start with an underscore are internal to jq"
	}
	return ""
}

// addCallChecks checks the input and the arguments of a builtin that needs it.
func addCallChecks(t *gojq.Term) {
	f := t.Func
	before := func(check string) {
		wrap(t, func(q *gojq.Query) *gojq.Query { return pipe(call(check), q) })
	}
	first := func(check string) {
		if len(f.Args) > 0 {
			f.Args[0] = call(check, f.Args[0])
		}
	}
	through := func(i int, check string) {
		if len(f.Args) > 0 {
			f.Args[i] = checked(f.Args[i], check)
		}
	}
	switch f.Name {
	case "tojson", "tostring", "format", "flatten", "error", "fromjson":
		before(printCheck)
	case "explode":
		before(lengthCheck)
	case "sort", "unique", "min", "max", "del", "delpaths":
		before(walkCheck)
	case "sort_by", "group_by", "unique_by", "min_by", "max_by", "IN", "contains", "inside", "indices", "index", "rindex", "bsearch":
		through(len(f.Args)-1, walkCheck)
	case "INDEX":
		through(len(f.Args)-1, printCheck)
	case "add":
		if len(f.Args) == 1 {
			items := queryOf(gojq.Term{Type: gojq.TermTypeArray, Array: &gojq.Array{Query: f.Args[0]}})
			each := call(sumCheck)
			each.Term.SuffixList = []*gojq.Suffix{{Iter: true}}
			f.Args[0] = pipe(items, each)
		} else {
			before(sumCheck)
		}
	case "transpose":
		before(matrixCheck)
	case "join":
		first(joinCheck)
	case "setpath", "getpath":
		through(0, placeCheck)
	case "fromstream":
		through(0, eventCheck)
	case "scan", "splits", "gsub":
		first(matchesCheck)
	case "match", "capture", "split", "sub":
		// These find all the matches of a pattern only in their form with flags.
		if len(f.Args) == 3 || len(f.Args) == 2 && f.Name != "sub" {
			first(matchesCheck)
		}
	case "floor", "ceil", "round", "trunc":
		// gojq rounds by way of float64, which would change an integer past 2^53.
		wrap(t, func(q *gojq.Query) *gojq.Query {
			return queryOf(gojq.Term{Type: gojq.TermTypeIf, If: &gojq.If{Cond: call(isFraction), Then: q}})
		})
	}
}

func (c *astChecker) read(f *gojq.Func) {
	site := readSite{list: f.Name == "list"}
	if len(f.Args) != 4 {
		last := "name"
		if site.list {
			last = "labelSelector"
		}
		c.failf("%s takes four arguments, with semicolons between them: %s(apiVersion; kind; namespace; %s)",
			f.Name, f.Name, last)
		return
	}
	site.apiVersion, _ = literalText(f.Args[0])
	site.kind, _ = literalText(f.Args[1])
	if site.apiVersion == "" || site.kind == "" {
		c.failf("the apiVersion and kind of %s must be string literals, "+
			"so that the permissions it needs can be derived", f.Name)
	} else if err := cmp.Or(CheckAPIVersion(site.apiVersion), CheckKind(site.kind)); err != nil {
		c.failf("%s: %w", f.Name, err)
	}
	site.namespace = c.argument(f.Args[2])
	if !site.list {
		site.name = c.argument(f.Args[3])
	}
	c.readsSecret = c.readsSecret || object.Object{"apiVersion": site.apiVersion, "kind": site.kind}.IsSecret()
	c.reads = append(c.reads, site)
}

func (c *astChecker) argument(q *gojq.Query) argument {
	if text, ok := literalText(q); ok || bare(q) != nil && q.Term.Type == gojq.TermTypeNull {
		return argument{literal: &text}
	}
	return argument{param: c.paramOf[q.Term]}
}
