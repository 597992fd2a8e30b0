package verify

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/pkg/report"
)

const (
	// These bound the objects and the bytes that are listed, for each live object that is to be checked.
	listedPerLive = 20
	bytesPerLive  = 160 << 10
	// A direct review has at most so many objects and bytes.
	batchObjects, batchBytes = 100, 1 << 20
	// workers is how many requests are in flight. A check is no reason to load a production cluster.
	workers = 8
)

// listLive lists the first objects at every served version. That shows whether lists work, and gives the objects
// to choose from. With the direct route, all that it lists are converted as well.
func (c *checker) listLive(ctx context.Context) (*population, error) {
	seen := newPopulation(c.def)
	// The storage version first: it is the one that a broken webhook is least likely to keep from listing.
	versions := c.def.Served()
	if i := slices.Index(versions, c.def.Storage()); i > 0 {
		versions[0], versions[i] = versions[i], versions[0]
	}
	for _, namespace := range orAll(c.opts.Namespaces) {
		listed := false
		for _, version := range versions {
			see := seen.add
			if listed {
				see = nil
			}
			query := kube.Query{Resource: kube.ResourceOf(c.def, version), Namespace: namespace}
			query.MetadataOnly = listed && c.direct == nil
			last, total, err := c.listStart(ctx, query, see)
			f, failed := asFailure(err)
			switch {
			case failed:
				err = c.findUnconvertible(ctx, query, last, f)
			case rejected(err) && kube.IsConversion(err):
				c.record(problem{severity: report.Error, code: listFails, message: err.Error()}, subject{})
				err = nil
			case err == nil && !listed:
				listed, c.tally.total = true, c.tally.total+total
			}
			if err != nil {
				return nil, err
			}
		}
	}
	c.tally.listed = len(seen.members)
	c.tally.total = max(c.tally.total, c.tally.listed)
	return seen, nil
}

// listStart reads the start of a list. It returns the last object that it read, and the length of the whole list.
func (c *checker) listStart(ctx context.Context, query kube.Query, see func(kube.Item)) (last object.Object, total int, err error) {
	share := max(c.opts.Live/len(orAll(c.opts.Namespaces)), 1)
	objects, size, thorough := listedPerLive*share, bytesPerLive*share, false
	pager := kube.NewPager(c.server.client.Once(), query)
	for !pager.Done() {
		page, err := c.nextPage(ctx, pager, query)
		if err != nil {
			return last, 0, err
		}
		var batch []object.Object
		for i, weight := 0, 0; i < len(page); i++ {
			item, err := query.Resource.Item(page[i])
			if err != nil {
				return last, 0, err
			}
			if last = item.Object; objects <= 0 || size <= 0 {
				continue
			}
			objects, size, weight = objects-1, size-len(item.Raw), weight+len(item.Raw)
			if batch = append(batch, item.Object); see != nil {
				see(item)
			}
			if len(batch) == batchObjects || weight >= batchBytes {
				if err := c.directLive(ctx, batch); err != nil {
					return last, 0, err
				}
				batch, weight = nil, 0
			}
		}
		if err := c.directLive(ctx, batch); err != nil {
			return last, 0, err
		}
		// The rest is read only if an object in it is known to fail.
		if (objects <= 0 || size <= 0) && !pager.Done() && !thorough {
			if thorough = c.cacheFails(ctx, query.Resource, last.Namespace()); !thorough {
				break
			}
		}
	}
	return last, pager.Total(), nil
}

func (c *checker) nextPage(ctx context.Context, pager *kube.Pager, query kube.Query) (page []json.RawMessage, err error) {
	next := func(*kube.Client, kube.Resource) (_ kube.Item, err error) {
		page, err = pager.Next(ctx)
		return kube.Item{}, err
	}
	_, err = c.server.askAndConfirm(ctx, query.Resource.Version(), fromCluster, next)
	return page, err
}

// cacheFails reports whether the watch cache of a version cannot fill because an object does not convert.
// A list "not older than" a revision, with no limit, is served from that cache alone, and recent servers say why it is not ready.
// With a namespace and a name it reads one key, should the server have no cache.
func (c *checker) cacheFails(ctx context.Context, resource kube.Resource, namespace string) bool {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second) // Older servers wait for the cache.
	defer cancel()
	_, err := c.server.client.Once().Do(ctx, kube.Request{Method: http.MethodGet, Path: resource.Path(namespace, ""), Bulk: true,
		Query: url.Values{"resourceVersion": {"1"}, "fieldSelector": {"metadata.name=upgrade-verify"}}})
	if err != nil && !kube.IsConversion(err) && !slices.Contains(c.tally.coldCaches, resource.Version()) {
		c.tally.coldCaches = append(c.tally.coldCaches, resource.Version())
	}
	return kube.IsConversion(err)
}

// findUnconvertible names the objects that make a list fail. They are in the page that follows last,
// so their names are taken from a version that lists, and each is read alone.
func (c *checker) findUnconvertible(ctx context.Context, query kube.Query, last object.Object, listed failure) error {
	const enough = 10
	version, plural := query.Resource.Version(), c.def.Spec.Names.Plural
	suspects, err := c.namesAfter(ctx, query, last)
	if err != nil {
		return err
	}
	p := problem{severity: report.Error, code: listFails, direction: direction{version, version}}
	found := 0
	for chunk := range slices.Chunk(suspects, 4*workers) {
		errs := inParallel(len(chunk), func(i int) error {
			_, err := c.server.get(ctx, version, chunk[i])
			return err
		})
		for i, err := range errs {
			if f, failed := asFailure(err); failed {
				found++
				p.quoted = true
				p.message = fmt.Sprintf("no list of %s at %s works while this cannot be converted, "+
					"and no controller can watch there: %s. %s, or change the object at a version that reads it",
					plural, version, f.cause.Cause, c.fix)
				c.record(p, subjectOf(fromCluster, chunk[i]))
				c.recordFailure(f, subjectOf(fromCluster, chunk[i]), nil)
			} else if err != nil && !rejected(err) {
				return err
			}
		}
		if found >= enough {
			break
		}
	}
	if found == 0 {
		p.message = fmt.Sprintf("listing %s at %s fails, and no other version lists the object at fault: %s. %s",
			plural, version, listed.cause.Cause, c.fix)
		c.record(p, subject{})
	}
	return nil
}

// namesAfter returns a page's worth of the objects that follow last, from whichever version lists most of them.
func (c *checker) namesAfter(ctx context.Context, query kube.Query, last object.Object) ([]object.Object, error) {
	const longestPage = 1000
	key := func(obj object.Object) string { return obj.Namespace() + "/" + obj.Name() }
	var most []object.Object
	for _, version := range c.def.Served() {
		if version == query.Resource.Version() {
			continue
		}
		other := kube.Query{Resource: kube.ResourceOf(c.def, version), Namespace: query.Namespace, MetadataOnly: true}
		var names []object.Object
		for pager := kube.NewPager(c.server.client.Once(), other); !pager.Done() && len(names) < longestPage; {
			page, err := c.nextPage(ctx, pager, other)
			if _, failed := asFailure(err); failed || rejected(err) {
				break
			} else if err != nil {
				return nil, err
			}
			for _, raw := range page {
				if item, err := other.Resource.Item(raw); err == nil && (last == nil || key(item.Object) > key(last)) {
					names = append(names, reference(item.Object))
				}
			}
		}
		if len(names) > len(most) {
			most = names
		}
	}
	return most, nil
}

// reference keeps only what names an object.
func reference(obj object.Object) object.Object {
	return object.Object{"apiVersion": obj.APIVersion(), "kind": obj.Kind(), "metadata": map[string]any{"namespace": obj.Namespace(), "name": obj.Name()}}
}

// inParallel calls work for each index below n, a few at a time, and returns the errors in that order.
func inParallel(n int, work func(i int) error) []error {
	errs := make([]error, n)
	var group errgroup.Group
	group.SetLimit(workers)
	for i := range n {
		group.Go(func() error {
			errs[i] = kube.Safely(func() error { return work(i) })()
			return nil
		})
	}
	_ = group.Wait() // No call returns an error.
	return errs
}
