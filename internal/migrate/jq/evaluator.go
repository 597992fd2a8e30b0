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

// machine is one compiled copy of a program, and the state of the evaluation that it serves.
type machine struct {
	program *Program
	code    *gojq.Code
	evaluation
}

type evaluation struct {
	env   Env
	site  Site
	watch *watch
	reads int
	// held is the cache whose values this evaluation has to itself.
	held   *listCache
	parsed []parsedYAML
}

func (p *Program) newMachine() (*machine, error) {
	m := &machine{program: p}
	var err error
	m.code, err = gojq.Compile(p.query, append(m.guards(),
		gojq.WithVariables([]string{"$params"}),
		gojq.WithFunction("lookup", 4, 4, m.lookup),
		gojq.WithFunction("list", 4, 4, m.list),
		gojq.WithFunction("fromyaml", 0, 0, m.fromYAML),
		gojq.WithFunction("toyaml", 0, 0, m.toYAML),
	)...)
	return m, err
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
	m, ok := p.machines.Get().(*machine)
	if !ok {
		var err error
		if m, err = p.newMachine(); err != nil {
			return nil, err
		}
	}
	env.Secret = env.Secret || p.readsSecret || obj.IsSecret()
	w := &watch{Context: ctx, site: site, input: obj, limit: cmp.Or(env.timeLimit, maxTime), start: time.Now(), nextLook: lookInterval}
	m.evaluation = evaluation{env: env, site: site, watch: w}

	// A single instruction can be quadratic, and nothing interrupts it. It gets a goroutine that can be left behind.
	done := make(chan outcome, 1)
	go m.serve(obj, limit, done)
	// Time is counted in ticks, so that a process that was frozen for a while loses only one.
	const ticksInLimit = 20
	ticker := time.NewTicker(w.limit / ticksInLimit)
	defer ticker.Stop()
	for ticks := 0; ; {
		select {
		case result := <-done:
			m.evaluation = evaluation{}
			p.machines.Put(m)
			return result.values, result.err
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-ticker.C:
			if !w.reading.Load() {
				ticks++
			}
			if ticks >= ticksInLimit {
				w.expired.Store(true)
				p.lists.Store(newListCache())
				return nil, w.timedOut()
			}
		}
	}
}

func (m *machine) serve(obj object.Object, limit int, done chan<- outcome) {
	var result outcome
	defer func() {
		if cause := recover(); cause != nil {
			result = outcome{err: m.site.failed(m.env, "jq crashed: %v", cause)}
		}
		m.held.release()
		done <- result
	}()
	result.values, result.err = m.evaluate(obj, limit)
}

func (m *machine) evaluate(obj object.Object, limit int) ([]any, error) {
	params := make(map[string]any, len(m.env.Params))
	for name, value := range m.env.Params {
		params[name] = value
	}
	input := map[string]any(obj)
	results := m.code.RunWithContext(m.watch, jqValue(input, m.program.deletes), params)
	var values []any
	var out exporter
	for len(values) < limit {
		value, more := results.Next()
		if m.watch.err != nil {
			return nil, m.watch.err
		}
		if !more {
			break
		}
		if err, ok := value.(error); ok {
			return nil, m.site.failed(m.env, "%s", explainJQ(err))
		}
		value, err := out.export(value, input, 0)
		if err != nil {
			return nil, m.site.notExported(err)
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
