package replace

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/write"
)

// mergedEntries returns the managedFields of saved, and those that others have on the object now.
func mergedEntries(saved, now object.Object) []object.Object {
	others := managedfields.Without(managedfields.Entries(now), kube.Manager)
	return managedfields.Merged(slices.Concat(managedfields.Entries(saved), others))
}

// onReplacement calls work on the replacement until there is no conflict. If someone has deleted that, it stays deleted.
func (r *replacement) onReplacement(ctx context.Context, work func(kube.Item) error) error {
	found := false
	read := func() (kube.Item, error) {
		found = false
		return r.knownReplacement.or(func() (kube.Item, error) { return r.readReplacement(ctx) })
	}
	err := kube.Reread(ctx, read, func(item kube.Item) error {
		if item.UID() != r.ReplacementUID {
			return nil
		}
		err := work(item)
		found = !errors.Is(err, kube.ErrGone) && !item.Terminating()
		return err
	})
	if err == nil && !found && r.Deleting {
		r.Findings.Warn("deleted-meanwhile", r.Replacement.String(), "",
			"someone deleted the replacement when the original could no longer be kept, so neither stays. If a GitOps tool prunes it, migrate Git first")
		r.reportLostChildren()
	}
	return err
}

// laterEdit is for the writes that follow a create. A default or admission may put back what they leave out,
// as for anyone, but not what the step's edit removes by name.
func (r *replacer) laterEdit() *write.Edit {
	edit := &write.Edit{Sets: []object.Path{nil}}
	if r.Edit != nil {
		edit.Removes = r.Edit.Removes
	}
	return edit
}

func (r *replacement) following(item kube.Item, after object.Object) write.Request {
	return write.Request{Base: item, After: after, Original: withoutGenerated(r.Original, r.Replacement), Edit: r.laterEdit(), FollowUp: true}
}

// update writes to the replacement, if that changes anything.
func (r *replacement) update(ctx context.Context, item kube.Item, after object.Object) (err error) {
	if !object.Equal(after, item.Object) {
		item, err = r.to.Write(ctx, r.following(item, after))
		r.knownReplacement.wrote(r.to, item, err)
	}
	if errors.Is(err, write.ErrUnchanged) {
		return nil
	}
	return err
}

// checkWhole deals with a create that stored something else than its dry-run showed. A move can still be taken back.
// In a recreate the record has the only whole copy, and stays until an update has put that into the object.
func (r *replacement) checkWhole(ctx context.Context) error {
	if !r.Lacking {
		return nil
	}
	err := r.onReplacement(ctx, func(item kube.Item) error {
		req := r.request()
		if err := r.to.CheckCreated(req, item.Object); err == nil || r.moves() {
			return err
		}
		sent := r.to.Creatable(r.Replacement)
		whole, _ := sent.Join(item.Object, r.to.Schema.ListType)
		whole, _ = whole.Rebase(object.DiffFields(r.to.Creatable(req.Original), sent), r.to.Schema.ListType)
		// An update that would store nothing new must fail here.
		_, err := r.to.Write(ctx, write.Request{Base: item, After: whole, FollowUp: true})
		return err
	})
	if fault.OneObject(err) {
		return fmt.Errorf("its replacement was not created whole: %w", err)
	}
	if err != nil {
		return err
	}
	r.Lacking = false
	return r.save(ctx)
}

var statusPath = object.Keys("status")

// copyStatus gives the replacement the original's status, once.
func (r *replacement) copyStatus(ctx context.Context) error {
	if !r.keepsStatus(r.Replacement) || r.StatusCopied {
		return nil
	}
	err := r.onReplacement(ctx, func(item kube.Item) error {
		after, overruled := withStatusOf(r.Replacement, item.Object, r.to.Schema.ListType)
		for _, path := range overruled {
			r.Findings.Warn("changed-twice", item.String(), path.Pattern().String(),
				"its controller had written another value here before the status was copied. The original's value was kept")
		}
		return r.update(ctx, item, after)
	})
	if fault.OneObject(err) {
		return fmt.Errorf("its status could not be copied: %w", err)
	}
	if err != nil {
		return err
	}
	r.StatusCopied = true
	return r.save(ctx)
}

// withStatusOf joins the status of source with the one that target has. A controller that has written there saw none
// of the old status, and can work its own out again, but not the old one: so in a collision the old value stays, and
// overruled lists the place. Conditions and observedGeneration speak of the new object, and stay as they are.
func withStatusOf(source, target object.Object, lists object.ListTypes) (_ object.Object, overruled []object.Path) {
	old, now := object.Object{"status": source["status"]}, object.Object{"status": target["status"]}
	if !slices.ContainsFunc(managedfields.Entries(target), func(entry object.Object) bool { return entry.Text("subresource") == "status" }) {
		return target.With(statusPath, old["status"]), nil // All that it has is defaults.
	}
	if _, has := now.Map("status")["observedGeneration"]; has {
		old = old.Without(statusPath.Key("observedGeneration"))
	}
	conditions := now.List("status", "conditions")
	for i, twin := range object.Pair(old.List("status", "conditions"), conditions, []string{"type"}) {
		if twin.Is == object.Same {
			old = old.With(statusPath.Key("conditions").Index(i), conditions[twin.Index])
		}
	}
	joined, overruled := old.Join(now, lists)
	return target.With(statusPath, joined["status"]), overruled
}

// carry makes changes to a replacement that already exists.
func (r *replacement) carry(ctx context.Context, changes []object.Change) error {
	r.knownReplacement = known{} // A change that seems to be there already is not written, so no precondition would check that.
	for _, part := range r.to.Resource.SplitStatus(changes) {
		err := r.onReplacement(ctx, func(item kube.Item) error {
			rebased, left := item.Rebase(part, r.to.Schema.ListType)
			for _, path := range left {
				r.Findings.Warn("changed-twice", item.String(), path.String(),
					"both the original and its copy were changed here during the move. The copy's value was kept")
			}
			// refresh has dealt with what the schema does to it.
			return r.update(ctx, item, r.to.Schema.Default(r.to.Schema.Prune(rebased)))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// complete gives the replacement what a create cannot: its status, and the owners of its fields.
func (r *replacement) complete(ctx context.Context) error {
	if !r.moves() || !r.Deleting {
		if err := r.checkWhole(ctx); err != nil {
			return err
		}
		if err := r.copyStatus(ctx); err != nil {
			return err
		}
	}
	return r.restoreManagers(ctx, false)
}

func (r *replacement) restoreManagers(ctx context.Context, dryRun bool) (err error) {
	if r.Adopted || len(managedfields.Entries(r.Replacement)) == 0 {
		return nil
	}
	owned := r.to.Relabel(r.Replacement, anyVersion)
	if r.moves() {
		if owned, _, err = r.movedEntries(r.Replacement); err != nil {
			return err
		}
	}
	err = r.onReplacement(ctx, func(item kube.Item) (err error) {
		req := r.following(item, managedfields.With(item.Object, mergedEntries(owned, item.Object)))
		if object.Equal(req.After, item.Object) {
			return nil
		}
		depth := write.DryRun
		if item.ResourceVersion() == r.managersPassed {
			depth = write.AsNeeded
		}
		p, err := r.to.Predict(ctx, req, depth)
		switch {
		case err == nil && dryRun:
			if !item.Terminating() {
				r.managersPassed = item.ResourceVersion()
			}
		case err == nil:
			_, err = p.Commit(ctx)
		case fault.OneObject(err) && kube.Code(err) == 0 && !dryRun: // It is too late to refuse, and values matter more.
			harm, _, _ := strings.Cut(err.Error(), "\n")
			r.Findings.Warn("managed-fields-lost", item.String(), "", "its fields now belong to "+kube.Manager+
				", as the update that gives them back to their managers would do harm: "+harm)
			return nil
		}
		return err
	})
	if fault.OneObject(err) {
		return fmt.Errorf("its field managers could not be copied: %w", err)
	}
	return err
}

func anyVersion(string) bool { return true }

// movedEntries takes managedFields to the kind that objects move to, which can convert no version of the old one.
// dead holds the owned paths that it lacks.
func (r *replacer) movedEntries(obj object.Object) (moved object.Object, dead []object.Path, err error) {
	if obj, err = managedfields.Follow(obj, r.Renamed); err != nil {
		return nil, nil, err
	}
	return managedfields.Relabeller{To: r.to.Resource.APIVersion, Schema: r.to.Schema, Stale: anyVersion}.Apply(obj)
}
