package step

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/store"
)

// shelf is a store that counts its reads. Each object is as long as raw, and none exists if that is nil.
type shelf struct {
	store.Store
	store.Collection
	raw    []byte
	listed int
	reads  atomic.Int64
}

func (s *shelf) Open(context.Context, store.Query) (store.Collection, error) { return s, nil }

func (s *shelf) Lookup(_ context.Context, _, name string) (kube.Item, error) {
	if s.reads.Add(1); s.raw == nil {
		return kube.Item{}, nil
	}
	return kube.Item{Object: map[string]any{"apiVersion": "v1", "metadata": map[string]any{"name": name}}, Raw: s.raw}, nil
}

func (s *shelf) Walk(ctx context.Context, _ store.Selection, visit kube.Visit) error {
	s.reads.Add(1)
	for range s.listed {
		if err := visit(ctx, kube.Item{Object: map[string]any{}, Raw: s.raw}); err != nil {
			return err
		}
	}
	return nil
}

func (s *shelf) List(store.Query) store.Collection { return s }

func (s *shelf) reader() *reader {
	return newReader(&run{Env: Env{Store: s, Findings: &fault.Findings{}}, Step: &spec.Step{}})
}

func TestTenThousandObjectsThatAskTheSameCostOneRead(t *testing.T) {
	for name, s := range map[string]*shelf{"present": {raw: make([]byte, 100), listed: 3}, "absent": {}} {
		r := s.reader()
		var group errgroup.Group
		group.SetLimit(32)
		for range 10_000 {
			group.Go(func() error {
				if _, err := r.Lookup(t.Context(), "v1", "ConfigMap", "a", "b"); err != nil {
					return err
				}
				_, err := r.List(t.Context(), "v1", "ConfigMap", "a", "")
				return err
			})
		}
		if err := group.Wait(); err != nil || s.reads.Load() != 2 {
			t.Errorf("%s: a lookup and a list took %d reads (%v), want 2", name, s.reads.Load(), err)
		}
	}
}

func TestTheCacheIsBoundedAndKeepsWhatIsInUse(t *testing.T) {
	for _, test := range []struct {
		raw   []byte
		names int
	}{{make([]byte, 1<<20), 200}, {nil, 100_000}} {
		s := &shelf{raw: test.raw}
		r := s.reader()
		for i := range test.names {
			for _, name := range []string{"shared", fmt.Sprint(i)} {
				if _, err := r.Lookup(t.Context(), "v1", "ConfigMap", "a", name); err != nil {
					t.Fatal(err)
				}
			}
		}
		if kept := len(r.answers) * (len(test.raw) + entryBytes); kept > 2*cacheBytes || len(r.answers) != r.recent.Len() {
			t.Errorf("it keeps %d answers, of %d bytes in all", len(r.answers), kept)
		}
		if got := int(s.reads.Load()); got != test.names+1 {
			t.Errorf("%d reads, want %d", got, test.names+1)
		}
	}
}

func TestAListTooLargeToKeepEndsTheStep(t *testing.T) {
	s := &shelf{raw: make([]byte, 1<<20), listed: 17}
	_, err := s.reader().List(t.Context(), "v1", "ConfigMap", "", "")
	if fault.ExitCode(err) != fault.ExitRefused || fault.OneObject(err) {
		t.Errorf("got %v, want a refusal of the whole step", err)
	}
}
