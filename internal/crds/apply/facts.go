package apply

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/crds/check"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/job/ready"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/pkg/report"
)

// Plan reads the cluster, and works out the route of each CRD. One that has none is an error among the findings.
func (a *Applier) Plan(ctx context.Context) error {
	a.down = map[string]bool{}
	var installers []check.Installer
	for i, manifest := range a.Input.CRDs {
		if slices.ContainsFunc(a.Input.CRDs[i+1:], func(later check.Manifest) bool { return later.Name == manifest.Name }) {
			continue
		}
		live, err := a.Env.Client.CRD(ctx, manifest.Name)
		if err != nil {
			return err
		}
		r := &route{name: manifest.Name, manifest: manifest, first: live, now: live}
		if live != nil {
			r.installer = check.InstallerOf(objectOf(live))
			installers = append(installers, r.installer)
		}
		a.routes = append(a.routes, r)
	}
	for _, r := range a.routes {
		if r.first == nil && len(installers) > 0 { // A new CRD is taken to come as the others do.
			r.installer = installers[0]
		}
		if err := a.planRoute(ctx, r); err != nil {
			return fmt.Errorf("CRD %s: %w", r.name, err)
		}
	}
	return nil
}

func (a *Applier) planRoute(ctx context.Context, r *route) (err error) {
	r.wanted = withInjected(r.manifest.Definition, r.first)
	if r.first == nil && r.manifest.IsTemplate() {
		r.wanted = adopted(r.wanted, r.installer)
	}
	if r.first != nil && r.first.DeletionTimestamp != nil {
		a.refuse(r, fault.Advice{What: "it is being deleted, with its objects", Fix: "let that end, then run again"})
		return nil
	}
	keeps := keepsConversion(r.manifest.Definition, r.first)
	if r.facts, err = a.gatherFacts(ctx, r, keeps); err != nil {
		return err
	}
	if keeps && !r.isDown {
		r.wanted = changed(r.wanted, func(spec *apiextensionsv1.CustomResourceDefinitionSpec) { spec.Conversion = r.first.Spec.Conversion })
		a.note(report.Info, "crd-leftover", r, fault.Advice{What: "it keeps the conversion webhook that another manager put in, as its versions need one",
			Fix: "to take that out, give the manifest `conversion: {strategy: None}`"})
	}
	stages, whyNot := plan(r.first, r.wanted, r.facts)
	if whyNot != "" {
		a.refuse(r, fault.Advice{What: fmt.Sprintf("its conversion webhook (%s) does not answer, and it cannot do without", r.first.Webhook()),
			Why: "The cause: " + whyNot, Fix: "bring the webhook back for one run. It converts the objects, and is then taken out"})
	}
	// A CRD that needs no change has no stage, unless a kill came between a write and its handover.
	if len(stages) > 0 && r.first != nil && !slices.ContainsFunc(stages, func(s stage) bool { return s.action.writesCRD() && s.action != finish }) &&
		isSame(r.content(r.wanted, r.first, true), objectOf(r.first)) {
		stages = slices.DeleteFunc(stages, func(s stage) bool { return s.action == finish })
	}
	for _, s := range stages {
		if s.phase <= a.Until {
			r.stages = append(r.stages, s)
		} else {
			r.later = append(r.later, s)
		}
	}
	return nil
}

func (a *Applier) refuse(r *route, advice fault.Advice) {
	r.hasNone = true
	a.note(report.Error, "no-route", r, advice)
}

func (a *Applier) note(severity report.Severity, code string, r *route, advice fault.Advice) {
	a.Env.Findings.Add(report.Finding{Severity: severity, Code: code, Object: object.Name(kube.CRDs.Kind, "", r.name), Message: advice.String()})
}

// gatherFacts finds out what a route depends on.
func (a *Applier) gatherFacts(ctx context.Context, r *route, keepsWebhook bool) (f facts, err error) {
	live, client := r.first, a.Env.Client
	f = facts{provesFirst: a.Until > BeforeRelease, helmReleases: a.HelmReleases}
	if live == nil {
		return f, nil
	}
	if f.hasObjects = true; live.Readable() == "" { // Nothing tells.
		return f, nil
	}
	if live.HasWebhook() {
		// Only a webhook that has had all its time is taken to be gone for good.
		client = a.clientFor(live, !r.wanted.HasWebhook() || keepsWebhook)
	}
	named, count := map[string]bool{}, 0
	err = kube.Each(ctx, client, kube.Query{Resource: kube.ResourceOf(live, live.Readable()), MetadataOnly: true}, func(item kube.Item) error {
		count++
		for _, user := range managedfields.Users(item.Object) {
			if !named[user.Version] {
				named[user.Version], f.named = true, append(f.named, user.Version)
			}
		}
		return nil
	})
	if f.hasObjects, r.isUnlisted = count > 0 || err != nil, err != nil; err == nil && f.hasObjects && live.HasWebhook() {
		inUse := union(live.Status.StoredVersions, only(f.named, func(version string) bool { return !r.wanted.Serves(version) }))
		if len(without(inUse, r.wanted.Storage())) > 0 {
			err = ready.Conversion(ctx, client, live, "")
		}
	}
	if f.isDown = err != nil && live.HasWebhook() && isOutage(ctx, err); !f.isDown {
		return f, err
	}
	if a.down[live.Webhook()] = true; r.isUnlisted {
		f.named = live.Served()
	}
	return f, nil
}

// isOutage tells a webhook that does not answer from one that refuses, and from an API server that is away.
// While its cache cannot fill, the server answers a list with 429 and no cause.
func isOutage(ctx context.Context, err error) bool {
	return ctx.Err() == nil && !kube.IsConversionRefused(err) && (kube.IsConversion(err) || kube.Code(err) == http.StatusTooManyRequests)
}

// clientFor waits for each webhook once.
func (a *Applier) clientFor(def *crd.Definition, isNeeded bool) *kube.Client {
	client := a.Env.Client
	switch {
	case a.down[def.Webhook()]:
		return client.WithWaitTimeout(min(client.WaitTimeout(), 2*time.Second))
	case !isNeeded:
		return client.WithWaitTimeout(min(client.WaitTimeout(), check.ShortWait))
	}
	return client
}

// Checks returns what a check is to know of the routes.
func (a *Applier) Checks() map[string]check.Route {
	checks := map[string]check.Route{}
	for _, r := range a.routes {
		c := check.Route{Next: r.wanted, HelmReleases: a.HelmReleases, IsDown: r.isDown && r.now.HasWebhook(), Skip: r.hasNone}
		// What stays served for now is checked when it goes.
		for _, s := range r.later {
			if s.action == rewrite && !s.isOptional && !slices.ContainsFunc(r.stages, func(s stage) bool { return s.action == finish }) {
				c.Next = s.def
			}
		}
		if len(r.stages) > 0 && r.stages[0].action == dropWebhook {
			// Until then, objects can be read only in the one version that they are stored in.
			stored := r.now.Status.StoredVersions
			c.Live, c.IsDown = serving(r.stages[0].def, without(r.now.Served(), stored[0]), false), false
			c.IsCheckedLater = len(stored) > 1 || !r.now.Serves(stored[0])
		}
		if len(r.stages) > 1 && r.stages[0].action == serve && r.stages[1].action == recheck {
			c.IsCheckedLater = true
		}
		checks[r.name] = c
	}
	return checks
}
