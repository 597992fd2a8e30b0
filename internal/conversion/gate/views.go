package gate

import (
	"context"
	"encoding/json"

	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
)

// companion follows a walk through the same list at another version. Both lists are in the order of etcd's keys,
// so it holds one page. Whatever it fails to pair up is read by a GET instead.
type companion struct {
	resource kube.Resource
	pager    *kube.Pager
	page     []json.RawMessage
	next     kube.Item
	broken   bool
}

func etcdKey(item kube.Item) string { return item.Namespace() + "/" + item.Name() }

// seek returns the companion's view of an object, which does not exist if it has none.
func (c *companion) seek(ctx context.Context, item kube.Item) (kube.Item, error) {
	key := etcdKey(item)
	for !c.next.Exists() || etcdKey(c.next) < key {
		var err error
		switch {
		case len(c.page) > 0:
			c.next, err = c.resource.Item(c.page[0])
			c.page[0], c.page = nil, c.page[1:]
		case c.broken || c.pager.Done():
			return kube.Item{}, nil
		default:
			if c.page, err = c.pager.Next(ctx); kube.IsConversion(err) && fault.OneObject(err) {
				c.broken, err = true, nil
			}
		}
		if err != nil {
			return kube.Item{}, err
		}
	}
	if etcdKey(c.next) != key {
		return kube.Item{}, nil
	}
	return c.next, nil
}

// paired turns a visit that wants an object's old views into the first stage of a walk.
func (g *Gate) paired(query kube.Query, skip func(kube.Item) bool, visit func(context.Context, kube.Item, map[string]kube.Item) error) func(context.Context, kube.Item) (kube.Visit, error) {
	companions := map[string]*companion{}
	for _, version := range g.served {
		query.Resource = kube.ResourceOf(g.def, version)
		companions[version] = &companion{resource: query.Resource, pager: kube.NewPager(g.env.Client, query)}
	}
	return func(ctx context.Context, item kube.Item) (kube.Visit, error) {
		if skip(item) {
			return nil, nil
		}
		views := map[string]kube.Item{}
		for version, c := range companions {
			var err error
			if views[version], err = c.seek(ctx, item); err != nil {
				return nil, err
			}
		}
		return func(ctx context.Context, item kube.Item) error { return visit(ctx, item, views) }, nil
	}
}

// walk visits the objects at the storage version. Where one object that cannot be converted spoils that list,
// it lists at an old version instead, so that the object can be named and the others handled.
func (g *Gate) walk(ctx context.Context, label string, query kube.Query, prepare func(context.Context, kube.Item) (kube.Visit, error)) error {
	var last string
	note := func(ctx context.Context, item kube.Item) (kube.Visit, error) {
		last = etcdKey(item)
		return prepare(ctx, item)
	}
	err := g.env.WalkInOrder(ctx, label, query, note)
	for _, version := range g.served {
		if !kube.IsListError(err) || !kube.IsConversion(err) || !fault.OneObject(err) {
			break
		}
		done := last
		query.Resource = kube.ResourceOf(g.def, version)
		err = g.env.WalkInOrder(ctx, label, query, func(ctx context.Context, item kube.Item) (kube.Visit, error) {
			if etcdKey(item) <= done {
				return nil, nil
			}
			return note(ctx, item)
		})
	}
	return err
}
