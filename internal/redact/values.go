// Package redact keeps the values of Secrets out of messages, diffs and reports.
package redact

import (
	"encoding/base64"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/upgrade/upgrade/internal/api/object"
)

// Mask stands for a value that must not be shown.
const Mask = "(hidden)"

const (
	// A shorter value turns up in other text by chance. A longer one fits in no name and no key.
	minHidden, maxHidden = 6, 320
	maxHiddenValues      = 200_000
)

// Values is a set of values to keep out of text. Messages leave out the values of an object that may hold a Secret's,
// but they do quote names and keys, and an expression can make those from a Secret too.
// The zero value is ready to use, and it is safe for concurrent use.
type Values struct {
	mu sync.RWMutex
	// byStart holds the values in lower case, which a name must be in, under their first minHidden bytes.
	byStart map[string][]string
	// short holds the values that are only ever compared whole.
	short map[string]bool
	count int
}

// Add hides a value from now on, unless it is part of public, a text that is in plain sight anyway.
func (v *Values) Add(value, public string) {
	value = strings.TrimSpace(value)
	if value == "" || len(value) > maxHidden {
		return
	}
	if value = lowerASCII(value); strings.Contains(lowerASCII(public), value) {
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.byStart == nil {
		v.byStart, v.short = map[string][]string{}, map[string]bool{}
	}
	if len(value) < minHidden {
		if len(v.short) < maxHiddenValues {
			v.short[value] = true
		}
		return
	}
	alike := v.byStart[value[:minHidden]]
	if i, known := slices.BinarySearch(alike, value); !known && v.count < maxHiddenValues {
		v.byStart[value[:minHidden]] = slices.Insert(alike, i, value)
		v.count++
	}
}

// IsShort reports whether text is a hidden value that is too short for Scrub to look for.
func (v *Values) IsShort(text string) bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.short[lowerASCII(text)]
}

// Scrub puts Mask in the place of each hidden value.
func (v *Values) Scrub(text string) string {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if v.count == 0 {
		return text
	}
	var out strings.Builder
	lower := lowerASCII(text)
	for i := 0; i < len(text); {
		longest := 0
		for _, value := range v.byStart[lower[i:min(i+minHidden, len(lower))]] {
			if strings.HasPrefix(lower[i:], value) {
				longest = len(value) // They are sorted, so a longer match comes later.
			}
		}
		if longest > 0 {
			out.WriteString(Mask)
		} else {
			out.WriteByte(text[i])
		}
		i += max(longest, 1)
	}
	return out.String()
}

// lowerASCII keeps every byte in its place, which strings.ToLower does not.
func lowerASCII(text string) string {
	lower := []byte(text)
	for i, b := range lower {
		if 'A' <= b && b <= 'Z' {
			lower[i] += 'a' - 'A'
		}
	}
	return string(lower)
}

// AddSecret hides the values of an object that an expression gets to see, if it is a Secret.
func (v *Values) AddSecret(obj object.Object) {
	if !obj.IsSecret() {
		return
	}
	data := obj.FoldStringData().Map("data")
	// Hiding the word "secret" or "password" would garble messages, and give the value away.
	public := obj.String() + " " + strings.Join(slices.Collect(maps.Keys(data)), " ")
	for key := range data {
		plain, _ := base64.StdEncoding.DecodeString(data.Text(key))
		v.Add(string(plain), public)
		v.Add(strings.TrimRight(data.Text(key), "="), public)
	}
}

// AddName hides the name of an object that was made from source, if that name is a Secret's value of a few letters.
func (v *Values) AddName(obj, source object.Object) {
	if obj.Name() != source.Name() && v.IsShort(obj.Name()) || obj.Namespace() != source.Namespace() && v.IsShort(obj.Namespace()) {
		v.Add(obj.String(), "")
	}
}

// ScrubError takes the hidden values out of an error, which may be nil.
func (v *Values) ScrubError(err error) error {
	if err == nil {
		return nil
	}
	return Reword(err, v.Scrub(err.Error()))
}

// Reword returns an error that has the class of err, and another text.
func Reword(err error, text string) error { return reworded{err, text} }

type reworded struct {
	cause error
	text  string
}

func (r reworded) Error() string { return r.text }
func (r reworded) Unwrap() error { return r.cause }

// IsSecretKey reports whether the values below a key of a Secret must not be shown.
// kubectl's annotation holds a copy of all of them.
func IsSecretKey(key string) bool {
	return slices.Contains([]string{"data", "stringData", "kubectl.kubernetes.io/last-applied-configuration"}, key)
}
