package write

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
)

// Rehearse checks that Update would succeed, with a dry-run if only that can tell.
func (w *Writer) Rehearse(ctx context.Context, base kube.Item, after object.Object) error {
	u, err := w.prepare(ctx, base, after, nil)
	if err != nil || w.env.Mode != Write || !w.needsRehearsal(u, "") {
		return err
	}
	_, err = w.rehearse(ctx, u, kube.Item{})
	if err == nil {
		w.remember(base.UID() + base.ResourceVersion())
	}
	return err
}

// Foresee returns what Edit would store, by a dry-run where one is to be had.
func (w *Writer) Foresee(ctx context.Context, base kube.Item, after object.Object, edit *Edit) (object.Object, error) {
	u, err := w.prepare(ctx, base, after, edit)
	if err != nil {
		return nil, err
	}
	expected, err := w.rehearse(ctx, u, kube.Item{Object: w.schema.Default(u.sent)})
	if err != nil {
		return nil, err
	}
	return expected.Object, w.checkOutcome(ctx, u, expected.Object)
}

// shapeOf names the places that a write changes, whatever their values.
func shapeOf(changes []object.Change) string {
	var places []string
	for _, change := range changes {
		places = append(places, fmt.Sprint(change.Path.Pattern(), change.Removed))
	}
	slices.Sort(places)
	return strings.Join(slices.Compact(places), " ")
}

// needsRehearsal decides whether a dry-run must come first. Where nothing but a schema acts on a write,
// one dry-run speaks for all changes of its shape.
func (w *Writer) needsRehearsal(u update, shape string) bool {
	w.mu.Lock()
	passed, passedItself := w.rehearsed[shape], w.rehearsed[u.base.UID()+u.base.ResourceVersion()]
	w.mu.Unlock()
	switch {
	case passedItself && len(u.changes) == 0:
		return false
	case w.mutated, w.detours(), w.env.Journalled, w.schema.Untrackable(u.sent), w.def == nil && hasConsequences(u):
		return true
	}
	return len(u.changes) > 0 && (!passed || w.def != nil && w.schema == nil)
}

// hasConsequences reports a change of a built-in object that the server's code may answer with more, depending on
// the values. A Service's new type, for one, clears its ports and its status.
func hasConsequences(u update) bool {
	isData := u.base.IsSecret() || u.base.GroupKind() == kube.ConfigMaps.GroupKind()
	return !isData && slices.ContainsFunc(u.changes, func(change object.Change) bool { return change.Path[0].Key != "metadata" })
}

func (w *Writer) remember(key string) {
	const most = 200_000
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.rehearsed) < most {
		w.rehearsed[key] = true
	}
}

// rehearse dry-runs a write and returns the answer. Without a dry-run it validates locally and returns fallback.
func (w *Writer) rehearse(ctx context.Context, u update, fallback kube.Item) (kube.Item, error) {
	const tries = 8
	var answer kube.Item
	for range tries {
		ran, err := w.env.Rehearse(w.safety, u.base.String(), func() (err error) {
			answer, err = w.send(ctx, u, true)
			return err
		})
		switch {
		case err != nil:
			return answer, err
		case !ran:
			return fallback, w.validate(ctx, u.base.Object, fallback.Object)
		case !managedfields.Erased(u.sent, answer.Object):
			return answer, cmp.Or(w.judge(u, answer.Object), w.checkDropped(u, answer.Object))
		}
		if path := w.schema.Mistyped(u.sent); path != nil {
			return answer, fault.Refusedf("%s has the wrong type for %s, so a write would erase its managedFields. Correct that value first", path, w.Resource.APIVersion)
		}
	}
	return answer, fault.Refusedf("a write would erase its managedFields, as the server cannot convert them. " +
		"Check the conversion webhook, or relabel them first with `upgrade storage`")
}
