package write

import (
	"cmp"
	"context"
	"slices"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/gate"
	"github.com/upgrade/upgrade/internal/conversion/verdict"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
)

// strategy is what depends on how the server converts a resource between versions.
type strategy interface {
	// prepare refuses a loss that neither a dry-run nor the answer would show, and returns the object to send.
	prepare(ctx context.Context, u *update) (object.Object, error)
	relabel(obj object.Object, stale func(version string) bool) object.Object
	// views returns the views of an object that together hold all that can be read of it, the oldest first.
	views(ctx context.Context, base kube.Item) ([]object.Object, error)
	// widen returns base with the stored fields that its version lacks, as far as they are one document.
	widen(ctx context.Context, base kube.Item, matched object.Object) (object.Object, error)
	convert(obj object.Object) (object.Object, bool)
}

// converter is the strategy of a custom resource.
type converter interface {
	strategy
	// lostAtThisVersion lists what the storage version holds that a write at this one would drop.
	lostAtThisVersion(ctx context.Context, u *update) ([]verdict.Change, error)
}

// Relabel moves the managedFields entries of stale versions to this one, unless that would cost them a field.
// Entries at other versions are converted on every write, and erased if that fails.
func (w *Writer) Relabel(obj object.Object, stale func(version string) bool) object.Object {
	return w.strategy.relabel(obj, stale)
}

// Convert gives a view of an object at this version, if that takes no server.
func (w *Writer) Convert(obj object.Object) (object.Object, bool) { return w.strategy.convert(obj) }

// Widen prepares an edit that was matched at another version, to be written at this one. It returns the base of
// the write, and the content to edit. The Writer must be one that At gave.
func (w *Writer) Widen(ctx context.Context, matched kube.Item) (base kube.Item, content object.Object, err error) {
	if base, err = w.Get(ctx, matched.Namespace(), matched.Name()); err != nil || !kube.SameRevision(base, matched) {
		return base, nil, cmp.Or(err, kube.ErrConflict)
	}
	content, err = w.strategy.widen(ctx, base, matched.Object)
	return base, content, err
}

// builtIn is for a resource that has no CRD. The server's own code converts it, and loses nothing.
type builtIn struct{}

func (builtIn) prepare(_ context.Context, u *update) (object.Object, error)  { return u.After, nil }
func (builtIn) relabel(obj object.Object, _ func(string) bool) object.Object { return obj }
func (builtIn) convert(object.Object) (object.Object, bool)                  { return nil, false }

func (builtIn) views(_ context.Context, base kube.Item) ([]object.Object, error) {
	return []object.Object{base.Object}, nil
}

func (builtIn) widen(_ context.Context, base kube.Item, _ object.Object) (object.Object, error) {
	return base.Object, nil
}

// custom holds what the strategies of custom resources share. What a strategy does not define is as for builtIn.
type custom struct {
	builtIn
	w *Writer
}

// prepare relabels in the same write as a change, which keeps a failed conversion from erasing managedFields.
//
//nolint:unparam // It implements strategy.
func (c custom) prepare(_ context.Context, u *update) (object.Object, error) {
	if u.status || len(u.changes) == 0 {
		return u.After, nil
	}
	return c.w.Relabel(u.After, c.w.CRD.Superseded), nil
}

// relabelled also returns the owned paths that this version lacks. It leaves entries that cannot be read as they are.
func (c custom) relabelled(obj object.Object, stale func(string) bool) (object.Object, []object.Path) {
	relabelled, dead, err := managedfields.Relabeller{To: c.w.Resource.APIVersion, Schema: c.w.Schema, Stale: stale}.Apply(obj)
	if err != nil {
		return obj, nil
	}
	return relabelled, dead
}

func (c custom) viewAt(ctx context.Context, version string, base kube.Item) (kube.Item, error) {
	return c.w.env.Client.GetRevision(ctx, kube.ResourceOf(c.w.CRD, version), base)
}

// olderViews reads each old stored version that mayHoldMore, and keeps the view if it has a leaf that counts.
func (c custom) olderViews(ctx context.Context, base kube.Item, mayHoldMore func(version string) bool, counts func(object.Leaf) bool) ([]object.Object, error) {
	var views []object.Object
	needsBase := true
	for _, version := range c.w.CRD.OldStored() {
		if version == c.w.Resource.Version() || !c.w.CRD.Serves(version) || !mayHoldMore(version) {
			continue
		}
		view, err := c.viewAt(ctx, version, base)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(compare.Tolerance{}.Lost(view.Object, base.Object), counts) {
			views = append(views, view.Object)
			needsBase = needsBase && len(compare.Tolerance{}.Lost(base.Object, view.Object)) > 0
		}
	}
	if needsBase {
		views = append(views, base.Object)
	}
	return views, nil
}

// nonStorage is for a version other than the storage version. A write there drops the stored fields that its version
// lacks, and neither a dry-run nor the answer shows it.
type nonStorage struct {
	converter
	w *Writer
}

func (n nonStorage) prepare(ctx context.Context, u *update) (object.Object, error) {
	changes, err := n.lostAtThisVersion(ctx, u)
	if changes = n.w.env.Accepted(n.w.safety).Refused(changes); err != nil || len(changes) == 0 {
		return u.After, err
	}
	var lost []object.Leaf
	for _, change := range changes {
		n.w.env.Draft.Add(change)
		lost = append(lost, object.Leaf{Path: change.Place})
	}
	return u.After, fault.Refusedf("a write at %s %s %s, which is stored. Write this step for %s. Or, if no user would miss it, %s",
		n.w.Resource.Version(), gate.Verb(changes), compare.Paths(lost), n.w.CRD.APIVersion(n.w.CRD.Storage()), verdict.HowToAccept)
}
