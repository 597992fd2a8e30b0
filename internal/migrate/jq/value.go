package jq

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/big"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/upgrade/upgrade/internal/api/object"
)

// toJQ gives a value the types of gojq, to which an int64 is not a number. Unless own is set,
// the result shares with value every map and list that holds no integer.
func toJQ(value any, own bool) (result any, copied bool) {
	switch typed := value.(type) {
	case int64:
		if int64(int(typed)) != typed {
			return big.NewInt(typed), true
		}
		return int(typed), true
	case object.Object:
		return jqValue(typed, own), true
	case map[string]any:
		var content map[string]any
		if own {
			content = maps.Clone(typed)
		}
		for key, item := range typed {
			if converted, differs := toJQ(item, own); differs {
				if content == nil {
					content = maps.Clone(typed)
				}
				content[key] = converted
			}
		}
		if content != nil {
			return content, true
		}
	case []any:
		var list []any
		if own {
			list = slices.Clone(typed)
		}
		for i, item := range typed {
			if converted, differs := toJQ(item, own); differs {
				if list == nil {
					list = slices.Clone(typed)
				}
				list[i] = converted
			}
		}
		if list != nil {
			return list, true
		}
	}
	return value, false
}

// jqValue is toJQ for a whole object.
func jqValue(obj map[string]any, own bool) any {
	converted, _ := toJQ(obj, own)
	return converted
}

// badValue is a value that no object can hold. Its text quotes no value.
type badValue struct {
	path object.Path
	what string
}

func (b *badValue) Error() string { return fmt.Sprintf("yields %s at %s", b.what, b.path) }

var (
	errTooLarge = fmt.Errorf("builds a value of more than %d MiB", maxWeight>>20)
	errTooDeep  = fmt.Errorf("builds a value nested more than %d deep", maxDepth)
)

// exporter turns what jq or a Go func made into an object's values, within one budget for all that it is given.
type exporter struct{ weight int }

// export copies value, but returns was, the value that the input has in the same place, where they are one map.
// So the result shares memory with the input alone, and never with gojq's constants.
func (e *exporter) export(value, was any, depth int) (any, error) {
	if e.weight += nodeWeight; e.weight > maxWeight {
		return nil, errTooLarge
	}
	if depth > maxDepth {
		return nil, errTooDeep
	}
	switch typed := value.(type) {
	case nil, bool, int64:
		return value, nil
	case string:
		return value, e.text(typed)
	case int:
		return int64(typed), nil
	case float64:
		return exportFloat(typed)
	case *big.Int:
		return exportNumber(json.Number(typed.String()))
	case json.Number:
		return exportNumber(typed)
	case map[string]any:
		return e.exportMap(typed, was, depth)
	case []any:
		return e.exportList(typed, was, depth)
	default:
		return e.exportGo(value, depth)
	}
}

func (e *exporter) text(text string) error {
	if e.weight += len(text); e.weight > maxWeight {
		return errTooLarge
	}
	if !utf8.ValidString(text) {
		return &badValue{what: "bytes that are not UTF-8 text (encode them with @base64)"}
	}
	return nil
}

func (e *exporter) exportMap(value map[string]any, was any, depth int) (any, error) {
	old, _ := was.(map[string]any)
	if old != nil && object.SameMap(value, old) {
		return was, nil
	}
	content := make(map[string]any, len(value))
	for key, item := range value {
		err := e.text(key)
		if err == nil {
			content[key], err = e.export(item, old[key], depth+1)
		}
		if err != nil {
			return nil, below(object.Segment{Key: key}, err)
		}
	}
	return content, nil
}

func (e *exporter) exportList(value []any, was any, depth int) (any, error) {
	old, _ := was.([]any)
	list := make([]any, len(value))
	for i, item := range value {
		var before any
		if i < len(old) {
			before = old[i]
		}
		var err error
		if list[i], err = e.export(item, before, depth+1); err != nil {
			return nil, below(object.Segment{Index: i, Is: object.IsIndex}, err)
		}
	}
	return list, nil
}

// exportGo takes what a Go func may well store: a []string, an int32, a struct of the API.
func (e *exporter) exportGo(value any, depth int) (any, error) {
	var decoded any
	data, err := json.Marshal(value)
	if err == nil && reflect.ValueOf(value).CanUint() {
		return exportNumber(json.Number(data))
	}
	if err != nil || kjson.Unmarshal(data, &decoded) != nil {
		return nil, &badValue{what: fmt.Sprintf("a %T that JSON cannot hold", value)}
	}
	return e.export(decoded, nil, depth)
}

func below(segment object.Segment, err error) error {
	if bad, ok := errors.AsType[*badValue](err); ok {
		bad.path = slices.Insert(bad.path, 0, segment)
	}
	return err
}

func exportFloat(number float64) (any, error) {
	switch {
	case math.IsNaN(number) || math.IsInf(number, 0):
		return nil, &badValue{what: "NaN or an infinity, which JSON cannot hold,"}
	case number == math.Trunc(number) && math.Abs(number) < 1<<63:
		return int64(number), nil
	}
	return number, nil
}

func exportNumber(number json.Number) (any, error) {
	if whole, err := number.Int64(); err == nil {
		return whole, nil
	}
	if fraction, err := number.Float64(); err == nil && strings.ContainsAny(string(number), ".eE") {
		return exportFloat(fraction)
	}
	return nil, &badValue{what: "a number that does not fit in 64 bits"}
}

// withoutNulls returns a copy in which no key holds null.
func withoutNulls(value any) any {
	switch value := value.(type) {
	case map[string]any:
		content := make(map[string]any, len(value))
		for key, item := range value {
			if item != nil {
				content[key] = withoutNulls(item)
			}
		}
		return content
	case []any:
		list := make([]any, len(value))
		for i, item := range value {
			list[i] = withoutNulls(item)
		}
		return list
	}
	return value
}
