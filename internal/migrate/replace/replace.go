// Package replace puts a new object, with a new uid, in the place of another: one of the same kind in a recreate,
// and of another in a move. The original's children stay in being.
package replace

import (
	"cmp"
	"context"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/store"
	"github.com/upgrade/upgrade/internal/store/cluster"
	"github.com/upgrade/upgrade/internal/store/memory"
	"github.com/upgrade/upgrade/internal/store/plan"
	"github.com/upgrade/upgrade/internal/write"
)

// Spec says how the objects of one step are replaced.
type Spec struct {
	// From and Into come from Store. They are the same Collection in a recreate.
	Store      store.Store
	From, Into store.Collection
	// Selects and Build are called if an original changes on the way: is it still to be replaced, and by what?
	Selects func(ctx context.Context, original object.Object) (bool, error)
	Build   store.Func
	// Renamed holds the fields that Build moves, so that their managers follow them to another kind.
	Renamed []object.Rename
	// Edit, if set, is what Build does. With it, a Func of a recreate may fail with write.ErrUnchanged.
	Edit *write.Edit
	// Children are the kinds that follow a move, and Reparent gives the children of those kinds another owner.
	// It may be nil, and must bear repeating.
	Children []schema.GroupKind
	Reparent func(context.Context, Handover) error
	// Unverified lets an object be replaced where that cannot be shown to be safe.
	Unverified bool
	Findings   *fault.Findings
	// Tally gets each object that an earlier run left half done, and that cannot be finished.
	Tally *fault.Tally
}

// Handover takes the children that Original had from one owner to another.
type Handover struct {
	Original, From, To object.Object
	DryRun             bool
	// Between, if set, is called between two children. Its error leaves the others as they are.
	Between func() error
	// Handed, if set, is told of each child that was written.
	Handed func(before, after kube.Item)
}

func (s Spec) moves() bool { return s.From != s.Into }

func (s Spec) adopt(ctx context.Context, original, replacement object.Object) error {
	if s.Reparent == nil || replacement == nil {
		return nil
	}
	return s.Reparent(ctx, Handover{Original: original, From: original, To: replacement})
}

// Func replaces one object with next, which Build made from it. It refuses if another object has next's name
// and is not the same. It fails with write.ErrUnchanged if it leaves the object alone.
type Func func(ctx context.Context, original kube.Item, next object.Object) error

// Method is the way in which one kind of store replaces objects. It first finishes what an earlier run left half done.
type Method func(ctx context.Context, s Spec) (Batch, error)

// Batch replaces the objects of one step.
type Batch struct {
	Replace Func
	// Resumed is how many objects were finished for an earlier run.
	Resumed int

	aftermath *aftermath
}

// Finish adds what has gone wrong after the fact to the error with which the step's walk ended.
func (b Batch) Finish(walk error) error {
	if b.aftermath == nil {
		return walk
	}
	return b.aftermath.finish(walk)
}

// InManifests is the Method for a store in memory that holds files.
func InManifests(_ context.Context, s Spec) (Batch, error) {
	return Batch{Replace: func(ctx context.Context, original kube.Item, next object.Object) error {
		owner, err := s.From.(*memory.Collection).Replace(original.Object, next)
		if err != nil {
			return err
		}
		return s.adopt(ctx, original.Object, owner)
	}}, nil
}

// InCase is the Method for a test case. That has the objects which Git lacks, such as a workload's pods.
func InCase(ctx context.Context, s Spec) (Batch, error) {
	plain, err := InManifests(ctx, s)
	var selector selectorCheck
	return Batch{Replace: func(ctx context.Context, original kube.Item, next object.Object) error {
		if err := selector.check(ctx, s, original.Object, next); err != nil {
			return err
		}
		return plain.Replace(ctx, original, next)
	}}, err
}

// InPlan is the Method for a plan. It makes the dry-runs with which OnCluster begins, and no more.
func InPlan(_ context.Context, s Spec) (Batch, error) {
	from, into := s.From.(*plan.Collection), s.Into.(*plan.Collection)
	r, err := newReplacer(s, from.Live, into.Live)
	if err != nil {
		return Batch{}, err
	}
	return Batch{Replace: r.checked(func(ctx context.Context, original kube.Item, next object.Object) error {
		stored, err := into.PredictReplacement(ctx, original, next, func(onCluster kube.Item) (object.Object, error) {
			shown, err := r.dryRun(ctx, onCluster, next)
			if err == nil && !onCluster.Exists() {
				err = from.PredictDelete(ctx, original.Object, metav1.DeletePropagationOrphan)
			}
			return shown.stored, err
		})
		if err == nil {
			err = s.adopt(ctx, original.Object, stored)
		}
		if err != nil {
			return err
		}
		return into.Replaced(ctx, object.Mutation{Before: original.Object, After: next}, stored)
	})}, nil
}

// replacer replaces the objects of one kind on an API server.
type replacer struct {
	Spec
	env        *write.Env
	from, to   *write.Writer
	webhookURL string

	dependents   dependents
	childWriters memo[kube.Resource, *write.Writer]
	selector     selectorCheck
	budgets      memo[string, *budget]
	// tokens holds the token Secrets of each namespace, by ServiceAccount.
	tokens memo[string, map[string][]object.Object]
}

func newReplacer(s Spec, from, into *cluster.Collection) (r *replacer, err error) {
	if from.Resource().Namespaced != into.Resource().Namespaced {
		return nil, fault.Refusedf("only one of %s and %s has a namespace, so owners and children could not follow. "+
			"Use a create and a delete step", from.Resource().Kind, into.Resource().Kind)
	}
	r = &replacer{Spec: s, env: from.Env(), webhookURL: from.Query.WebhookURL}
	r.dependents = dependents{client: r.env.Client, findings: s.Findings, owner: from.Resource(), wide: len(from.Query.Scope.Only) == 0}
	if r.from, err = from.Writer(); err != nil {
		return nil, err
	}
	r.to, err = into.Writer()
	return r, err
}

// checked adds the checks that a server's controllers call for.
func (r *replacer) checked(replace Func) Func {
	var turn sync.RWMutex
	return func(ctx context.Context, original kube.Item, next object.Object) error {
		if err := r.checkDeletable(ctx, original.Object); err != nil {
			return err
		}
		r.warnOfRollout(original.Object, next)
		if err := r.selector.check(ctx, r.Spec, original.Object, next); err != nil {
			return err
		}
		if !slices.ContainsFunc(original.Owners(), func(owner object.Object) bool { return owner.GroupKind() == original.GroupKind() }) {
			turn.RLock()
			defer turn.RUnlock()
			return replace(ctx, original, next)
		}
		// An object that is owned by another of its kind is replaced only while nothing else is. Its replacement could
		// otherwise name an owner that has just gone, and be collected.
		turn.Lock()
		defer turn.Unlock()
		now, err := r.From.Get(ctx, original.Namespace(), original.Name())
		if err != nil || now.ResourceVersion() != original.ResourceVersion() {
			return cmp.Or(err, kube.ErrConflict)
		}
		return replace(ctx, original, next)
	}
}
