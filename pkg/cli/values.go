package cli

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/webhook"
	"github.com/upgrade/upgrade/internal/migrate/jq"
	"github.com/upgrade/upgrade/internal/migrate/spec"
)

// value is a flag that is checked as it is parsed, so that a bad one is named with its flag or its variable.
type value struct {
	kind, text string
	parse      func(string) error
}

func (v *value) Type() string   { return v.kind }
func (v *value) String() string { return v.text }

func (v *value) Set(text string) error {
	v.text = text
	return v.parse(text)
}

// repeated is a flag that may be given many times.
type repeated struct {
	value
	// given holds each value as it was written.
	given []string
	// postponed leaves it to the command to call parse.
	postponed bool
}

func (r *repeated) Set(text string) error {
	r.given = append(r.given, text)
	if r.postponed {
		return nil
	}
	return r.parse(text)
}

func single[T any](into *T, kind, initial string, parse func(string) (T, error)) pflag.Value {
	return &value{kind: kind, text: initial, parse: func(text string) error {
		parsed, err := parse(text)
		if err == nil {
			*into = parsed
		}
		return err
	}}
}

func each[T any](into *[]T, kind string, parse func(string) (T, error)) *repeated {
	return &repeated{value: value{kind: kind, parse: func(text string) error {
		parsed, err := parse(text)
		*into = append(*into, parsed)
		return err
	}}}
}

// list is a repeatable flag whose values hold no comma, so that commas can separate them too.
func list[T any](into *[]T, kind string, parse func(string) (T, error)) pflag.Value {
	flag := each(into, kind, parse)
	one := flag.parse
	flag.parse = func(text string) error {
		for part := range strings.SplitSeq(text, ",") {
			if err := one(strings.TrimSpace(part)); err != nil {
				return err
			}
		}
		return nil
	}
	return flag
}

// choice is a flag that takes one of some words. The first is the default.
func choice[T ~string](into *T, words ...T) pflag.Value {
	*into = words[0]
	var names []string
	for _, word := range words {
		names = append(names, string(word))
	}
	return single(into, strings.Join(names, "|"), names[0], func(text string) (T, error) {
		if !slices.Contains(names, text) {
			return "", fmt.Errorf("want %s", strings.Join(names, " or "))
		}
		return T(text), nil
	})
}

func duration(into *time.Duration, initial, least time.Duration) pflag.Value {
	*into = initial
	shown := ""
	if initial > 0 {
		shown = initial.String()
	}
	return single(into, "DURATION", shown, func(text string) (time.Duration, error) {
		d, err := time.ParseDuration(text)
		if err != nil || d < least {
			return 0, fmt.Errorf("want a duration such as 90s or 5m, of at least %s", least)
		}
		return d, nil
	})
}

func atLeast(into *int, initial, least int) pflag.Value {
	*into = initial
	return single(into, "N", strconv.Itoa(initial), func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < least {
			return 0, fmt.Errorf("want a whole number of at least %d", least)
		}
		return n, nil
	})
}

func rateValue(into *float64) pflag.Value {
	return single(into, "N", "", func(text string) (float64, error) {
		n, err := strconv.ParseFloat(text, 64)
		if err != nil || n < 0 || math.IsNaN(n) || math.IsInf(n, 0) {
			return 0, errors.New("want a number, or 0 for no limit")
		}
		return n, nil
	})
}

func versionValue(into *uint64) pflag.Value {
	return single(into, "VERSION", "", func(text string) (uint64, error) {
		version, err := spec.ParseVersion(text)
		if err == nil && version == 0 {
			err = errors.New("versions start at 1")
		}
		return version, err
	})
}

// checked makes a parser of a check.
func checked(check func(string) error) func(string) (string, error) {
	return func(text string) (string, error) { return text, check(text) }
}

// optional is a flag for checked text. An empty value stands for none, as an empty variable does.
func optional(into *string, kind string, check func(string) error) pflag.Value {
	return single(into, kind, "", func(text string) (string, error) {
		if text == "" {
			return "", nil
		}
		return text, check(text)
	})
}

func webhookURL(into *string) pflag.Value {
	return single(into, "URL", "", func(text string) (string, error) {
		_, err := webhook.ParseURL(text)
		return text, err
	})
}

// params is the flag for KEY=VALUE.
func params(into *map[string]string) pflag.Value {
	return &repeated{value: value{kind: "KEY=VALUE", parse: func(text string) error {
		key, val, ok := strings.Cut(text, "=")
		if !ok || key == "" {
			return errors.New("want KEY=VALUE")
		}
		if *into == nil {
			*into = map[string]string{}
		}
		(*into)[key] = val
		return spec.CheckParamName(key)
	}}}
}

func parseText(text string) (string, error) {
	if text == "" {
		return "", errors.New("it is empty")
	}
	return text, nil
}

// renames is the flag for FROM=TO. As in a file, where FROM is the key of a map, one path has one target.
func renames(into *[]object.Rename) pflag.Value {
	return each(into, "FROM=TO", func(text string) (object.Rename, error) {
		rename, err := parseRename(text)
		for _, earlier := range *into {
			if err == nil && slices.Equal(earlier.From, rename.From) && !slices.Equal(earlier.To, rename.To) {
				err = fmt.Errorf("%s is renamed to %s already", earlier.From, earlier.To)
			}
		}
		return rename, err
	})
}

func parseRename(text string) (object.Rename, error) {
	// A path begins with a dot, and a quoted key may hold "=".
	for i := range len(text) {
		if strings.HasPrefix(text[i:], "=.") {
			from, errFrom := object.ParsePath(text[:i])
			to, errTo := object.ParsePath(text[i+1:])
			if errFrom == nil && errTo == nil {
				rename := object.Rename{From: from, To: to}
				return rename, rename.Check()
			}
		}
	}
	return object.Rename{}, errors.New("want two paths, as in .spec.size=.spec.replicas")
}

func parseChild(text string) (spec.Kind, error) {
	i := strings.LastIndexByte(text, '/')
	if i <= 0 || i == len(text)-1 {
		return spec.Kind{}, errors.New("want an apiVersion and a kind, as in v1/Secret or apps/v1/Deployment")
	}
	child := spec.Kind{APIVersion: text[:i], Kind: text[i+1:]}
	return child, cmp.Or(jq.CheckAPIVersion(child.APIVersion), jq.CheckKind(child.Kind))
}
