// Package jq runs the expressions and edit operations of a migration: object in, object out.
// It never changes its input, and all of it is safe for concurrent use.
//
// An error about the object at hand is a refusal that names the operation and its line, but not the object.
// One that passes a limit is also fault.Fatal. A Reader's error and a context's cause come back as they are.
package jq

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
)

// Read is one call site of lookup or list.
type Read struct {
	APIVersion, Kind string
	List             bool
	// Namespace and Name are nil unless the argument is a literal or, once bound, exactly $params.x.
	Namespace, Name *string
}

// Reader answers lookup and list. What it returns is never changed.
type Reader interface {
	// Lookup returns nil if the object is absent.
	Lookup(ctx context.Context, apiVersion, kind, namespace, name string) (object.Object, error)
	List(ctx context.Context, apiVersion, kind, namespace, labelSelector string) ([]object.Object, error)
}

// Env is what an expression sees besides its object.
type Env struct {
	Params map[string]string
	Reader Reader
	// Secret withholds from errors whatever may quote a value. It is implied where the input is a Secret,
	// or the expression reads one.
	Secret bool

	// timeLimit replaces maxTime in tests.
	timeLimit time.Duration
}

// Func changes a deep copy of an object in place.
type Func func(ctx context.Context, obj map[string]any) error

// Site is where an expression or an operation stands in its file.
type Site struct {
	// Key is the key that introduces it, such as "where" or "rename".
	Key  string
	Line int
}

func (s Site) String() string { return fmt.Sprintf("%s (line %d)", s.Key, s.Line) }

func (s Site) refusef(format string, args ...any) error {
	return fault.Refusedf("%s: %s", s, fault.Printable(fault.Cut(fmt.Sprintf(format, args...), maxMessage)))
}

const (
	maxMessage = 1000
	withheld   = "the cause is withheld, as it may quote a Secret; try the step on a ConfigMap of made-up data with `upgrade test`"
)

// Condition is an expression that yields one boolean.
type Condition struct {
	site    Site
	program *Program
}

// NewCondition makes a condition of a program.
func NewCondition(site Site, program *Program) *Condition { return &Condition{site, program} }

// Mentions reports whether the condition's text has a key in it.
func (c *Condition) Mentions(key string) bool { return strings.Contains(c.program.query.String(), key) }

// Test evaluates the condition on an object.
func (c *Condition) Test(ctx context.Context, env Env, obj object.Object) (bool, error) {
	values, err := c.program.run(ctx, env, c.site, obj, 2)
	if err != nil {
		return false, err
	}
	if len(values) == 1 {
		if result, ok := values[0].(bool); ok {
			return result, nil
		}
	}
	return false, c.site.refusef("yields %s, and must yield one boolean; compare the value (== true, != null), or use any() or all()",
		describeResults(values))
}

// Generator is an expression that yields new objects.
type Generator struct {
	site    Site
	program *Program
}

// NewGenerator makes a generator of a program.
func NewGenerator(site Site, program *Program) *Generator { return &Generator{site, program} }

// Objects returns what the generator yields for an object. Each has apiVersion, kind and metadata.name.
// Keys that hold null are left out, as a server would leave them out.
func (g *Generator) Objects(ctx context.Context, env Env, obj object.Object) ([]object.Object, error) {
	values, err := g.program.run(ctx, env, g.site, obj, maxCreated+1)
	if err != nil {
		return nil, err
	}
	if len(values) > maxCreated {
		return nil, g.site.stopped(fmt.Errorf("yields more than %d objects", maxCreated))
	}
	objects := make([]object.Object, len(values))
	for i, value := range values {
		content, ok := withoutNulls(value).(map[string]any)
		if !ok {
			return nil, g.site.refusef("yields %s, and must yield objects: end a list with [], and yield nothing with empty", describe(value))
		}
		objects[i] = content
		for _, keys := range [][]string{{"apiVersion"}, {"kind"}, {"metadata", "name"}} {
			if objects[i].Text(keys...) == "" {
				return nil, g.site.refusef("yields an object with no text at %s; each needs apiVersion, kind and metadata.name", object.Keys(keys...))
			}
		}
		if namespace, ok := objects[i].Map("metadata")["namespace"]; ok && !isText(namespace) {
			return nil, g.site.refusef("yields an object whose .metadata.namespace is %s; it must be text", describe(namespace))
		}
	}
	return objects, nil
}

func describeResults(values []any) string {
	switch len(values) {
	case 0:
		return "nothing"
	case 1:
		return describe(values[0])
	default:
		return "more than one value"
	}
}

// describe names the type of a value, and never the value.
func describe(value any) string {
	switch value.(type) {
	case nil:
		return "null"
	case bool:
		return "a boolean"
	case string:
		return "a string"
	case []any:
		return "a list"
	case map[string]any:
		return "an object"
	default:
		return "a number"
	}
}

func isText(value any) bool {
	_, ok := value.(string)
	return ok
}
