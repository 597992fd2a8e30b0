package step

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/api/rbac"
	"github.com/upgrade/upgrade/internal/conversion/gate"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/store"
	"github.com/upgrade/upgrade/internal/write"
)

func createPermissions(a Access, s *spec.Step) []rbac.Permission {
	list := readPermissions(a, s)
	for _, r := range a.resolve(s.Create.Kinds...) {
		// Only the expression knows the namespace, so that of the match sets no limit.
		list = slices.Concat(list, a.on(r, "", "", "get", "create"), a.toWrite(r))
	}
	return list
}

func (r *run) create(ctx context.Context) error {
	m, err := r.open(ctx, false)
	if m == nil {
		return err
	}
	// A kind is opened when the first of its objects comes up, so one that is never made need not be installed.
	targets := map[spec.Kind]func() (store.Collection, error){}
	for _, kind := range r.Create.Kinds {
		targets[kind] = sync.OnceValues(func() (store.Collection, error) {
			return r.openKind(ctx, kind, store.Query{Safety: gate.Safety{Ignore: r.Ignore}})
		})
	}
	return r.each(ctx, m, func(ctx context.Context, source kube.Item) error {
		made, err := r.Create.JQ.Objects(ctx, r.jq, source.Object)
		if err != nil {
			return err
		}
		known := append([]object.Object{source.Object}, made...)
		for _, obj := range made {
			if targets[spec.Kind{APIVersion: obj.APIVersion(), Kind: obj.Kind()}] == nil {
				return fault.Refusedf("jq yields a %s %s, which `kinds` does not list. Add it there", obj.APIVersion(), obj.Kind())
			}
			if err := r.checkSettles(ctx, m, obj, known); err != nil {
				return err
			}
		}
		for _, obj := range made {
			into, err := targets[spec.Kind{APIVersion: obj.APIVersion(), Kind: obj.Kind()}]()
			if err != nil {
				return err
			}
			r.Findings.Hidden.AddName(obj, source.Object)
			if err := r.ensure(ctx, into, obj, source.Object); err != nil {
				return fmt.Errorf("creating %s: %w", obj, err)
			}
		}
		return nil
	})
}

// checkSettles refuses a new object that the step would match, and from which it would make one that is not known yet.
func (r *run) checkSettles(ctx context.Context, m *matched, obj object.Object, known []object.Object) error {
	if !isMatched(r.Step, spec.Kind{APIVersion: obj.APIVersion(), Kind: obj.Kind()}) || !m.query.Selects(obj) {
		return nil
	}
	var further []object.Object
	selected, err := r.selects(ctx, m, obj.FoldStringData())
	if selected {
		further, err = r.Create.JQ.Objects(ctx, r.jq, obj.FoldStringData())
	}
	if err != nil && !fault.OneObject(err) { // A refusal may be for want of what only the server fills in.
		return err
	}
	for _, next := range further {
		if !slices.ContainsFunc(known, func(other object.Object) bool { return other.Key() == next.Key() }) {
			return fault.Refusedf("the step does not settle: it would match what it creates and make one more object from that, " +
				"as a resumed run then would. Leave the new objects out of the match, with labelSelector or where")
		}
	}
	return nil
}

// ensure creates an object, or checks the one that has its name.
func (r *run) ensure(ctx context.Context, into store.Collection, obj, source object.Object) error {
	obj, err := into.Admit(obj, source)
	if err != nil {
		return err
	}
	const tries = 3 // Each takes another client to create the object and delete it again.
	for range tries {
		existing, err := into.Get(ctx, obj.Namespace(), obj.Name())
		if err != nil {
			return err
		}
		if existing.Exists() {
			return r.checkExisting(obj, existing.Object)
		}
		_, err = into.Write(ctx, store.Request{Request: write.Request{After: obj}, Source: source})
		if errors.Is(err, write.ErrNotWhole) {
			return fmt.Errorf("%w. Check the webhooks for this kind, delete it, then run again", err)
		}
		if !errors.Is(err, kube.ErrExists) {
			return r.count(err)
		}
	}
	return fault.Retryf("it keeps being created and deleted by someone else")
}

func (r *run) checkExisting(want, existing object.Object) error {
	if existing.Terminating() {
		return fault.Refusedf("one of that name is being deleted. Put a `wait: gone` step before this one")
	}
	want = want.FoldStringData().Unassigned().Without(object.Keys("apiVersion"))
	tolerance := compare.Tolerance{Ignore: r.Ignore, Typed: kube.IsBuiltIn(existing.GroupKind().Group)}
	switch found := tolerance.Answer(nil, want, existing.FoldStringData()); {
	case r.Create.KeepExisting:
	case len(found.Unmet) > 0:
		return fault.Refusedf("it exists already and differs in %s. Delete it, make it match, or set `keepExisting: true`", compare.Paths(found.Unmet))
	case len(found.Reordered) > 0:
		r.Findings.Warn("list-reordered", existing.String(), found.Reordered[0].Pattern().String(),
			"it exists already, with this list in another order. If that does no harm, `ignore` the path")
	}
	return nil
}
