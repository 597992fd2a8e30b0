package apply

import (
	"context"
	"fmt"
	"maps"
	"slices"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/types"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/crds/check"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
)

// This file writes CRDs.

// content returns the CRD to write in the place of live, which may be nil. Labels and annotations are only added to:
// installers put their own there, and one of those may be all that keeps the CRD from being pruned.
func (r *route) content(def, live *crd.Definition, isLast bool) object.Object {
	obj := object.Object{"apiVersion": kube.CRDs.APIVersion, "kind": kube.CRDs.Kind, "metadata": map[string]any{"name": r.name}}
	sources := []*crd.Definition{live}
	if isLast || live == nil {
		sources = append(sources, r.wanted)
	}
	for _, source := range slices.DeleteFunc(sources, func(source *crd.Definition) bool { return source == nil }) {
		for key, value := range source.Labels {
			obj = obj.With(compare.Labels.Key(key), value)
		}
		for key, value := range source.Annotations {
			obj = obj.With(compare.Annotations.Key(key), value)
		}
	}
	obj = obj.With(specPath, map[string]any(specOf(withInjected(def, live))))
	if !isLast || !r.installer.IsClientSide || live != nil && isSame(obj, objectOf(live)) {
		return obj
	}
	// Client-side apply removes what this annotation has and its next manifest lacks.
	text, _ := obj.Get(managedfields.LastApplied)
	previous, _ := object.Decode([]byte(fmt.Sprint(text)))
	declared := r.manifest.Found.Object.Without(object.Keys("status")).Union(object.Object{"metadata": map[string]any(previous.Map("metadata"))})
	record := string(object.JSON(declared.Without(managedfields.LastApplied))) + "\n"
	const othersAtMost = 8 << 10
	if len(record) > apivalidation.TotalAnnotationSizeLimitB-othersAtMost {
		return obj.Without(managedfields.LastApplied)
	}
	return obj.With(managedfields.LastApplied, record)
}

var writtenPaths = []object.Path{specPath, compare.Labels, compare.Annotations}

func isSame(content, live object.Object) bool {
	return object.Equal(content["spec"], live["spec"]) && maps.Equal(content.Labels(), live.Labels()) &&
		len(object.Diff(content.Map("metadata", "annotations"), live.Map("metadata", "annotations"))) == 0
}

// send creates by server-side apply, which RBAC can limit to a name, and otherwise patches one revision.
func send(ctx context.Context, client *kube.Client, content object.Object, live *crd.Definition, dryRun bool) (*crd.Definition, error) {
	kind, body := types.ApplyPatchType, object.JSON(content)
	if live != nil {
		patch := []object.Object{{"op": "replace", "path": "/metadata/resourceVersion", "value": live.ResourceVersion}}
		for _, path := range writtenPaths {
			value, _ := content.Get(path)
			patch = append(patch, object.Object{"op": "add", "path": path.Pointer(), "value": value})
		}
		kind, body = types.JSONPatchType, object.JSON(patch)
	}
	answer, err := client.Patch(ctx, kube.CRDs, content, kind, body, kube.Write{DryRun: dryRun, Strict: true})
	if err != nil {
		return nil, err
	}
	return crd.Parse(answer.Raw)
}

// sameVersions compares two CRDs in all but the address of the webhook, which an injector may change at any time.
func sameVersions(a, b *crd.Definition) bool {
	address := clientPath[1:]
	return object.Equal(specOf(a).Without(address), specOf(b).Without(address))
}

// write makes def the CRD, unless someone else has changed that since this route last saw it.
func (a *Applier) write(ctx context.Context, r *route, def *crd.Definition, isLast bool) error {
	client := a.Env.Client
	err := client.Await(ctx, func() error {
		live, err := client.CRD(ctx, r.name)
		if err != nil {
			return err
		}
		content := r.content(def, live, isLast)
		switch {
		case live != nil && isSame(content, objectOf(live)):
			r.now = live
			return nil
		case (live == nil) != (r.now == nil) || live != nil && (live.UID != r.now.UID || !sameVersions(live, r.now) && !sameVersions(live, def)):
			return fault.Retryf("someone else has changed the CRD. If that is a GitOps tool, suspend it or give it the same manifest. Then run again")
		}
		stored, err := send(ctx, client, content, live, false)
		if kube.IsConflict(err) {
			return kube.NotYet(err)
		}
		if err != nil {
			return err
		}
		r.now = stored
		return checkStored(def, stored)
	})
	if err != nil {
		return err
	}
	if err := a.handOver(ctx, r); err != nil {
		return err
	}
	return awaitServed(ctx, client, r.now)
}

func checkStored(def, stored *crd.Definition) error {
	if sameVersions(def, stored) {
		return nil
	}
	return fault.Refusedf("the API server stores another spec than it is sent, at %s. Check the mutating webhooks for CRDs",
		append(slices.Clip(specPath), object.Diff(specOf(def), specOf(stored))[0].Path...))
}

// handOver follows each write. The server gives what that changes to us, and the installer's next apply would conflict.
func (a *Applier) handOver(ctx context.Context, r *route) error {
	client := a.Env.Client
	read := func() (kube.Item, error) { return client.Get(ctx, kube.CRDs, "", r.name) }
	return kube.Reread(ctx, read, func(live kube.Item) error {
		entries := r.entriesFor(live.Object)
		if entries == nil {
			return nil
		}
		patch := managedfields.With(object.Object{"metadata": map[string]any{"resourceVersion": live.ResourceVersion()}}, entries)
		_, err := client.Patch(ctx, kube.CRDs, live.Object, types.MergePatchType, object.JSON(patch), kube.Write{})
		return client.Explain(ctx, kube.CRDs, live.Object, err)
	})
}

// entriesFor returns the entries that a CRD is to have, or nil if it has those.
func (r *route) entriesFor(live object.Object) []object.Object {
	entries := managedfields.Entries(live)
	if !slices.ContainsFunc(entries, isOurs) {
		return nil
	}
	after := handedOver(live, r.installer.Entry)
	if object.Equal(managedfields.With(live, after).ManagedFields(), live.ManagedFields()) {
		return nil
	}
	return after
}

// awaitServed returns once the API server has taken a CRD up.
func awaitServed(ctx context.Context, client *kube.Client, def *crd.Definition) error {
	return client.Await(ctx, func() error {
		for _, version := range def.Spec.Versions {
			served, found, err := client.Find(ctx, def.APIVersion(version.Name), def.Spec.Names.Kind)
			if err != nil {
				return err
			}
			if found != version.Served || found && served.StorageHash != "" && served.IsStorage() != version.Storage {
				return kube.NotYetOr(fmt.Errorf("the API server has yet to take up the change to %s of %s", version.Name, def.Name), "Check its conditions")
			}
		}
		return nil
	})
}

// dryRun has the server judge each CRD on the way that it can judge now. The check does so for the last.
func (a *Applier) dryRun(ctx context.Context, r *route) error {
	for _, s := range r.stages {
		if !s.action.writesCRD() || s.action == finish || len(only(r.now.Status.StoredVersions, s.def.Lists)) < len(r.now.Status.StoredVersions) {
			continue
		}
		stored, err := send(ctx, a.Env.Client, r.content(s.def, r.now, false), r.now, true)
		if err == nil {
			err = checkStored(s.def, stored)
		}
		if err != nil && !kube.IsConflict(err) && !kube.IsForbidden(err) && !kube.IsDryRunUnsupported(err) {
			return fmt.Errorf("CRD %s could not be changed to %s: %w", r.name, s, err)
		}
	}
	return nil
}

// adopted gives a new CRD the marks by which Helm takes it for its own, if its release has the others.
func adopted(wanted *crd.Definition, installer check.Installer) *crd.Definition {
	marked := wanted.DeepCopy()
	marked.Labels, marked.Annotations = joined(marked.Labels, installer.Labels), joined(marked.Annotations, installer.Annotations)
	return crd.New(marked)
}

func joined(a, b map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, a)
	maps.Copy(all, b)
	return all
}
