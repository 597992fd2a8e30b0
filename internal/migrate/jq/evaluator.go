package jq

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/itchyny/gojq"

	"github.com/upgrade/upgrade/internal/api/object"
)

// evaluator is one compiled copy of a program, and the state of the evaluation that it serves.
type evaluator struct {
	program *Program
	code    *gojq.Code
	evaluation
}

type evaluation struct {
	env    Env
	site   Site
	limits *limits
	reads  int
	// held is the cache whose values this evaluation has to itself.
	held   *listCache
	parsed []parsedYAML
}

func (p *Program) newEvaluator() (*evaluator, error) {
	e := &evaluator{program: p}
	var err error
	e.code, err = gojq.Compile(p.query, append(e.sizeChecks(),
		gojq.WithVariables([]string{"$params"}),
		gojq.WithFunction("lookup", 4, 4, e.lookup),
		gojq.WithFunction("list", 4, 4, e.list),
		gojq.WithFunction("fromyaml", 0, 0, e.fromYAML),
		gojq.WithFunction("toyaml", 0, 0, e.toYAML),
	)...)
	return e, err
}

type outcome struct {
	values []any
	err    error
}

// run returns the first values that the program yields for an object, at most limit of them.
func (p *Program) run(ctx context.Context, env Env, site Site, obj object.Object, limit int) ([]any, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	e, ok := p.evaluators.Get().(*evaluator)
	if !ok {
		var err error
		if e, err = p.newEvaluator(); err != nil {
			return nil, err
		}
	}
	env.Secret = env.Secret || p.readsSecret || obj.IsSecret()
	l := &limits{Context: ctx, site: site, input: obj, limit: cmp.Or(env.timeLimit, maxTime),
		start: time.Now(), nextLook: lookInterval}
	e.evaluation = evaluation{env: env, site: site, limits: l}

	// A single instruction can take quadratic time, and cannot be interrupted.
	// So the evaluation has a goroutine of its own, which is abandoned when the time is up.
	done := make(chan outcome, 1)
	go e.serve(obj, limit, done)
	// Time is counted in ticks, so that a process that was frozen for a while loses only one.
	const ticksInLimit = 20
	ticker := time.NewTicker(l.limit / ticksInLimit)
	defer ticker.Stop()
	for ticks := 0; ; {
		select {
		case result := <-done:
			e.evaluation = evaluation{}
			p.evaluators.Put(e)
			return result.values, result.err
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-ticker.C:
			if !l.reading.Load() {
				ticks++
			}
			if ticks >= ticksInLimit {
				l.expired.Store(true)
				p.lists.Store(newListCache())
				return nil, l.timedOut()
			}
		}
	}
}

func (e *evaluator) serve(obj object.Object, limit int, done chan<- outcome) {
	var result outcome
	defer func() {
		if cause := recover(); cause != nil {
			result = outcome{err: e.site.failed(e.env, "jq crashed: %v", cause)}
		}
		if e.held != nil {
			e.held.turn.Release(1)
		}
		done <- result
	}()
	result.values, result.err = e.evaluate(obj, limit)
}

func (e *evaluator) evaluate(obj object.Object, limit int) ([]any, error) {
	params := make(map[string]any, len(e.env.Params))
	for name, value := range e.env.Params {
		params[name] = value
	}
	input := map[string]any(obj)
	results := e.code.RunWithContext(e.limits, jqValue(input, e.program.deletes), params)
	var values []any
	var out exporter
	for len(values) < limit {
		value, more := results.Next()
		if e.limits.err != nil {
			return nil, e.limits.err
		}
		if !more {
			break
		}
		if err, ok := value.(error); ok {
			return nil, e.site.failed(e.env, "%s", explainJQ(err))
		}
		value, err := out.export(value, input, 0)
		if err != nil {
			return nil, e.site.notExported(err)
		}
		values = append(values, value)
	}
	return values, nil
}

func explainJQ(err error) string {
	message := strings.TrimPrefix(err.Error(), "error: ")
	if message == "cannot iterate over: null" {
		return message + `; write "[]?" where a list or a map may be absent`
	}
	return message
}

// failed is a refusal whose text may quote values.
func (s Site) failed(env Env, format string, args ...any) error {
	if env.Secret {
		return s.refusef("failed; %s", withheld)
	}
	return s.refusef(format, args...)
}

func (s Site) notExported(err error) error {
	if _, ok := errors.AsType[*badValue](err); ok {
		return s.refusef("%v", err)
	}
	return s.stopped(err)
}
