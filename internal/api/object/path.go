package object

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Segment is one step of a Path: a key of a map, an index of a list, or in a pattern any of either.
type Segment struct {
	Key   string
	Index int
	Is    SegmentKind
}

// SegmentKind says which field of a Segment counts.
type SegmentKind uint8

// The kinds of segment.
const (
	IsKey SegmentKind = iota
	IsIndex
	IsAny
	// IsDeep stands for any number of segments, or none. Only ParsePattern makes one.
	IsDeep
)

// Path addresses a field. With IsAny segments it is a pattern, which addresses many.
type Path []Segment

// Keys makes a path of map keys.
func Keys(keys ...string) Path {
	path := make(Path, len(keys))
	for i, key := range keys {
		path[i].Key = key
	}
	return path
}

// Key returns a longer copy of the path.
func (p Path) Key(key string) Path { return append(slices.Clip(p), Segment{Key: key}) }

// Index returns a longer copy of the path.
func (p Path) Index(i int) Path { return append(slices.Clip(p), Segment{Index: i, Is: IsIndex}) }

// Any returns a longer copy of the path, which goes on to every item or key.
func (p Path) Any() Path { return append(slices.Clip(p), Segment{Is: IsAny}) }

var (
	plainKey    = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	wildcard    = regexp.MustCompile(`^(?:\.\*\*?|\[\*\])`)
	segmentText = regexp.MustCompile(`^(?:\.([A-Za-z_][A-Za-z0-9_]*)|\.?\[("(?:[^"\\]|\\.)*"|[0-9]{0,9})\]|\.("(?:[^"\\]|\\.)*"))\??`)
)

// String writes the path as jq would read it: .spec.ports[0].name, .metadata.labels["a/b"].
func (p Path) String() string {
	var out strings.Builder
	for _, segment := range p {
		switch {
		case segment.Is == IsAny:
			out.WriteString("[]")
		case segment.Is == IsDeep:
			out.WriteString(".**")
		case segment.Is == IsIndex:
			fmt.Fprintf(&out, "[%d]", segment.Index)
		case plainKey.MatchString(segment.Key):
			out.WriteString("." + segment.Key)
		default:
			out.WriteString("[" + strconv.Quote(segment.Key) + "]")
		}
	}
	return "." + strings.TrimPrefix(out.String(), ".")
}

// ParsePath reads the part of jq's path syntax that String writes. "[]" stands for every item or key.
func ParsePath(text string) (Path, error) { return parsePath(text, nil) }

// ParsePattern is ParsePath with wildcards: ".*" is any one key or item, and ".**" any depth.
func ParsePattern(text string) (Path, error) { return parsePath(text, wildcard) }

func parsePath(text string, wildcards *regexp.Regexp) (Path, error) {
	rest := strings.TrimSpace(text)
	invalid := fmt.Errorf(`%q is not a plain path such as .spec.size, .spec.ports[].name or .metadata.labels["a/b"]`, text)
	if !strings.HasPrefix(rest, ".") {
		return nil, invalid
	}
	var path Path
	for rest != "" {
		if wildcards != nil && wildcards.MatchString(rest) {
			stars := wildcards.FindString(rest)
			if path, rest = path.Any(), rest[len(stars):]; stars == ".**" {
				path[len(path)-1].Is = IsDeep
			}
			continue
		}
		match := segmentText.FindStringSubmatch(rest)
		if match == nil {
			return nil, invalid
		}
		rest = rest[len(match[0]):]
		inner := match[2] + match[3]
		switch index, err := strconv.Atoi(inner); {
		case match[1] != "":
			path = path.Key(match[1])
		case inner == "":
			path = path.Any()
		case err == nil:
			path = path.Index(index)
		default:
			key, err := strconv.Unquote(inner)
			if err != nil {
				return nil, invalid
			}
			path = path.Key(key)
		}
	}
	return path, nil
}

// Deep returns a longer copy of the path, which addresses it and all that lies below.
func (p Path) Deep() Path { return append(slices.Clip(p), Segment{Is: IsDeep}) }

// Pointer writes the path as a JSON Pointer.
func (p Path) Pointer() string {
	var out strings.Builder
	for _, segment := range p {
		out.WriteByte('/')
		if segment.Is == IsIndex {
			out.WriteString(strconv.Itoa(segment.Index))
		} else {
			out.WriteString(pointerEscapes.Replace(segment.Key))
		}
	}
	return out.String()
}

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

// Pattern returns the path with every index replaced by "[]", so that the items of a list group together.
func (p Path) Pattern() Path {
	pattern := slices.Clone(p)
	for i := range pattern {
		if pattern[i].Is == IsIndex {
			pattern[i] = Segment{Is: IsAny}
		}
	}
	return pattern
}

// HasPrefix reports whether p is at or below what the pattern addresses.
func (p Path) HasPrefix(pattern Path) bool { return p.match(pattern, true) }

// Matches reports whether the pattern addresses p itself.
func (p Path) Matches(pattern Path) bool { return p.match(pattern, false) }

// match goes back only to the last IsDeep, which is enough, and keeps many of them from taking exponential time.
func (p Path) match(pattern Path, orBelow bool) bool {
	have, want, deepHave, deepWant := 0, 0, 0, -1
	for want < len(pattern) || have < len(p) && !orBelow {
		switch more := want < len(pattern); {
		case more && pattern[want].Is == IsDeep:
			want++
			deepHave, deepWant = have, want
		case more && have < len(p) && (pattern[want].Is == IsAny || pattern[want] == p[have]):
			have, want = have+1, want+1
		case deepWant >= 0 && deepHave < len(p):
			deepHave++
			have, want = deepHave, deepWant
		default:
			return false
		}
	}
	return true
}

// Compare orders paths as they lie in an object, with keys sorted.
func (p Path) Compare(other Path) int {
	return slices.CompareFunc(p, other, func(a, b Segment) int { return cmp.Or(cmp.Compare(a.Key, b.Key), a.Index-b.Index) })
}

// Under reports whether p is at or below any of the patterns.
func (p Path) Under(patterns []Path) bool { return slices.ContainsFunc(patterns, p.HasPrefix) }

// Rename says that what one version holds at From, the next holds at To. Both have as many "[]".
type Rename struct{ From, To Path }

// Check refuses two paths whose items could not be paired.
func (r Rename) Check() error {
	if r.From.Wildcards() != r.To.Wildcards() {
		return fmt.Errorf(`%s and %s must have the same number of "[]"`, r.From, r.To)
	}
	return nil
}

// Wildcards counts the "[]" of a path.
func (p Path) Wildcards() (n int) {
	for _, segment := range p {
		if segment.Is == IsAny {
			n++
		}
	}
	return n
}

// Renamed maps the path by the rename with the longest From that covers it, if there is one.
func (p Path) Renamed(renames []Rename) (Path, bool) {
	var best Rename
	for _, rename := range renames {
		if len(rename.From) > len(best.From) && p.HasPrefix(rename.From) {
			best = rename
		}
	}
	if best.From == nil {
		return p, false
	}
	var filled []Segment
	for i, segment := range best.From {
		if segment.Is == IsAny {
			filled = append(filled, p[i])
		}
	}
	mapped := slices.Clone(best.To)
	for i := range mapped {
		if mapped[i].Is == IsAny && len(filled) > 0 {
			mapped[i], filled = filled[0], filled[1:]
		}
	}
	return append(mapped, p[len(best.From):]...), true
}

// RenamedInTurn maps the path by each of the renames, in their order.
func (p Path) RenamedInTurn(renames []Rename) Path {
	for i := range renames {
		p, _ = p.Renamed(renames[i : i+1])
	}
	return p
}

// Get returns the value at a path, and whether there is one.
func (o Object) Get(path Path) (any, bool) {
	var value any = map[string]any(o)
	for _, segment := range path {
		var ok bool
		if value, ok = child(value, segment); !ok {
			return nil, false
		}
	}
	return value, true
}

func child(value any, segment Segment) (any, bool) {
	switch parent := value.(type) {
	case map[string]any:
		found, ok := parent[segment.Key]
		return found, ok && segment.Is == IsKey
	case []any:
		if segment.Is == IsIndex && segment.Index < len(parent) {
			return parent[segment.Index], true
		}
	}
	return nil, false
}

// With returns a copy that has the value at a path, which must not be empty. Missing parents are made.
// Only the maps and lists along the path are copied.
func (o Object) With(path Path, value any) Object {
	content, _ := with(map[string]any(o), path, plain(value)).(map[string]any)
	return content
}

func with(parent any, path Path, value any) any {
	if len(path) == 0 {
		return value
	}
	below, _ := child(parent, path[0])
	if path[0].Is == IsIndex {
		list, _ := parent.([]any)
		longer := make([]any, max(len(list), path[0].Index+1))
		copy(longer, list)
		longer[path[0].Index] = with(below, path[1:], value)
		return longer
	}
	content, _ := parent.(map[string]any)
	wider := make(map[string]any, len(content)+1)
	maps.Copy(wider, content)
	wider[path[0].Key] = with(below, path[1:], value)
	return wider
}

// Without returns a copy that lacks the value at a path, or o itself if there is none.
func (o Object) Without(path Path) Object {
	if _, ok := o.Get(path); !ok || len(path) == 0 {
		return o
	}
	above, last := path[:len(path)-1], path[len(path)-1]
	parent, _ := o.Get(above)
	if list, ok := parent.([]any); ok {
		return o.With(above, slices.Delete(slices.Clone(list), last.Index, last.Index+1))
	}
	content, _ := parent.(map[string]any)
	content = maps.Clone(content)
	delete(content, last.Key)
	return o.With(above, content)
}

// plain turns an Object into the map that type switches over values expect.
func plain(value any) any {
	if o, ok := value.(Object); ok {
		return map[string]any(o)
	}
	return value
}

// Expand lists the places in the object that a pattern with no IsDeep addresses, in order.
func (o Object) Expand(pattern Path) []Path {
	places := []Path{nil}
	for _, segment := range pattern {
		var below []Path
		for _, place := range places {
			value, _ := o.Get(place)
			if _, has := child(value, segment); has {
				below = append(below, append(slices.Clip(place), segment))
			}
			if segment.Is != IsAny {
				continue
			}
			fields, _ := value.(map[string]any)
			for _, key := range slices.Sorted(maps.Keys(fields)) {
				below = append(below, place.Key(key))
			}
			items, _ := value.([]any)
			for i := range items {
				below = append(below, place.Index(i))
			}
		}
		places = below
	}
	return places
}
