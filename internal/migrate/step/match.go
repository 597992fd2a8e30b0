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
	"github.com/upgrade/upgrade/internal/conversion/gate"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/store"
)

// matched is the objects that a step's match selects.
type matched struct {
	store.Collection
	query store.Query
	// mayBeGone says that a named object need not exist, as the step itself may have removed it in an earlier run.
	mayBeGone bool
	// seen says that a walk came upon an object.
	seen atomic.Bool
}

func (r *run) safety() gate.Safety {
	safety := gate.Safety{Ignore: r.Ignore, Accept: r.Accept, Unverified: r.Unverified, WebhookURL: r.Env.Storage.WebhookURL}
	if r.Verb == spec.VerbEdit {
		safety.Removed = r.Edit.RemovedOnConversion()
	}
	return safety
}

// open opens the step's match. It returns nil where the rules for history leave nothing to do.
func (r *run) open(ctx context.Context, rewrite bool) (*matched, error) {
	m := r.Match
	query := store.Query{APIVersions: m.APIVersions, Kind: m.Kind, Namespace: m.Namespace, Name: m.Name, Labels: m.Labels,
		Scope: r.Scope, Rewrite: rewrite, Safety: r.safety(), Position: r.Position}
	c, err := r.Store.Open(ctx, query)
	if unserved, ok := errors.AsType[*store.Unserved](err); ok {
		return nil, r.checkUnserved(ctx, query, unserved)
	}
	if errors.Is(err, store.ErrAbsent) {
		// Before a release is applied, or on a new install, its kinds are rightly absent.
		r.skipped = m.Optional || r.Migration.Phase == spec.Pre || r.Wait != nil && r.Wait.Gone
		if r.skipped {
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
	if len(r.Scope.Namespaces(c.Resource(), m.Namespace)) == 0 {
		r.skipped = true
		if !slices.Contains(r.Scope.Except, m.Namespace) {
			r.Findings.Warn("out-of-scope", r.Position, "", "the step matches only outside --object-namespace, so it did nothing")
		}
		return nil, nil
	}
	return &matched{Collection: c, query: query}, nil
}

// checkUnserved lets an old migration pass on a new install, where its version is gone and so are its objects.
func (r *run) checkUnserved(ctx context.Context, query store.Query, unserved *store.Unserved) error {
	wanted := strings.Join(query.APIVersions, " or ")
	tooNew := !slices.ContainsFunc(query.APIVersions, func(want string) bool {
		return slices.ContainsFunc(unserved.Served, func(have string) bool { return crd.Older(object.Version(want), object.Version(have)) })
	})
	tooNewError := fault.Refusedf("%s is not served at %s yet: %s. Apply the release's CRD first: Helm never upgrades the crds/ folder", query.Kind, wanted, unserved.Error())
	if tooNew && !r.Match.Optional && r.Migration.Phase != spec.Pre {
		return tooNewError
	}
	query.APIVersions, query.Rewrite = unserved.Served, false
	c, err := r.Store.Open(ctx, query)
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
	if r.OneOff {
		cure = "Serve it again (served: true in the CRD), then run again"
	}
	return fault.Refusedf("%s is no longer served, but there are objects that this step is meant for, such as %s. %s", wanted, name, cure)
}

// selection returns the matched objects for which `where` holds.
func (r *run) selection(m *matched, label string, tally *fault.Tally) store.Selection {
	m.seen.Store(false)
	return store.Selection{
		Collection: m.Collection, Label: label, Tally: tally,
		// Another object of the same name is not the one that was chosen for deletion.
		SameUID: r.Delete != nil,
		Where: func(ctx context.Context, obj object.Object) (bool, error) {
			m.seen.Store(true)
			return r.selects(ctx, m, obj)
		},
	}
}

// each calls work on every object of the step's selection.
func (r *run) each(ctx context.Context, m *matched, work kube.Visit) error {
	if err := store.Each(ctx, r.selection(m, r.label(), &r.tally), work); err != nil {
		return err
	}
	return r.checkNamed(ctx, m, &r.tally)
}

// selects reports whether an object is, as it is now, one for the step.
func (r *run) selects(ctx context.Context, m *matched, obj object.Object) (bool, error) {
	// A broad match must not take the ledger along, or history would run again.
	if !m.query.Selects(obj) || r.Home.Keeps(obj) {
		return false, nil
	}
	r.Findings.Hidden.AddSecret(obj)
	if r.Override != nil {
		return r.Override.Selects(obj), nil
	}
	if r.Match.Where == nil {
		return true, nil
	}
	return r.Match.Where.Test(ctx, r.jq, obj)
}

// errNoSuchObject says that the object that a match names does not exist.
var errNoSuchObject = errors.New("does not exist")

// checkNamed refuses if a walk has not come upon the object that the match names.
func (r *run) checkNamed(ctx context.Context, m *matched, tally *fault.Tally) error {
	// In a part of the cluster, the object may be in another part.
	partial := r.Match.Namespace == "" && len(r.Scope.Only)+len(r.Scope.Except) > 0
	if r.Match.Name == "" || r.Match.Optional || m.mayBeGone || partial || m.seen.Load() || tally.Failed.Load() > 0 {
		return nil
	}
	if m.query.Labels != nil { // It may exist, with other labels.
		query := m.query
		query.Labels, query.Rewrite = nil, false
		c, err := r.Store.Open(ctx, query)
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
