package testenv

import (
	"slices"
	"strings"
	"testing"
)

// Want fails the test at once unless the process exited with code, and its output holds every text.
func (r Result) Want(t testing.TB, code int, texts ...string) Result {
	t.Helper()
	if r.Code != code {
		t.Fatalf("want exit %d, got %s", code, r)
	}
	for _, text := range texts {
		if !strings.Contains(r.Output()+r.Report.Error, text) {
			t.Fatalf("want %q in the output of %s", text, r)
		}
	}
	return r
}

// Changed returns the keys that were written, added or deleted between two snapshots, sorted.
func (before Revisions) Changed(after Revisions) []string {
	var keys []string
	for key, revision := range before {
		if after[key] != revision {
			keys = append(keys, key)
		}
	}
	for key := range after {
		if _, ok := before[key]; !ok {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// WantSame fails the test if anything was written between two snapshots.
func (before Revisions) WantSame(t testing.TB, after Revisions) {
	t.Helper()
	if keys := before.Changed(after); len(keys) > 0 {
		t.Fatalf("want no write, but %d keys changed in etcd: %v", len(keys), keys[:min(len(keys), 5)])
	}
}
