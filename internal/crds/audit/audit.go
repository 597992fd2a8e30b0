// Package audit finds the CRDs of a cluster that need attention, and the sets of migrations that have run on it.
// It only reads.
package audit

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/helm"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/pkg/report"
)

// Wait is how long an audit waits for the objects of one CRD, whose webhook may be dead.
const Wait = 4 * time.Second

// The states of a conversion webhook.
const (
	none, up, down, unknown = "none", "up", "down", "unknown"
)

// Auditor looks at one cluster.
type Auditor struct {
	// Client should give up after Wait.
	Client   *kube.Client
	Findings *fault.Findings
}

// CRDs returns a row for each CRD that needs attention, in order. What is broken now is an error among the findings.
func (a Auditor) CRDs(ctx context.Context, defs []*crd.Definition) (rows []report.CRD) {
	var mu sync.Mutex
	var group errgroup.Group
	// Most of the time goes on waiting: for a cache to fill, or for a webhook.
	group.SetLimit(a.Client.Concurrency())
	group.Go(func() error {
		a.checkHelmManifests(ctx, defs)
		return nil
	})
	for _, def := range defs {
		group.Go(kube.Safely(func() error {
			look := &look{Auditor: a, def: def, managers: map[string]bool{}}
			if row, needed := look.run(ctx); needed {
				mu.Lock()
				defer mu.Unlock()
				rows = append(rows, row)
			}
			return nil
		}))
	}
	if err := group.Wait(); err != nil {
		a.Findings.Error("unchecked", "", "", err.Error())
	}
	slices.SortFunc(rows, func(a, b report.CRD) int { return cmp.Compare(a.Name, b.Name) })
	return rows
}

// look is that at one CRD.
type look struct {
	Auditor
	def *crd.Definition
	row report.CRD

	// first is one of its objects.
	first    object.Object
	managers map[string]bool
	// stale says that `storage` has entries to move.
	stale, broken, unseen bool
}

func (l *look) name() string { return object.Name(kube.CRDs.Kind, "", l.def.Name) }

func (l *look) report(code, name string, advice fault.Advice) {
	l.broken = true
	l.Findings.Error(code, name, "", advice.String())
}

func (l *look) run(ctx context.Context) (_ report.CRD, needed bool) {
	def := l.def
	owner := helm.ID{Namespace: def.Annotations[helm.NamespaceAnnotation], Name: def.Annotations[helm.NameAnnotation]}
	l.row = report.CRD{Name: def.Name, Storage: def.Storage(), Stored: def.Status.StoredVersions, Served: append([]string{}, def.Served()...),
		Objects: -1, Webhook: none, Release: owner.String()}
	for _, version := range def.Spec.Versions {
		if version.Deprecated && version.Served {
			l.row.Deprecated = append(l.row.Deprecated, version.Name)
		}
	}
	if def.HasWebhook() {
		l.row.Webhook = unknown
	}
	if l.checkConditions() && def.Readable() != "" {
		l.checkObjects(ctx)
	}
	l.row.OldManagers = slices.Sorted(maps.Keys(l.managers))
	if !l.broken && (len(def.OldStored()) > 0 || l.stale) {
		l.row.Next = "upgrade storage " + def.Name
	}
	return l.row, l.broken || l.unseen || l.row.Next != "" || len(l.managers) > 0
}

// checkConditions reports whether the CRD is served.
func (l *look) checkConditions() bool {
	def := l.def.CustomResourceDefinition
	if names := apihelpers.FindCRDCondition(def, apiextensionsv1.NamesAccepted); names != nil && names.Status == apiextensionsv1.ConditionFalse {
		l.report("name-conflict", l.name(), fault.Advice{What: "its names are not accepted: " + names.Message, Fix: "take the name out of one of the two CRDs"})
	}
	const grace = 5 * time.Minute
	if def.DeletionTimestamp != nil && l.Client.Now().Sub(def.DeletionTimestamp.Time) > grace {
		l.report("crd-terminating", l.name(), fault.Advice{What: "it has been terminating since " + def.DeletionTimestamp.UTC().Format(time.RFC3339),
			Fix: "see what holds its objects: kubectl get " + def.Name + " --all-namespaces"})
	}
	return apihelpers.IsCRDConditionTrue(def, apiextensionsv1.Established)
}

func (l *look) checkObjects(ctx context.Context) {
	count := 0
	err := kube.Each(ctx, l.Client, kube.Query{Resource: kube.ResourceOf(l.def, l.def.Readable()), MetadataOnly: true}, func(item kube.Item) error {
		if count++; l.first == nil {
			l.first = item.Object
		}
		l.noteManagers(item.Object)
		return nil
	})
	if err == nil {
		l.row.Objects = count
		err = l.tryWebhook(ctx)
	}
	switch {
	case err == nil:
	case kube.Says(err, "from an invalid group/version"):
		l.report("list-fails", l.name(), fault.Advice{What: "its objects cannot be listed, as some are stored in a version that it no longer has",
			Why: "The cause: " + kube.Cause(err), Fix: "put that version back: kubectl edit crd " + l.def.Name + "\nthen run: upgrade storage " + l.def.Name + " --force"})
	case kube.IsConversionRefused(err):
		l.row.Webhook, l.row.Next = up, "upgrade verify "+l.def.Name
		l.report("list-fails", l.name(), fault.Advice{What: "its conversion webhook refuses an object, which fails every list", Fix: "find it: " + l.row.Next})
	case l.def.HasWebhook() && (kube.IsConversion(err) || kube.Code(err) == 0 && ctx.Err() == nil || kube.Code(err) == http.StatusTooManyRequests):
		cause := "a request that needs it got no answer in time"
		if kube.Code(err) != 0 {
			cause = kube.Cause(err)
		}
		l.reportDown(cause)
	default:
		l.unseen = true
		l.Findings.Warn("unchecked", l.name(), "", fault.Advice{What: "its objects could not be listed", Why: "The cause: " + kube.Cause(err)}.String())
	}
}

func (l *look) reportDown(cause string) {
	l.row.Webhook = down
	l.report("webhook-down", l.name(), fault.Advice{What: fmt.Sprintf("its conversion webhook (%s) gives no answer", l.def.Webhook()),
		Why: "The cause: " + cause, Fix: l.def.DeadWebhookCure()})
}

func (l *look) noteManagers(obj object.Object) {
	for _, user := range managedfields.Users(obj) {
		isOld := l.def.IsOld(user.Version)
		l.stale = l.stale || isOld
		if user.Applies && (isOld && l.def.Serves(user.Version) || slices.Contains(l.row.Deprecated, user.Version)) {
			l.managers[user.Manager+" ("+user.Version+")"] = true
		}
		if !l.def.Lists(user.Version) {
			l.row.Next = "upgrade storage " + l.def.Name
			l.report("apply-removed-version", obj.String(), fault.Advice{What: fmt.Sprintf("managedFields name %s, which the CRD no longer has", user.Version),
				Why: "Every server-side apply of it fails, and other writes can erase all entries", Fix: l.row.Next})
		}
	}
}

// tryWebhook lists the objects at each version, and reads one of them: a list may come from a cache, but a read converts afresh.
// Where that need not have converted anything, the webhook's Service must have an endpoint.
func (l *look) tryWebhook(ctx context.Context) error {
	served := l.def.Served()
	if !l.def.HasWebhook() || len(served) < 2 && len(l.def.OldStored()) == 0 && l.def.Serves(l.def.Storage()) {
		return nil
	}
	for i := 0; i < len(served) && l.first != nil; i++ {
		resource := kube.ResourceOf(l.def, served[i])
		_, err := l.Client.Get(ctx, resource, l.first.Namespace(), l.first.Name())
		if err == nil && served[i] != l.def.Readable() {
			err = kube.Each(ctx, l.Client, kube.Query{Resource: resource, MetadataOnly: true}, func(kube.Item) error { return nil })
		}
		if err != nil {
			return err
		}
	}
	if l.first != nil && len(served) > 1 {
		l.row.Webhook = up
		return nil
	}
	if service := l.def.ClientConfig().Service; service != nil {
		if ready, err := l.Client.HasEndpoints(ctx, service.Namespace, service.Name); err == nil {
			if !ready {
				l.reportDown("its Service has no endpoint that is ready")
			}
			return nil
		}
	}
	l.Findings.Info("unchecked", "", "", "a conversion webhook was not tried, as no object may need converting. `upgrade verify` tries it with generated ones: "+l.def.Webhook())
	return nil
}

// checkHelmManifests finds the releases that Helm can no longer work on.
func (a Auditor) checkHelmManifests(ctx context.Context, defs []*crd.Definition) {
	byKind := map[string]*crd.Definition{}
	for _, def := range defs {
		byKind[def.Spec.Names.Kind+"."+def.Spec.Group] = def
	}
	err := helm.Each(ctx, a.Client, helm.ID{}, func(release helm.Release) {
		for _, obj := range release.Objects {
			if def := byKind[obj.GroupKind().String()]; def != nil && !def.Serves(object.Version(obj.APIVersion())) {
				a.Findings.Error("helm-release-version", "Release "+release.String(), "", fault.Advice{
					What: fmt.Sprintf("Helm's manifest has %s %s, which is not served", obj.Kind(), obj.APIVersion()),
					Why:  "Such a release can be neither upgraded nor uninstalled",
					Fix:  fmt.Sprintf("serve %s again in %s, and upgrade each release to a chart that has %s", object.Version(obj.APIVersion()), def.Name, def.Storage())}.String())
			}
		}
	})
	if err != nil {
		a.Findings.Info("unchecked", "", "", "the records of Helm releases were not read, for manifests that name a version which is gone. The cause: "+strings.TrimSpace(kube.Cause(err)))
	}
}
