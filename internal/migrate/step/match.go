package step

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/store"
	"github.com/upgrade/upgrade/internal/write"
)

// matched is the objects that a step's match selects.
type matched struct {
	store.Collection
	req store.Request
	// mayBeGone says that a named object need not exist, as the step itself may have removed it in an earlier run.
	mayBeGone bool
}

func (r *run) safety() write.Safety {
	return write.Safety{Ignore: r.Ignore, Unverified: r.Unverified, WebhookURL: r.Env.Storage.WebhookURL}
}

// open opens the step's match. It returns nil where the rules for history leave nothing to do.
func (r *run) open(ctx context.Context, rewrite bool) (*matched, error) {
	m := r.Match
	req := store.Request{APIVersions: m.APIVersions, Kind: m.Kind, Namespace: m.Namespace, Name: m.Name, Labels: m.Labels,
		Scope: r.Scope, Rewrite: rewrite, Safety: r.safety()}
	c, err := r.Store.Open(ctx, req)
	if unserved, ok := errors.AsType[*store.Unserved](err); ok {
		return nil, r.checkUnserved(ctx, req, unserved)
	}
	if errors.Is(err, store.ErrAbsent) {
		// Before a release is applied, or on a new install, its kinds are rightly absent.
		if r.skipped = m.Optional || r.Migration.Phase == spec.Pre || r.Wait != nil && r.Wait.Gone; r.skipped {
			if !m.Optional && r.Wait == nil {
				r.Findings.Info("absent-kind", r.Position, "", fmt.Sprintf("the cluster has no kind %s in %s, which a pre migration passes over. "+
					"If it should have, check the spelling", m.Kind, strings.Join(m.APIVersions, " or ")))
			}
			return nil, nil
		}
		return nil, fault.Refusedf("the cluster has no kind %s in %s. Check the spelling and that its CRD is installed; "+
			"if it need not be, add `optional: true` to the match", m.Kind, strings.Join(m.APIVersions, " or "))
	}
	if err != nil {
		return nil, err
	}
	if r.onCluster() && len(r.Scope.Namespaces(c.Resource(), m.Namespace)) == 0 {
		if r.skipped = true; !slices.Contains(r.Scope.Except, m.Namespace) {
			r.Findings.Warn("out-of-scope", r.Position, "", "the step matches only outside --object-namespace, so it did nothing")
		}
		return nil, nil
	}
	return &matched{Collection: c, req: req}, nil
}

// checkUnserved lets an old migration pass on a new install, where its version is gone and so are its objects.
func (r *run) checkUnserved(ctx context.Context, req store.Request, unserved *store.Unserved) error {
	wanted := strings.Join(req.APIVersions, " or ")
	tooNew := !slices.ContainsFunc(req.APIVersions, func(want string) bool {
		return slices.ContainsFunc(unserved.Served, func(have string) bool { return crd.Older(object.Version(want), object.Version(have)) })
	})
	tooNewError := fault.Refusedf("%s is not served at %s yet: %s. Apply the release's CRD first: Helm never upgrades the crds/ folder", req.Kind, wanted, unserved.Error())
	if tooNew && !r.Match.Optional && r.Migration.Phase != spec.Pre {
		return tooNewError
	}
	req.APIVersions, req.Rewrite = unserved.Served, false
	c, err := r.Store.Open(ctx, req)
	if err != nil {
		return err
	}
	name, err := store.First(ctx, c, nil)
	switch {
	case err != nil:
		return err
	case name == "":
		r.skipped = true
		return nil
	case tooNew:
		return tooNewError
	}
	cure := fmt.Sprintf("Upgrade through a release in between that still serves it; or, if they are known to be migrated, `upgrade mark applied %d`", r.Migration.Version)
	if r.Dir == "" {
		cure = "Serve it again (served: true in the CRD), then run again"
	}
	return fault.Refusedf("%s is no longer served, but there are objects that this step is meant for, such as %s. %s", wanted, name, cure)
}

// each calls work on every selected object for which `where` holds. After a conflict it reads the object again,
// and calls work again if it is still selected.
func (r *run) each(ctx context.Context, m *matched, label string, tally *fault.Tally, work kube.Visit) error {
	var seen atomic.Bool
	err := m.Walk(ctx, label, tally, func(ctx context.Context, listed kube.Item) error {
		seen.Store(true)
		// A broad match must not take the ledger along, or history would run again.
		if r.onCluster() && r.cluster().Home.Keeps(listed.Object) {
			return nil
		}
		counted := false
		reread := func() (kube.Item, error) { return m.Get(ctx, listed.Namespace(), listed.Name()) }
		return kube.RetryOnConflict(ctx, listed, reread, func(item kube.Item) error {
			// Another object of the same name is not the one that was chosen for deletion.
			if r.onCluster() && r.Delete != nil && item.UID() != listed.UID() {
				return nil
			}
			if selected, err := r.selects(ctx, m, item.Object); err != nil || !selected {
				return err
			}
			if !counted {
				counted = true
				tally.Matched.Add(1)
			}
			return work(ctx, item)
		})
	})
	if err != nil || seen.Load() || tally.Failed.Load() > 0 {
		return err
	}
	return r.checkNamed(ctx, m)
}

// selects reports whether an object that a walk came upon is, as it is now, one for the step.
func (r *run) selects(ctx context.Context, m *matched, obj object.Object) (bool, error) {
	if r.onCluster() && !m.req.Selects(obj) {
		return false, nil
	}
	r.Findings.Hidden.AddSecret(obj)
	if r.Match.Where == nil {
		return true, nil
	}
	return r.Match.Where.Test(ctx, r.jq, obj)
}

// errNoSuchObject says that the object that a match names does not exist.
var errNoSuchObject = errors.New("does not exist")

func (r *run) checkNamed(ctx context.Context, m *matched) error {
	// In a part of the cluster, the object may be in another part.
	partial := r.Mode == Files || r.Match.Namespace == "" && len(r.Scope.Only)+len(r.Scope.Except) > 0
	if r.Match.Name == "" || r.Match.Optional || m.mayBeGone || partial {
		return nil
	}
	if m.req.Labels != nil { // It may exist, with other labels.
		req := m.req
		req.Labels, req.Rewrite = nil, false
		c, err := r.Store.Open(ctx, req)
		if err != nil {
			return err
		}
		if name, err := store.First(ctx, c, nil); err != nil || name != "" {
			return err
		}
	}
	return fault.Refusedf("%s %w. Check the name; if it need not exist, add `optional: true` to the match",
		object.Name(r.Match.Kind, r.Match.Namespace, r.Match.Name), errNoSuchObject)
}

func (r *run) label() string { return fmt.Sprintf("%s %s", r.Verb, r.Match.Kind) }
