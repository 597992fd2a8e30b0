package restore

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/api/rbac"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/migrate/step"
	"github.com/upgrade/upgrade/internal/redact"
	"github.com/upgrade/upgrade/internal/state"
	"github.com/upgrade/upgrade/internal/store"
	"github.com/upgrade/upgrade/internal/write"
	"github.com/upgrade/upgrade/pkg/report"
)

// Undoer reverts the steps of one journal. Unlike `restore`, it leaves what others have done since.
type Undoer struct {
	*Restorer
	all []*state.Reversal
	// isScoped says that the migration ran under --object-namespace.
	isScoped bool
	// deleted has what any step deleted. Undoing a later step may need it first.
	deleted pool
	// formerUIDs has those that an object had before a step deleted or replaced it. It comes back with another.
	formerUIDs map[object.Key][]string
	// madeUIDs has those of the objects that the migration created, as far as they are known.
	madeUIDs map[object.Key][]string
}

// NewUndoer takes the Restorer for its own.
func NewUndoer(r *Restorer, lines []state.Edit, all []*state.Reversal, isScoped bool) *Undoer {
	u := &Undoer{Restorer: r, all: all, isScoped: isScoped, formerUIDs: map[object.Key][]string{}, madeUIDs: map[object.Key][]string{}}
	for _, line := range lines {
		for _, made := range line.Made {
			u.madeUIDs[made.Key()] = append(u.madeUIDs[made.Key()], made.UID)
		}
	}
	var deleted []state.Saved
	for _, reversal := range slices.Backward(all) {
		deleted = append(deleted, deletedIn(reversal)...)
		for _, line := range reversal.Lines {
			if line.Deleted != nil || line.Into != nil {
				u.formerUIDs[keyOf(line)] = append(u.formerUIDs[keyOf(line)], line.UID)
			}
		}
	}
	r.keepsOthers, u.deleted = true, newPool(deleted)
	return u
}

// isOwn tells the object that a line made from another of its name, and warns of the latter.
func (u *Undoer) isOwn(obj object.Object, line state.Edit) bool {
	if isDescendant(obj, line, u.madeUIDs[obj.Key()], u.formerUIDs[obj.Key()]) {
		return true
	}
	u.findings().Warn("changed-since", obj.String(), "", "the migration made an object of this name, but this seems to be another, so it was left as it is")
	return false
}

// isDescendant goes by the uids that were made. Those can be missing after a kill, and are out of date once a later step
// or migration has been undone. But whatever `upgrade` creates has its entry, or entries from an earlier life.
func isDescendant(obj object.Object, line state.Edit, made, removed []string) bool {
	entries := managedfields.Entries(obj)
	if slices.Contains(made, obj.UID()) {
		return true
	}
	if len(entries) == 0 {
		return len(made) == 0 || slices.ContainsFunc(made, func(uid string) bool { return slices.Contains(removed, uid) })
	}
	saved := managedfields.Entries(object.Object{}.With(managedfields.Path, line.ManagedFields))
	return slices.ContainsFunc(entries, func(entry object.Object) bool {
		manager, at := entry.Text("manager"), entry.Text("time")
		return manager == kube.Manager || at != "" && at < obj.Text("metadata", "creationTimestamp") ||
			slices.ContainsFunc(saved, func(old object.Object) bool { return old.Text("manager") == manager && old.Text("time") == at })
	})
}

func keyOf(line state.Edit) object.Key {
	return object.Key{GroupKind: schema.GroupKind{Group: object.Group(line.APIVersion), Kind: line.Kind}, Namespace: line.Namespace, Name: line.Name}
}

// deletedIn returns each object once. A later line is of a later try.
func deletedIn(reversal *state.Reversal) (deleted []state.Saved) {
	isSeen := map[object.Key]bool{}
	for _, line := range slices.Backward(reversal.Lines) {
		if line.Deleted != nil && !isSeen[keyOf(line)] {
			isSeen[keyOf(line)], deleted = true, append(deleted, line.Saved())
		}
	}
	return deleted
}

// scopeOf keeps to the namespaces that were written in, if they are few: the permissions may reach no further.
func (u *Undoer) scopeOf(reversal *state.Reversal) store.Scope {
	const few = 20
	if reversal.Namespaces[""] || len(reversal.Namespaces) > few && !u.isScoped {
		return store.Scope{}
	}
	return store.Scope{Only: slices.Sorted(maps.Keys(reversal.Namespaces))}
}

// Permissions returns what the whole undo needs.
func (u *Undoer) Permissions(access step.Access) (list []rbac.Permission) {
	for _, reversal := range u.all {
		access.Scope = u.scopeOf(reversal)
		for _, opposite := range u.opposites(reversal) {
			list = append(list, access.Permissions(opposite.Step)...)
		}
		deleted := Permissions(access.Resolver, deletedIn(reversal))
		for _, p := range deleted {
			if list = append(list, p); p.Verb == "get" {
				p.Verb = "create"
				list = append(list, p)
			}
		}
		if reversal.Verb != "" {
			continue
		}
		for _, r := range access.Resolver.Kind([]string{reversal.APIVersion}, reversal.Kind) {
			for _, namespace := range access.Scope.Namespaces(r, "") {
				list = append(list, rbac.On(r.GroupResource(), namespace, "", "get", "list", "patch")...)
				if reversal.Status && r.HasStatus {
					list = append(list, rbac.On(r.Status(), namespace, "", "patch")...)
				}
			}
		}
	}
	return list
}

// Undo reverts one stretch of the journal.
func (u *Undoer) Undo(ctx context.Context, reversal *state.Reversal) (results []report.Step, err error) {
	if reversal.Confidential {
		ctx = redact.Withhold(ctx, &u.findings().Hidden)
	}
	defer func() {
		for i := range results {
			results[i].Verb = "undo"
		}
	}()
	if reversal.Verb == "" {
		start, tally := time.Now(), &fault.Tally{}
		err := u.undoEdit(ctx, reversal, tally)
		return []report.Step{u.resultOf(tally, start, reversal.Kind, err)}, cmp.Or(err, tally.Err())
	}
	var errs fault.Collector
	for _, opposite := range u.opposites(reversal) {
		result, err := u.take(ctx, opposite, step.Env{Scope: u.scopeOf(reversal), Confidential: reversal.Confidential})
		if results = append(results, result); !errs.Add(err) {
			return results, errs.Err()
		}
	}
	restored, err := u.Restore(ctx, u.withNeeded(deletedIn(reversal)))
	errs.Add(err)
	return append(results, restored...), errs.Err()
}

// withNeeded adds the owners that an earlier step deleted.
func (u *Undoer) withNeeded(all []state.Saved) []state.Saved {
	has := newPool(all).saved
	for i := 0; i < len(all); i++ {
		for _, needed := range u.deleted.neededBy(all[i].Views[0]) {
			if _, known := has[needed.Key()]; !known {
				has[needed.Key()], all = needed, append(all, needed)
			}
		}
	}
	return all
}

// reverted takes back what was written to an object, and says what it leaves.
func (u *Undoer) reverted(ctx context.Context, obj object.Object, fields []state.FieldEdit, lists object.ListTypes) (object.Object, error) {
	after, left := state.Reverted(obj, fields, lists)
	for _, path := range left {
		u.findings().Warn("changed-since", obj.String(), path, "this was changed after the migration, so it was left as it is")
	}
	return u.withLiveOwners(ctx, after, obj)
}

func (u *Undoer) undoEdit(ctx context.Context, reversal *state.Reversal, tally *fault.Tally) error {
	c, err := u.Cluster.Open(ctx, store.Query{APIVersions: []string{reversal.APIVersion}, Kind: reversal.Kind, Scope: u.scopeOf(reversal),
		Rewrite: true, Safety: u.Safety})
	if _, unserved := errors.AsType[*store.Unserved](err); unserved {
		return fault.Refusedf("its changes were made at %s, but %s. Serve that version again", reversal.APIVersion, err.Error())
	}
	if errors.Is(err, store.ErrAbsent) {
		return nil // The objects went with their CRD.
	}
	if err != nil {
		return err
	}
	schema, err := c.Schema(ctx)
	if err != nil {
		return err
	}
	fieldsOf := func(obj object.Object) (fields []state.FieldEdit) {
		for _, uid := range u.formerUIDs[obj.Key()] {
			if uid != obj.UID() && len(reversal.Fields[uid]) > 0 {
				fields = reversal.Fields[uid]
			}
		}
		if own := reversal.Fields[obj.UID()]; len(own) > 0 {
			return own
		}
		return fields
	}
	isJournalled := func(_ context.Context, obj object.Object) (bool, error) { return len(fieldsOf(obj)) > 0, nil }
	return store.Mutate(ctx, store.Selection{Collection: c, Label: "undoing " + reversal.Kind, Tally: tally, Where: isJournalled}, store.Mutator{
		HandOver: true,
		Change: func(ctx context.Context, obj object.Object) (object.Object, error) {
			return u.reverted(ctx, obj, fieldsOf(obj), schema.ListType)
		},
		Write: func(ctx context.Context, req store.Request) (kube.Item, error) {
			// What came along with the change may be the work of admission, and then comes back.
			own, _ := state.Reverted(req.Base.Object, state.WithoutImplied(fieldsOf(req.Base.Object)), schema.ListType)
			req.Edit = &write.Edit{}
			for _, change := range object.Diff(own, req.After) {
				req.Edit.Incidental = append(req.Edit.Incidental, change.Path.Pattern())
			}
			return c.Write(ctx, req)
		},
	})
}

// opposite is the step that takes back a create, a move or a recreate of one kind.
type opposite struct {
	*spec.Step
	// lines is by the key of what that made.
	lines map[object.Key]state.Edit
}

// opposites has the kind that was made last first, so that a CRD or a Namespace comes after what it holds.
func (u *Undoer) opposites(reversal *state.Reversal) (list []opposite) {
	for _, line := range reversal.Lines {
		if line.IsChild || line.Deleted != nil {
			continue
		}
		made := line
		if line.Into != nil {
			made.APIVersion, made.Kind = line.Into.APIVersion, line.Into.Kind
		}
		i := slices.IndexFunc(list, func(o opposite) bool { return o.Match.APIVersions[0] == made.APIVersion && o.Match.Kind == made.Kind })
		if i < 0 {
			s := u.stepOf(spec.Verb(line.Verb), spec.Match{APIVersions: []string{made.APIVersion}, Kind: made.Kind})
			switch s.Verb {
			case spec.VerbCreate:
				s.Verb, s.Delete = spec.VerbDelete, &spec.Delete{Propagation: "Background"}
			case spec.VerbMove:
				s.Move = &spec.Move{To: spec.Kind{APIVersion: line.APIVersion, Kind: line.Kind}}
				for _, kind := range line.Children {
					s.Move.Children = append(s.Move.Children, spec.Kind(kind))
				}
				if slices.Contains(s.Move.Children, s.Move.To) { // Those children have moved too.
					s.Move.Children = append(s.Move.Children, spec.Kind{APIVersion: made.APIVersion, Kind: made.Kind})
				}
			default:
			}
			i, list = 0, slices.Insert(list, 0, opposite{s, map[object.Key]state.Edit{}})
		}
		list[i].lines[keyOf(made)] = line
	}
	return list
}

func (u *Undoer) take(ctx context.Context, o opposite, env step.Env) (report.Step, error) {
	if o.Verb == spec.VerbDelete {
		env.Override = &step.Override{Selects: func(obj object.Object) bool {
			line, isMade := o.lines[obj.Key()]
			if isMade = isMade && u.isOwn(obj, line); isMade && isWrittenByOthers(obj) {
				u.findings().Warn("changed-since", obj.String(), "", "the migration created it, and someone else has written to it since, so it was left as it is")
				return false
			}
			return isMade
		}}
		return u.Execute(ctx, o.Step, env)
	}
	originals, err := u.dropUnmade(ctx, o)
	if err != nil {
		return report.Step{Target: o.Match.Kind, State: report.Failed}, err
	}
	schema, err := originals.Schema(ctx)
	if err != nil {
		return report.Step{Target: o.Match.Kind, State: report.Failed}, err
	}
	made := kube.Guess(o.Match.APIVersions[0], o.Match.Kind).GroupKind()
	env.Override = &step.Override{
		Selects: func(obj object.Object) bool {
			return o.lines[obj.Key()].Into != nil && u.isOwn(obj, o.lines[obj.Key()])
		},
		Edit: func(ctx context.Context, obj object.Object) (object.Object, error) {
			line := o.lines[object.Key{GroupKind: made, Namespace: obj.Namespace(), Name: obj.Name()}]
			after, err := u.reverted(ctx, state.Creatable(obj), state.Landed(line.Fields), schema.ListType)
			if err != nil || o.Verb == spec.VerbRecreate && object.Equal(after, state.Creatable(obj)) {
				return obj, err
			}
			original := object.Object{"metadata": map[string]any{"managedFields": line.ManagedFields, "ownerReferences": line.Owners}}
			saved := managedfields.Entries(managedfields.FollowOwners(original, after))
			return withManagers(managedfields.With(after, managedfields.Entries(obj)), saved), nil
		},
	}
	return u.Execute(ctx, o.Step, env)
}

// dropUnmade takes out the lines whose original is still there, as its replacement was turned back. It returns their kind.
func (u *Undoer) dropUnmade(ctx context.Context, o opposite) (store.Collection, error) {
	kind := spec.Kind{APIVersion: o.Match.APIVersions[0], Kind: o.Match.Kind}
	if o.Move != nil {
		kind = o.Move.To
	}
	originals, err := store.OpenServed(ctx, u.Cluster, kind.APIVersion, kind.Kind, store.Query{})
	if err != nil {
		return nil, err
	}
	for key, line := range o.lines {
		original, err := originals.Get(ctx, line.Namespace, line.Name)
		if err != nil {
			return nil, err
		}
		if original.UID() == line.UID {
			delete(o.lines, key)
		}
	}
	return originals, nil
}
