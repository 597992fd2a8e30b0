package store

import (
	"context"
	"errors"
	"slices"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/write"
)

// Selection is the objects of a Collection that one piece of work is for.
type Selection struct {
	Collection
	// Label says what the work is. Without one it shows no progress.
	Label string
	Tally *fault.Tally
	// Where, if set, is asked of each object, and again whenever that is read anew.
	Where func(context.Context, object.Object) (bool, error)
	// Filter, if set, takes the place of Where. It sees only what a list shows, and that before conversion is proven,
	// so an object that it does not want costs no request. With MetadataOnly, the list shows no more.
	Filter       func(listed kube.Item) (matched, wanted bool)
	MetadataOnly bool
	// SameUID passes over an object that has taken the name of the listed one.
	SameUID bool

	// Preview, if set, returns the write that an object will get, or nil. The check that comes before the first write
	// then covers those too, if conversion or admission could lose something, or if PreviewAll is set.
	Preview    func(context.Context, kube.Item) (*write.Request, error)
	PreviewAll bool
	// Checked, if set, is called between that check and the first visit.
	Checked func(context.Context) error
}

// Wants reports whether a listed object is to be visited.
func (s Selection) Wants(listed kube.Item) bool {
	if s.Filter == nil {
		return true
	}
	_, wanted := s.Filter(listed)
	return wanted
}

// Admits is Wants, and counts the object if Filter matches it.
func (s Selection) Admits(listed kube.Item) bool {
	if s.Filter == nil {
		return true
	}
	matched, wanted := s.Filter(listed)
	if matched {
		s.Tally.Matched.Add(1)
	}
	return wanted
}

// Each calls work on every selected object. After a conflict it reads the object again, and calls work again if it
// is still selected. An object that is refused does not hold up the others, and is in the Tally.
func Each(ctx context.Context, s Selection, work kube.Visit) error {
	return s.Walk(ctx, s, func(ctx context.Context, listed kube.Item) error {
		counted := s.Filter != nil
		reread := func() (kube.Item, error) { return s.Get(ctx, listed.Namespace(), listed.Name()) }
		return kube.RetryOnConflict(ctx, listed, reread, func(item kube.Item) error {
			if s.SameUID && item.UID() != listed.UID() {
				return nil
			}
			if s.Where != nil {
				if selected, err := s.Where(ctx, item.Object); err != nil || !selected {
					return err
				}
			}
			if !counted {
				counted = true
				s.Tally.Matched.Add(1)
			}
			return work(ctx, item)
		})
	})
}

// Mutator says how objects change. Only Change is required.
type Mutator struct {
	Change Func
	// Edit, Reapply and Rewrite are those of each Request. With Rewrite an object is written even if it does not change.
	Edit    *write.Edit
	Reapply Func
	Rewrite bool
	// HandOver and Redo are those of each Request too.
	HandOver bool
	Redo     Func
	// Convert takes the place of Change where that sets .apiVersion. It gets the object as read at the new version.
	Convert Func
	// Removed is that of the Query's Safety.
	Removed []object.Path
	// Write takes the place of the Collection's, for a change that takes more than one.
	Write func(context.Context, Request) (kube.Item, error)
	// Done is told of each object that was changed.
	Done func(object.Mutation)
}

// Mutate changes every selected object.
func Mutate(ctx context.Context, s Selection, m Mutator) error {
	return Each(ctx, s, func(ctx context.Context, item kube.Item) error {
		changed, err := m.apply(ctx, s.Collection, item)
		if changed {
			s.Tally.Changed.Add(1)
		}
		return err
	})
}

// MutateOne changes the named object, if it exists.
func MutateOne(ctx context.Context, c Collection, namespace, name string, m Mutator) error {
	read := func() (kube.Item, error) { return c.Get(ctx, namespace, name) }
	return kube.Reread(ctx, read, func(item kube.Item) error {
		_, err := m.apply(ctx, c, item)
		return err
	})
}

func (m Mutator) apply(ctx context.Context, c Collection, base kube.Item) (changed bool, err error) {
	before := base.Object
	after, err := m.Change(ctx, before)
	if err != nil {
		return false, err
	}
	req := write.Request{Base: base, After: after, Edit: m.Edit, HandOver: m.HandOver, Redo: m.Redo, OwnersOnly: m.Rewrite}
	mustWrite := m.Rewrite
	var hidden Hidden
	if after.APIVersion() != before.APIVersion() {
		into, view, content, err := c.At(ctx, base, after.APIVersion())
		if err == nil && into != nil {
			// The other version may not show what the edit removes. Only a write there takes it out.
			mustWrite = mustWrite || slices.ContainsFunc(object.Diff(before, after), func(change object.Change) bool {
				return change.Removed && change.Path.Under(m.Removed)
			})
			if req.After, err = m.Convert(ctx, content); err == nil {
				hidden, err = m.hiddenRemovals(ctx, object.Mutation{Before: before, After: after}, object.Mutation{Before: content, After: req.After})
			}
			c, req.Base, req.Original, before = into, view, content, content
		}
		if err != nil {
			return false, err
		}
	}
	if !mustWrite && object.Equal(before, req.After) {
		return false, nil
	}
	send := m.Write
	if send == nil {
		send = c.Write
	}
	_, err = send(ctx, Request{Request: req, Source: before, Rewrite: m.Rewrite, Reapply: m.Reapply, Hidden: hidden})
	if errors.Is(err, write.ErrUnchanged) {
		return false, nil
	}
	if err == nil && m.Done != nil {
		m.Done(object.Mutation{Before: before, After: req.After})
	}
	return err == nil, err
}

// All calls visit for every object of a Collection, maybe many at once. Any refusal fails it.
func All(ctx context.Context, c Collection, label string, visit kube.Visit) error {
	var tally fault.Tally
	err := c.Walk(ctx, Selection{Collection: c, Label: label, Tally: &tally}, visit)
	return fault.Join(err, tally.Err())
}

// First returns the name of one object that passes a test, or "". test may be nil.
func First(ctx context.Context, c Collection, test func(object.Object) bool) (string, error) {
	err := All(ctx, c, "", func(_ context.Context, item kube.Item) error {
		if test == nil || test(item.Object) {
			return found(item.String())
		}
		return nil
	})
	if name, ok := errors.AsType[found](err); ok {
		return string(name), nil
	}
	return "", err
}

type found string

func (f found) Error() string { return "found " + string(f) }
