package replace

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/gate"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/write"
)

// How long an operator gets to adopt a released child again: before the first original goes, before each later one,
// and before the last look, which can only report. All count from the child's release.
const (
	firstPause = 3 * time.Second
	laterPause = time.Second
	lastLook   = 5 * time.Second
)

func isOwnedBy(child, owner object.Object) bool {
	return slices.ContainsFunc(child.Owners(), func(reference object.Object) bool {
		return reference.Text("uid") == owner.UID()
	})
}

func withoutOwner(child, owner object.Object) object.Object {
	path := object.Keys("metadata", "ownerReferences")
	for i, reference := range slices.Backward(child.Owners()) {
		if reference.Text("uid") == owner.UID() {
			child = child.Without(path.Index(i))
		}
	}
	return child
}

// checkOrphaning dry-runs the write with which the garbage collector will take an original off each of its children.
// If that is refused the original never goes, and if it loses a value nothing can put that back.
func (r *replacer) checkOrphaning(ctx context.Context, original object.Object) error {
	children, err := r.dependents.of(ctx, original)
	if err != nil || r.Unverified {
		return err
	}
	for _, child := range children {
		if slices.Contains(r.Children, child.resource.GroupKind()) {
			continue
		}
		_, err := r.env.DryRun(gate.Safety{}, child.String(), func() error {
			return r.dryRunOrphaning(ctx, child, original)
		})
		if fault.OneObject(err) {
			return fmt.Errorf("the garbage collector could not release its child %s: %w", child, err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *replacer) dryRunOrphaning(ctx context.Context, child dependent, original object.Object) error {
	w, err := r.childWriters.get(child.resource, func() (*write.Writer, error) {
		// The write is not ours, so what a Writer would say about making it is of no use.
		env := *r.env
		env.Findings, env.DryRunPolicy = &fault.Findings{}, nil
		return write.Open(ctx, &env, child.resource, gate.Safety{WebhookURL: r.webhookURL})
	})
	if err == nil {
		read := func() (kube.Item, error) { return w.Get(ctx, child.namespace, child.name) }
		err = kube.Reread(ctx, read, func(item kube.Item) (err error) {
			if isOwnedBy(item.Object, original) {
				_, err = w.Predict(ctx, write.Request{Base: item, After: withoutOwner(item.Object, original)}, write.DryRun)
			}
			return err
		})
	}
	if loss, ok := errors.AsType[*gate.LossError](err); ok {
		return fault.Refusedf("%s", loss.Error())
	}
	if fault.EndsStep(err) || fault.IsBusy(err) {
		r.Findings.Info("children-unchecked", child.resource.Kind, "",
			"the write that releases a child of this kind could not be dry-run. "+
				"That takes the permissions `get` and `patch`, and for another version its webhook")
		return nil
	}
	return err
}

// watchedChildren returns those that an operator might adopt again. The controllers of built-in workloads
// read the owner afresh, and do not adopt for one that is being deleted.
func (r *replacement) watchedChildren(ctx context.Context) ([]dependent, error) {
	if group := r.from.Resource.Group(); group == "apps" || group == "batch" {
		return nil, nil
	}
	return r.dependents.of(ctx, r.Original)
}

// readChild takes no more than the permission to list, by which the child was found.
func (r *replacer) readChild(ctx context.Context, child dependent) (kube.Item, error) {
	return kube.First(ctx, r.env.Client, kube.Query{Resource: child.resource, Namespace: child.namespace, Name: child.name, MetadataOnly: true})
}

// awaitOrphaning returns once no child names the original any more. The garbage collector takes the references off once.
// A child that an operator adopts again after that would be collected as soon as the original had gone.
func (r *replacement) awaitOrphaning(ctx context.Context) error {
	const rounds = 3
	children, err := r.watchedChildren(ctx)
	for round := 1; err == nil; round++ {
		var original kube.Item
		err = r.env.Client.Await(ctx, func() (err error) {
			if original, err = r.readOriginal(ctx); hasFinalizer(original.Object, metav1.FinalizerOrphanDependents) {
				return kube.NotYetOr(errors.New("the garbage collector has yet to release its children"), "Check that kube-controller-manager runs")
			}
			return err
		})
		if err != nil || !hasFinalizer(original.Object, hold) {
			return err
		}
		var adopted kube.Item
		if len(children) > 0 {
			adopted, err = r.findAdopted(ctx, children)
		}
		if !adopted.Exists() {
			r.knownOriginal = known{original}
			return err
		}
		if round == rounds {
			return fault.Fatalf("something keeps making it the owner of %s again, which would be collected if it went. "+
				"It is held, terminating, and its children are safe. Stop its operator, then run again", adopted)
		}
		_, err = r.onOriginal(ctx, func(item kube.Item) error {
			if err := r.adopt(ctx, r.Original, r.asOwner()); err != nil {
				return err
			}
			again := orphaningDelete(item)
			again.FollowUp = true
			_, err := r.from.Write(ctx, again)
			return err
		})
	}
	return err
}

// findAdopted gives an operator time to react, and returns a child that names the original, if one does.
func (r *replacement) findAdopted(ctx context.Context, children []dependent) (kube.Item, error) {
	start, pause := time.Now(), firstPause
	if r.leftAlone.Load() {
		pause = laterPause
	}
	if err := kube.Sleep(ctx, pause); err != nil {
		return kube.Item{}, err
	}
	r.released = released{at: start, children: map[dependent]object.Object{}}
	for _, child := range children {
		item, err := r.readChild(ctx, child)
		if err != nil || isOwnedBy(item.Object, r.Original) {
			return item, err
		}
		if item.Exists() && !item.Terminating() {
			r.released.children[child] = item.Object
		}
	}
	r.leftAlone.Store(true)
	return kube.Item{}, nil
}
