package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/roundtrip"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/pkg/report"
)

// reading is what the API server shows of one live object.
type reading struct {
	ref        object.Object
	views      map[string]object.Object
	roundTrips []roundTrip
	failures   []failure
	// skipped says that a dry-run was refused, or that the object kept changing.
	skipped bool
}

// checkLive takes live objects through the API server.
func (c *checker) checkLive(ctx context.Context, refs []object.Object) error {
	done := func() {}
	if c.opts.Progress != nil && len(refs) > 0 {
		meter := c.opts.Progress("verifying " + c.def.Spec.Names.Plural)
		defer meter.Close()
		meter.SetTotal(len(refs))
		done = meter.Done
	}
	for chunk := range slices.Chunk(refs, workers) {
		readings := make([]reading, len(chunk))
		errs := inParallel(len(chunk), func(i int) error { return c.server.read(ctx, chunk[i], &readings[i]) })
		for i, err := range errs {
			if err == nil {
				err = c.recordReading(ctx, &readings[i])
			}
			if err != nil {
				return fmt.Errorf("%s: %w", chunk[i], err)
			}
			done()
		}
	}
	return nil
}

func (c *checker) recordReading(ctx context.Context, r *reading) error {
	// Each look at the cache is a request more, and a stale cache is stale for most objects.
	const cachedLooks = 5
	for _, f := range r.failures {
		c.recordFailure(f, subjectOf(fromCluster, r.ref), nil)
	}
	for _, t := range r.roundTrips {
		if _, err := c.recordRoundTrip(c.withDirectBack(ctx, t), fromCluster); errors.Is(err, kube.ErrConflict) {
			r.skipped = true
		} else if err != nil {
			return err
		}
	}
	switch {
	case r.skipped:
		c.tally.liveSkipped++
	case len(r.roundTrips)+len(r.failures) > 0:
		c.tally.live++
	}
	if c.def.HasWebhook() && c.tally.live+c.tally.liveSkipped <= cachedLooks {
		c.checkCache(ctx, r)
	}
	return nil
}

var errMoved = errors.New("the object changed meanwhile")

// read fills in a reading. It starts again if the object changes between two requests.
func (s *server) read(ctx context.Context, ref object.Object, r *reading) error {
	const tries = 4
	for range tries {
		*r = reading{ref: ref, views: map[string]object.Object{}}
		if err := s.readOnce(ctx, r); !errors.Is(err, errMoved) {
			return err
		}
	}
	*r = reading{ref: ref, skipped: true}
	return nil
}

func (s *server) readOnce(ctx context.Context, r *reading) error {
	absorb := func(err error) error {
		switch f, failed := asFailure(err); {
		case failed:
			r.failures = append(r.failures, f)
		case kube.IsConflict(err) || kube.IsNotFound(err):
			return errMoved
		case rejected(err):
			r.skipped = true
		default:
			return err
		}
		return nil
	}
	// A GET is converted afresh, where a list may come from the cache. At the version in which the object
	// is stored it is the truth, whatever the webhook does.
	revision := ""
	for _, version := range s.def.Served() {
		view, err := s.get(ctx, version, r.ref)
		switch {
		case err != nil:
			if err := absorb(err); err != nil {
				return err
			}
		case view == nil:
			return nil // deleted
		case revision != "" && view.ResourceVersion() != revision:
			return errMoved
		default:
			r.views[version], revision = view, view.ResourceVersion()
		}
	}
	storage := s.def.Storage()
	for _, version := range s.def.Served() {
		view, stored := r.views[version], r.views[storage]
		if version == storage || view == nil {
			continue
		}
		// With every object stored in one version, a label that another view lacks was lost on the way there.
		if stored != nil && len(s.def.OldStored()) == 0 {
			oneWay := roundTrip{direction: direction{storage, version}, original: stored, converted: view}
			r.roundTrips = append(r.roundTrips, oneWay)
		}
		back, err := s.dryRewrite(ctx, view)
		if err != nil {
			if err := absorb(err); err != nil {
				return err
			}
			continue
		}
		t := roundTrip{direction: direction{version, storage}, original: view, converted: stored, back: back,
			dryRuns: roundtrip.Probe(ctx, s.client, kube.ResourceOf(s.def, version), view)}
		if stored != nil {
			t.control = func() (before, after object.Object, err error) {
				after, err = s.dryRewrite(ctx, stored)
				return stored, after, err
			}
		}
		r.roundTrips = append(r.roundTrips, t)
	}
	return nil
}

// dryRewrite returns a live object as it would read after a write that changes nothing.
func (s *server) dryRewrite(ctx context.Context, view object.Object) (object.Object, error) {
	version := versionOf(view)
	var forbidden error
	back, err := roundtrip.Through(kube.ResourceOf(s.def, version), view, func(patch []byte, status bool) (object.Object, error) {
		back, err := s.dryPatch(ctx, version, fromCluster, view, types.MergePatchType, patch, status)
		if kube.IsForbidden(err) {
			forbidden = err // It ends the check, where a rejection only skips the object.
		}
		return back, err
	})
	return back, cmp.Or(forbidden, err)
}

// checkCache compares fresh views with the watch cache, which keeps what an earlier webhook answered.
func (c *checker) checkCache(ctx context.Context, r *reading) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second) // A cache that is not ready holds nothing stale.
	defer cancel()
	for _, version := range c.def.Served() {
		fresh := r.views[version]
		if fresh == nil {
			continue
		}
		cached, _ := roundtrip.Stale(ctx, c.server.client.Once(), kube.ResourceOf(c.def, version), fresh)
		if cached == nil {
			continue
		}
		lacking := slices.DeleteFunc(c.tolerance(version).Lost(fresh, cached), func(leaf object.Leaf) bool {
			_, has := cached.Get(leaf.Path) // A value that merely differs may be a time of conversion.
			return has
		})
		if len(lacking) > 0 {
			c.record(problem{severity: report.Warning, code: staleCache, direction: direction{version, version}, message: fmt.Sprintf(
				"the API server's cache of %s at %s lacks %s, which the webhook now keeps. Lists show that loss, and writes store it. "+
					"Change anything in the CRD's spec, such as a description, so that the server forgets its cached conversions",
				c.def.Spec.Names.Plural, version, compare.Paths(lacking)), quoted: true}, subjectOf(fromCluster, r.ref))
		}
	}
}
