package neighbours

import (
	"encoding/json"
	"slices"
	"strings"
)

// content is an object, or a map in one, as encoding/json decodes it.
type content = map[string]any

// path is the keys that lead from the top of an object to a value.
type path []string

func (p path) child(key string) path { return append(slices.Clone(p), key) }

func (p path) jq() string { return "." + strings.Join(p, ".") }

func (p path) get(o content) any {
	var value any = o
	for _, key := range p {
		parent, _ := value.(content)
		value = parent[key]
	}
	return value
}

func (p path) text(o content) string {
	text, _ := p.get(o).(string)
	return text
}

func (p path) items(o content) []any {
	items, _ := p.get(o).([]any)
	return items
}

func (p path) set(o content, value any) {
	for _, key := range p[:len(p)-1] {
		if o[key] == nil {
			o[key] = content{}
		}
		o = o[key].(content)
	}
	o[p[len(p)-1]] = value
}

func (p path) remove(o content) {
	parent, _ := p[:len(p)-1].get(o).(content)
	delete(parent, p[len(p)-1])
}

// insert puts an item into a list at a position, which wraps round.
func (p path) insert(o content, position int, item content) {
	items := p.items(o)
	p.set(o, slices.Insert(items, position%(len(items)+1), any(clone(item))))
}

// find returns the first item of a list that holds a text, or nil.
func (p path) find(o content, text string) content {
	for _, item := range p.items(o) {
		if holds(item, text) {
			return item.(content)
		}
	}
	return nil
}

func (p path) removeItems(o content, text string) {
	if p.find(o, text) != nil {
		p.set(o, slices.DeleteFunc(p.items(o), func(item any) bool { return holds(item, text) }))
	}
}

var (
	namePath       = path{"metadata", "name"}
	namespacePath  = path{"metadata", "namespace"}
	uidPath        = path{"metadata", "uid"}
	labelsPath     = path{"metadata", "labels"}
	annotationPath = path{"metadata", "annotations"}
	finalizersPath = path{"metadata", "finalizers"}
	ownersPath     = path{"metadata", "ownerReferences"}
)

func terminating(o content) bool { return path{"metadata", "deletionTimestamp"}.text(o) != "" }

func ownedBy(o, owner content) bool { return ownersPath.find(o, uidPath.text(owner)) != nil }

func holds(value any, text string) bool { return strings.Contains(toJSON(value), text) }

func toJSON(value any) string {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(data)
}

// clone also gives each value the type that it has when it is read back from etcd.
func clone(o content) content {
	var copied content
	if err := json.Unmarshal([]byte(toJSON(o)), &copied); err != nil {
		panic(err)
	}
	return copied
}
