package step

import (
	"context"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/api/rbac"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migrate/replace"
	"github.com/upgrade/upgrade/internal/write"
)

// toLookBeforeDeleting returns the permission to see what the server deletes along with an object.
// That to list a ServiceAccount's Secrets is too strong to hand out unasked.
func (a Access) toLookBeforeDeleting(r kube.Resource, namespace, name string) []rbac.Permission {
	if r.GroupKind() != replace.Service {
		return nil
	}
	return rbac.Rare(a.on(kube.Resource{APIVersion: "v1", Plural: "endpoints", Namespaced: true}, namespace, name, "get"))
}

// replacer prepares a move or a recreate, and counts the objects that it finishes for an earlier run.
func (r *run) replacer(ctx context.Context, m *matched, how replace.Spec) (replace.Batch, error) {
	how.Store, how.From, how.Unverified, how.Findings, how.Tally = r.Store, m.Collection, r.Unverified, r.Findings, &r.tally
	if r.Edit != nil {
		how.Edit = r.editPlaces()
	} else if r.Override != nil {
		how.Edit = &write.Edit{Sets: []object.Path{nil}}
	}
	how.Selects = func(ctx context.Context, obj object.Object) (bool, error) { return r.selects(ctx, m, obj) }
	batch, err := r.Replace(ctx, how)
	r.tally.Changed.Add(int64(batch.Resumed))
	if r.Move != nil { // A recreated object is matched again by the walk.
		r.tally.Matched.Add(int64(batch.Resumed))
	}
	return batch, err
}

func (r *run) editReplacement(ctx context.Context, obj object.Object) (object.Object, error) {
	if r.Override != nil {
		return r.Override.Edit(ctx, obj)
	}
	if r.Edit == nil {
		return obj, nil
	}
	where := r.Match.Where
	if r.Move != nil { // A moved object is not matched again.
		where = nil
	}
	next, err := r.Edit.Settled(ctx, r.jq, where, obj)
	if err == nil && next.APIVersion() != obj.APIVersion() {
		err = fault.Refusedf("the edit of a %s cannot change .apiVersion", r.Verb)
	}
	return next, err
}

func checkNotTerminating(obj object.Object) error {
	if obj.Terminating() {
		return fault.Refusedf("it is being deleted, and a copy would bring it back. Let it finish, then run again")
	}
	return nil
}
