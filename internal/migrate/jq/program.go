package jq

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/itchyny/gojq"

	"github.com/upgrade/upgrade/internal/api/object"
)

// Use says what a program is compiled for.
type Use uint8

// The uses.
const (
	// ForValues is for conditions, generators and the jq operation.
	ForValues Use = iota
	// ForPaths is for the places that set, default and rename name.
	ForPaths
	// ForRemoval is ForPaths where "[]" over nothing is no error.
	ForRemoval
)

// Program is a compiled jq expression.
type Program struct {
	query *gojq.Query
	facts
	// places covers what a path names, or what a jq operation may change. An empty one covers everything.
	places []object.Path
	// plain is set where the expression is a path of literal keys, which needs no evaluation.
	plain object.Path
	// pattern is set where it is a path of literal keys and "[]", with no filter.
	pattern object.Path
	called  []string

	// evaluators holds compiled copies. gojq's functions take no argument of ours, and its delpaths writes to
	// every map that it walks, the program's own constants among them: so a copy serves one evaluation at a time.
	evaluators sync.Pool
	lists      atomic.Pointer[listCache]
}

// SyntaxError is a fault in an expression.
type SyntaxError struct {
	// Line counts from 0 within the expression.
	Line    int
	Message string
}

func (e *SyntaxError) Error() string { return e.Message }

func parseQuery(text string) (*gojq.Query, error) {
	if len(text) > maxSource {
		return nil, fmt.Errorf("the expression is longer than the limit of %d KiB", maxSource>>10)
	}
	query, err := gojq.Parse(text)
	if syntax, ok := errors.AsType[*gojq.ParseError](err); ok {
		before := strings.TrimRight(text[:min(syntax.Offset, len(text))], "\n")
		return nil, &SyntaxError{strings.Count(before, "\n"), err.Error()}
	} else if err != nil {
		return nil, err
	}
	if query.Meta != nil || len(query.Imports) > 0 {
		return nil, errors.New("modules are not available: an expression reads no files")
	}
	return query, nil
}

func isEmpty(query *gojq.Query) bool { return query.Term == nil && query.Op == 0 }

// Compile checks and compiles an expression, which may call the definitions.
func (d Defs) Compile(text string, use Use) (*Program, error) {
	query, err := parseQuery(text)
	if err != nil {
		return nil, err
	}
	if isEmpty(query) {
		return nil, errors.New("the expression is empty")
	}
	p := &Program{query: query}
	called := d.calledBy(query)
	for _, def := range called {
		p.called = append(p.called, def.String())
	}
	query.FuncDefs = append(called, query.FuncDefs...)
	shape := shapeOf(query)
	if use == ForValues {
		p.places = shape.writes(query)
	} else {
		if err := checkIsPath(query); err != nil {
			return nil, err
		}
		p.places, p.plain = shape.paths(query), plainPath(query)
		p.pattern, _ = object.ParsePath(text)
		if use == ForRemoval {
			iterateLeniently(query)
		}
	}
	if p.plain != nil {
		return p, nil
	}
	if p.facts, err = checkAST(query); err != nil {
		return nil, err
	}
	if use != ForValues {
		p.query = call("path", query)
	}
	p.lists.Store(newListCache())
	first, err := p.newEvaluator()
	if err != nil {
		return nil, err
	}
	p.evaluators.Put(first)
	return p, nil
}

// Reads lists the calls of lookup and list, with arguments of the form $params.x taken from params.
func (p *Program) Reads(params map[string]string) []Read {
	reads := make([]Read, len(p.reads))
	for i, site := range p.reads {
		reads[i] = Read{site.apiVersion, site.kind, site.list, site.namespace.resolve(params), site.name.resolve(params)}
	}
	return reads
}

// Called returns the text of each of the Defs that the expression calls, without comments and layout.
func (p *Program) Called() []string { return p.called }

// Params lists the names that the expression reads as $params.name.
func (p *Program) Params() []string { return p.params }

// AssignsAlternative reports whether the expression uses "//=", which overwrites false.
func (p *Program) AssignsAlternative() bool { return p.alternative }
