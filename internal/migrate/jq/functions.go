package jq

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"weak"

	"github.com/itchyny/gojq"
	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/yamlfile/yaml12"
)

// request is the arguments of lookup or list. last is the name or the selector.
type request struct{ apiVersion, kind, namespace, last string }

// request checks the arguments. Its errors end the evaluation: under "?", a read that was never made
// would pass for an absent object.
func (e *evaluator) request(function string, args []any, checkLast func(any) error) (request, error) {
	var r request
	r.apiVersion, _ = args[0].(string)
	r.kind, _ = args[1].(string)
	r.namespace, _ = args[2].(string)
	r.last, _ = args[3].(string)
	err := checkLast(args[3])
	switch {
	case err != nil:
	case args[2] != nil && !isText(args[2]):
		err = fmt.Errorf("the namespace is %s, and must be a string or null", describe(args[2]))
	case r.namespace != "":
		err = CheckName(r.namespace)
	}
	if e.reads++; e.reads > maxReads {
		return r, e.site.stopped(fmt.Errorf("calls lookup and list more than %d times", maxReads))
	}
	if e.env.Reader == nil {
		return r, e.site.refusef("%s has nowhere to read from", function)
	}
	if err != nil {
		return r, e.site.failed(e.env, "%s of %s: %v", function, r.kind, err)
	}
	return r, nil
}

func checkLookupName(value any) error {
	if name, ok := value.(string); ok {
		return CheckName(name)
	}
	return fmt.Errorf("the name is %s, and must be a string; test for it first if it may be unset", describe(value))
}

func checkSelector(value any) error {
	selector, ok := value.(string)
	if !ok {
		return fmt.Errorf(`the label selector is %s, and must be a string; "" selects all`, describe(value))
	}
	_, err := labels.Parse(selector)
	return err
}

func (e *evaluator) lookup(_ any, args []any) any {
	r, err := e.request("lookup", args, checkLookupName)
	if err != nil {
		return e.limits.halt(err)
	}
	defer e.limits.pause()()
	found, err := e.env.Reader.Lookup(e.limits.Context, r.apiVersion, r.kind, r.namespace, r.last)
	if err != nil {
		return e.limits.halt(err)
	}
	if found == nil {
		return nil
	}
	return jqValue(found, e.program.deletes)
}

func (e *evaluator) list(_ any, args []any) any {
	r, err := e.request("list", args, checkSelector)
	if err != nil {
		return e.limits.halt(err)
	}
	defer e.limits.pause()()
	found, err := e.env.Reader.List(e.limits.Context, r.apiVersion, r.kind, r.namespace, r.last)
	if err != nil {
		return e.limits.halt(err)
	}
	if len(found) < minCachedList {
		return convertList(found, e.program.deletes)
	}
	cache := e.held
	if cache == nil {
		cache = e.program.lists.Load()
	}
	if e.program.deletes && e.held == nil {
		if cache.turn.Acquire(e.limits.Context, 1) != nil {
			return e.limits.halt(context.Cause(e.limits.Context))
		}
		e.held = cache
	}
	return cache.convert(r, found, e.program.deletes)
}

func convertList(objects []object.Object, own bool) []any {
	items := make([]any, len(objects))
	for i, obj := range objects {
		items[i] = jqValue(obj, own)
	}
	return items
}

const (
	minCachedList  = 32
	maxCachedLists = 256
)

// listCache keeps a long list from being converted for jq again for each object. It holds no memory
// past a garbage collection. gojq's delpaths writes to the maps that it walks,
// so evaluations that may call it use the cache one at a time.
type listCache struct {
	turn    *semaphore.Weighted
	mu      sync.Mutex
	entries map[request]weak.Pointer[convertedList]
}

type convertedList struct {
	source []object.Object
	items  []any
}

func newListCache() *listCache { return &listCache{turn: semaphore.NewWeighted(1)} }

func (c *listCache) convert(r request, objects []object.Object, own bool) []any {
	c.mu.Lock()
	defer c.mu.Unlock()
	// Objects never change in place, so the same maps have the same content.
	same := func(a, b object.Object) bool { return object.SameMap(a, b) }
	if entry := c.entries[r].Value(); entry != nil && slices.EqualFunc(entry.source, objects, same) {
		return entry.items
	}
	if c.entries == nil || len(c.entries) >= maxCachedLists {
		c.entries = map[request]weak.Pointer[convertedList]{}
	}
	entry := &convertedList{slices.Clone(objects), convertList(objects, own)}
	c.entries[r] = weak.Make(entry)
	return entry.items
}

// parsedYAML lets toyaml give back the text that a value came from.
type parsedYAML struct {
	text  string
	value any
	root  *yaml12.Node
}

func (e *evaluator) fromYAML(input any, _ []any) any {
	text, ok := input.(string)
	if !ok {
		return fmt.Errorf("fromyaml needs a string, and got %s", describe(input))
	}
	root, err := yaml12.Parse(text)
	if err != nil {
		return fmt.Errorf("fromyaml: %w", err)
	}
	var value any
	if root != nil {
		value, _ = toJQ(root.Value(), false)
	}
	e.parsed = append(e.parsed, parsedYAML{text, value, root})
	return value
}

func (e *evaluator) toYAML(input any, _ []any) any {
	value, err := new(exporter).export(input, nil, 0)
	if _, ok := errors.AsType[*badValue](err); ok {
		return fmt.Errorf("toyaml: its input %w", err)
	} else if err != nil {
		return e.pass(nil, err)
	}
	if text, ok := e.originalText(input); ok {
		return text
	}
	// Indentation makes the text of a deep value quadratic in its size.
	if (&scale{left: yaml12.MaxValues * nodeWeight}).weigh(input, maxDepth-yaml12.MaxDepth) != nil {
		return e.pass(nil, fmt.Errorf("gives toyaml more than %d values or %d levels",
			yaml12.MaxValues, yaml12.MaxDepth))
	}
	const mostCompared = 8
	var texts []*yaml12.Node
	for _, parsed := range e.parsed[max(len(e.parsed)-mostCompared, 0):] {
		texts = append(texts, parsed.root)
	}
	text, err := yaml12.Format(value, texts...)
	if err != nil {
		return fmt.Errorf("toyaml: %w", err)
	}
	return text
}

// originalText prefers the very map that fromyaml made, as two texts may spell one value.
func (e *evaluator) originalText(value any) (text string, found bool) {
	content, isMap := value.(map[string]any)
	for _, parsed := range slices.Backward(e.parsed) {
		if other, _ := parsed.value.(map[string]any); isMap && object.SameMap(content, other) {
			return parsed.text, true
		}
		if !found && gojq.Compare(value, parsed.value) == 0 {
			text, found = parsed.text, true
		}
	}
	return text, found
}
