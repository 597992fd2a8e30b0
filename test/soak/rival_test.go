package soak

import (
	"context"
	"fmt"
	"net/http"
	"path"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
)

// rival is another client. It edits, deletes and re-creates the very object that a run is about to write,
// and remembers what the server acknowledged.
type rival struct {
	*scenario

	turn sync.Mutex
	// notes holds, by object name, the annotations that it applied. Each has a field manager of the same name.
	notes   map[string][]string
	deleted map[string]bool
	// reborn holds the uid of each Widget that it created again.
	reborn map[string]string
	serial int
}

// target returns the object that a request writes, if the rival takes an interest in it.
func (r *rival) target(request testenv.Request) (object.Object, bool) {
	name := path.Base(strings.TrimSuffix(request.Path, "/status"))
	if strings.HasSuffix(name, "-child") || strings.HasSuffix(name, "-config") {
		return nil, false
	}
	// A write of an intent record is a moment in some replacement, at which any of them may be hit.
	if strings.Contains(name, "-intent-") || name == "gadgets" {
		name = []string{fmt.Sprint("gadget-", r.roll(gadgets)), fmt.Sprint("frozen-", r.roll(frozen))}[r.roll(2)]
	}
	switch kind, _, _ := strings.Cut(name, "-"); kind {
	case "widget":
		return r.w.Ref("v2", name), true
	case "gadget":
		return testenv.Ref("old."+r.w.Group+"/v1", "Gadget", r.w.Namespace, name), true
	case "frozen":
		return testenv.Ref("v1", "ConfigMap", r.w.Namespace, name), true
	}
	return nil, false
}

func (r *rival) interfere(ctx context.Context, request testenv.Request) {
	ref, ok := r.target(request)
	if !ok || !r.turn.TryLock() {
		return
	}
	defer r.turn.Unlock()
	live, err := r.env.Cluster.Get(ctx, ref)
	if err != nil {
		return
	}
	// An object with a finalizer would only be marked. A delete that comes once a replacement has put its own
	// finalizer on can be taken for the replacement's, which the manual lists as a limit.
	if r.roll(4) > 0 || len(live.List("metadata", "finalizers")) > 0 {
		r.annotate(ctx, ref, live.UID())
	} else if r.remove(ctx, live) && live.Kind() == "Widget" && r.roll(2) == 0 {
		r.createAgain(ctx, ref)
	}
}

// annotate uses an apply, the one write that cannot itself erase managedFields when the webhook is down.
func (r *rival) annotate(ctx context.Context, ref object.Object, uid string) {
	r.serial++
	note := fmt.Sprint("rival-", r.serial)
	patch := ref.With(object.Keys("metadata", "uid"), uid).With(object.Keys("metadata", "annotations", note), "x")
	if _, err := r.env.Cluster.Apply(ctx, note, patch); err == nil {
		r.count("concurrent edit")
		r.notes[ref.Name()] = append(r.notes[ref.Name()], note)
	}
}

// remove deletes an object if it is unchanged. If the outcome is unknown it asks etcd, or tries again.
func (r *rival) remove(ctx context.Context, live object.Object) bool {
	address, err := r.env.Path(ctx, live)
	if err != nil {
		return false
	}
	options := object.JSON(object.Object{"preconditions": map[string]any{"uid": live.UID(), "resourceVersion": live.ResourceVersion()}})
	unsure, removed := false, false
	err = testenv.Poll(ctx, "the rival's delete", func() error {
		_, err := r.env.Do(ctx, http.MethodDelete, address, "application/json", options)
		status, answered := err.(apierrors.APIStatus) //nolint:errorlint // Do does not wrap it.
		switch {
		case err == nil:
			removed = true
		case apierrors.IsConflict(err):
		case answered && apierrors.IsNotFound(err) && status.Status().Details != nil:
			removed = unsure
		default:
			unsure = true
			return err
		}
		return nil
	})
	if err != nil {
		r.violate("%v", err)
	}
	if removed {
		r.count("concurrent delete")
		r.deleted[live.Name()] = true
		delete(r.notes, live.Name())
		delete(r.reborn, live.Name())
	}
	return removed
}

// createAgain makes a Widget as the new release would, so that no migration has anything to do to it.
func (r *rival) createAgain(ctx context.Context, ref object.Object) {
	widget := ref.With(object.Keys("spec"), map[string]any{"replicas": int64(1000), "color": "blue"})
	err := testenv.Poll(ctx, "the rival's create", func() error {
		created, err := r.env.Cluster.Apply(ctx, "rival", widget)
		r.reborn[ref.Name()] = created.UID()
		return err
	})
	if err != nil {
		r.violate("%v", err)
	}
	r.count("concurrent re-create")
	delete(r.deleted, ref.Name())
}
