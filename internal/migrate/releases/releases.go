// Package releases rewrites the manifests that Helm has stored. Helm reads a release's manifest before it does anything
// else, so one that names a version or a kind which is gone can be neither upgraded, rolled back nor uninstalled.
package releases

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/api/rbac"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/helm"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/redact"
	"github.com/upgrade/upgrade/internal/store"
	"github.com/upgrade/upgrade/internal/write"
	"github.com/upgrade/upgrade/pkg/report"
)

// Permissions are those that Rewrite needs in a scope. Helm keeps its records in ConfigMaps only if it is told to.
func Permissions(scope store.Scope) (list []rbac.Permission) {
	for _, namespace := range scope.Namespaces(kube.Secrets, "") {
		list = slices.Concat(list, rbac.On(kube.Secrets.GroupResource(), namespace, "", "get", "list", "patch"),
			rbac.Rare(rbac.On(kube.ConfigMaps.GroupResource(), namespace, "", "get", "list", "patch")))
	}
	return list
}

// Rewriter takes the records of all releases through some mappings.
type Rewriter struct {
	Cluster  store.Cluster
	Scope    store.Scope
	Mappings []Mapping
	Tally    *fault.Tally
	// Job is the one that this process runs in, if any. Its release waits for it, and so is not waited for.
	Job helm.ID
}

var errBusy = errors.New("Helm is at work on it")

// Rewrite writes each record that needs it, once. One that is refused is in the Tally, and the others go on.
func (r Rewriter) Rewrite(ctx context.Context) error {
	if len(r.Mappings) == 0 {
		return nil
	}
	env := r.Cluster.Env()
	ctx = redact.Withhold(ctx, &env.Findings.Hidden)
	var busy []helm.History
	for _, namespace := range r.Scope.Namespaces(kube.Secrets, "") {
		histories, err := helm.Histories(ctx, env.Client, helm.ID{Namespace: namespace})
		if err != nil {
			return fmt.Errorf("listing Helm's releases: %w", err)
		}
		for _, history := range histories {
			if err := r.rewrite(ctx, history); errors.Is(err, errBusy) {
				busy = append(busy, history)
			} else if err != nil {
				return err
			}
		}
	}
	return r.Cluster.Await(ctx, "Helm releases", nil, func() error {
		for ; len(busy) > 0; busy = busy[1:] {
			if err := r.rewrite(ctx, busy[0]); err != nil {
				return err
			}
		}
		return nil
	})
}

func (r Rewriter) rewrite(ctx context.Context, history helm.History) error {
	if !r.Scope.Has(history.Namespace) {
		return nil
	}
	records, err := store.OpenServed(ctx, r.Cluster, history.Resource.APIVersion, history.Resource.Kind, store.Query{})
	if err != nil {
		return err
	}
	for _, listed := range history.Records {
		read := func() (kube.Item, error) { return records.Get(ctx, listed.Namespace(), listed.Name()) }
		err := kube.Reread(ctx, read, func(record kube.Item) error { return r.rewriteRecord(ctx, records, history, record) })
		if errors.Is(err, errOwnRelease) {
			return nil
		}
		if errors.Is(err, errBusy) {
			return kube.NotYet(err)
		}
		if err := r.Tally.Absorb(listed.String(), err); err != nil {
			return err
		}
	}
	return nil
}

func (r Rewriter) rewriteRecord(ctx context.Context, records store.Collection, history helm.History, record kube.Item) error {
	findings, name := r.Cluster.Env().Findings, "Release "+history.String()
	var kinds []string
	for _, mapping := range r.Mappings {
		kinds = append(kinds, mapping.Kind)
	}
	var unfit []*Unfit
	after, err := helm.Rewrite(record.Object, kinds, func(obj object.Object) (object.Object, error) {
		converted, err := convert(ctx, r.Mappings, obj, history.Namespace)
		if found, ok := errors.AsType[*Unfit](err); ok {
			unfit, err = append(unfit, found), nil
		}
		return converted, err
	})
	if errors.Is(err, helm.ErrUnreadable) {
		findings.Warn("helm-record-unread", record.String(), "", "it has Helm's labels, but "+err.Error()+", so it was left as it is")
		return nil
	}
	if err != nil || object.Equal(after, record.Object) {
		return err
	}
	r.Tally.Matched.Add(1)
	for _, found := range unfit {
		path := ""
		if found.Path != nil {
			path = found.Path.String()
		}
		findings.Warn("helm-manifest-unfit", name, path, found.advice(helm.Revision(record.Object), history.IsCurrent(record.Object)).String())
	}
	if slices.ContainsFunc(unfit, func(found *Unfit) bool { return !found.IsDoubt }) && !history.IsCurrent(record.Object) {
		return nil
	}
	if err := r.checkIdle(ctx, history.ID); err != nil {
		r.Tally.Matched.Add(-1)
		return err
	}
	// As a Rewrite, it is in no diff of a plan.
	if _, err := records.Write(ctx, store.Request{Request: write.Request{Base: record, After: after}, Rewrite: true}); err != nil {
		return err
	}
	r.Tally.Changed.Add(1)
	findings.Info("helm-release-rewritten", name, "", "its stored manifests name what is no longer to be used, so they are rewritten. Its next chart must not name that either")
	return nil
}

var errOwnRelease = errors.New("this is its hook")

// checkIdle looks just before a write. A Helm that has read a record writes it back whole when it ends.
func (r Rewriter) checkIdle(ctx context.Context, id helm.ID) error {
	env := r.Cluster.Env()
	histories, err := helm.Histories(ctx, env.Client, id)
	i := slices.IndexFunc(histories, helm.History.IsBusy)
	if i < 0 {
		return err
	}
	latest := histories[i].Latest()
	if r.Job.Namespace == id.Namespace && r.Job.Name != "" {
		item, err := env.Client.Get(ctx, histories[i].Resource, latest.Namespace(), latest.Name())
		if err != nil {
			return err
		}
		if release, _ := helm.Decode(item.Object); slices.Contains(release.Jobs, r.Job.Name) {
			env.Findings.Add(report.Finding{Severity: report.Warning, Code: "helm-release-busy", Object: "Release " + id.String(), Message: fault.Advice{
				What: "this run is its hook, so its own records were left as they are",
				Why:  "A rollback to a revision that names what goes will fail",
				Fix:  "to keep that open, run this step again by hand once Helm has ended"}.String()})
			return errOwnRelease
		}
	}
	// Helm leaves that status behind also when it fails on a version that is gone. Its own commands then all fail the same way.
	return fault.Retryf("the release %s is %s: %w. If that Helm has failed or was killed, say so and run again, then end a pending one with `helm rollback`: kubectl label %s %s -n %s status=failed --overwrite",
		id, helm.Status(latest), errBusy, histories[i].Resource.Plural, latest.Name(), latest.Namespace())
}
