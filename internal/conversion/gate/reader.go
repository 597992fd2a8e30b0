// Package gate proves, before the first write, that storing objects again loses nothing to conversion.
package gate

import (
	"context"

	"github.com/upgrade/upgrade/internal/kube"
)

// Reader gives the views of one resource's objects on which a write may be based. It is safe for concurrent use.
type Reader interface {
	// Check proves that none of the objects that the query selects would lose data. skip passes over those that
	// will not be written. each, if set, adds a check of the caller's own.
	Check(ctx context.Context, query kube.Query, skip func(kube.Item) bool, each kube.Visit) error
	// Walk visits the listed objects. Pass each through Proven before relying on its content.
	Walk(ctx context.Context, label string, query kube.Query, visit kube.Visit) error
	// Proven returns the view of a listed object that may be written. It does not exist if the object is gone.
	Proven(ctx context.Context, listed kube.Item) (kube.Item, error)
	// Get reads an object afresh, as Proven would give it.
	Get(ctx context.Context, namespace, name string) (kube.Item, error)
}

// Plain is the Reader for a resource whose conversion can lose nothing.
type Plain struct {
	Env      *Env
	Resource kube.Resource
}

// Check implements Reader.
func (p Plain) Check(ctx context.Context, query kube.Query, skip func(kube.Item) bool, each kube.Visit) error {
	if each == nil {
		return nil
	}
	found := &losses{env: p.Env}
	return found.err(p.Walk(ctx, "checking "+p.Resource.Plural, query, func(ctx context.Context, item kube.Item) error {
		if skip(item) {
			return nil
		}
		return found.absorb(item.String(), each(ctx, item))
	}))
}

// Walk implements Reader.
func (p Plain) Walk(ctx context.Context, label string, query kube.Query, visit kube.Visit) error {
	return p.Env.Walk(ctx, label, query, visit)
}

// Proven implements Reader.
func (Plain) Proven(_ context.Context, listed kube.Item) (kube.Item, error) { return listed, nil }

// Get implements Reader.
func (p Plain) Get(ctx context.Context, namespace, name string) (kube.Item, error) {
	return p.Env.Client.Get(ctx, p.Resource, namespace, name)
}

// Converted is the Reader for a version that a webhook makes from the storage version. Gate may be nil.
type Converted struct {
	Plain
	Gate *Gate
}

// Check implements Reader.
func (c Converted) Check(ctx context.Context, query kube.Query, skip func(kube.Item) bool, each kube.Visit) error {
	if c.Gate == nil {
		return c.Plain.Check(ctx, query, skip, each)
	}
	return c.Gate.Check(ctx, query, skip, each)
}

// Proven implements Reader. A list may come from the watch cache, as converted by an earlier webhook.
func (c Converted) Proven(ctx context.Context, listed kube.Item) (kube.Item, error) {
	return c.Get(ctx, listed.Namespace(), listed.Name())
}
