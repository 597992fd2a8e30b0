package fault

import (
	"slices"
	"strings"
	"sync"
)

// Mask stands for a value that must not be shown.
const Mask = "(hidden)"

const (
	// A shorter value turns up in other text by chance. A longer one fits in no name and no key.
	minHidden, maxHidden = 6, 320
	maxHiddenValues      = 200_000
)

// Hidden is a set of values to keep out of text. Messages leave out the values of an object that may hold a Secret's,
// but they do quote names and keys, and an expression can make those from a Secret too.
// The zero value is ready to use, and it is safe for concurrent use.
type Hidden struct {
	mu sync.RWMutex
	// byStart holds the values in lower case, which a name must be in, under their first minHidden bytes.
	byStart map[string][]string
	// short holds the values that are only ever compared whole.
	short map[string]bool
	count int
}

// Add hides a value from now on, unless it is part of public, a text that is in plain sight anyway.
func (h *Hidden) Add(value, public string) {
	value = strings.TrimSpace(value)
	if value == "" || len(value) > maxHidden {
		return
	}
	if value = lowerASCII(value); strings.Contains(lowerASCII(public), value) {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byStart == nil {
		h.byStart, h.short = map[string][]string{}, map[string]bool{}
	}
	if len(value) < minHidden {
		if len(h.short) < maxHiddenValues {
			h.short[value] = true
		}
		return
	}
	alike := h.byStart[value[:minHidden]]
	if i, known := slices.BinarySearch(alike, value); !known && h.count < maxHiddenValues {
		h.byStart[value[:minHidden]] = slices.Insert(alike, i, value)
		h.count++
	}
}

// IsShort reports whether text is a hidden value that is too short for Scrub to look for.
func (h *Hidden) IsShort(text string) bool {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return h.short[lowerASCII(text)]
}

// Scrub puts Mask in the place of each hidden value.
func (h *Hidden) Scrub(text string) string {
	h.mu.RLock()
	defer h.mu.RUnlock()
	if h.count == 0 {
		return text
	}
	var out strings.Builder
	lower := lowerASCII(text)
	for i := 0; i < len(text); {
		longest := 0
		for _, value := range h.byStart[lower[i:min(i+minHidden, len(lower))]] {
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
