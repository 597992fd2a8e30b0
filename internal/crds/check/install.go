package check

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/types"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/pkg/report"
)

// install is one CRD as its installer will send it.
type install struct {
	*upgrade
	installer
	wanted object.Object
}

// installerAmong takes a new CRD to come as the others of its release do.
func (u *upgrade) installerAmong(all []*upgrade) installer {
	if u.live == nil {
		if slices.ContainsFunc(all, func(other *upgrade) bool {
			return other.live != nil && installerOf(other.current).method == clientSide
		}) {
			return installer{method: clientSide}
		}
		return installer{method: replacing}
	}
	i := installerOf(u.current)
	// A CRD among the templates is Helm's to write, whoever has applied it meanwhile.
	if r := u.replaced; r.isWhole && r.record.Name != "" && u.manifest.IsTemplate() && u.manifest.Found.Source != "" && i.manager != "helm-controller" {
		if i = (installer{method: helmPatch, manager: "helm"}); r.record.ServerSide {
			i.method = serverSide
		}
	}
	if i.method == helmPatch {
		i.previous = u.replaced.record.Find(kube.CRDs.Kind, u.live.Name)
	}
	return i
}

// checkInstall sets next to what the installer will make of the manifest, and has the API server judge that.
func (u *upgrade) checkInstall(ctx context.Context, all []*upgrade) error {
	if u.route != nil {
		return u.checkApplied(ctx)
	}
	in := install{u, u.installerAmong(all), u.manifest.Found.Object}
	if size := annotationBytes(in.sent(in.wanted, in.current)); in.method == clientSide && size > apivalidation.TotalAnnotationSizeLimitB {
		u.add(report.Warning, "too-large-for-apply", u.name(), "", fault.Advice{
			What: fmt.Sprintf("client-side apply will be refused: it keeps a copy of %d KiB in an annotation, and 256 KiB are allowed", size>>10),
			Fix:  "use `kubectl apply --server-side --force-conflicts`, or in Argo CD the sync option ServerSideApply=true"})
		in.installer = byHand
	}
	merged, err := in.merged(in.wanted, in.current)
	if err != nil {
		return err
	}
	next, withDefaults, err := defaulted(merged)
	if err != nil {
		return err
	}
	_, alone, _ := defaulted(in.wanted) // It has been parsed.
	u.next = next
	left := leftovers(withDefaults, alone)

	refusal, err := in.askServer(ctx)
	if err != nil {
		return err
	}
	isLeftoverAtFault := next.Spec.Conversion.Webhook != nil && !next.HasWebhook()
	if refusal != nil && len(left) > 0 {
		in.method, in.previous = replacing, nil
		again, err := in.askServer(ctx)
		if isLeftoverAtFault = again == nil; err != nil {
			return err
		}
	}
	switch {
	case isLeftoverAtFault && len(left) > 0:
		in.reportLeftovers(left, report.Error, "crd-refused", "the API server will refuse the CRD, for fields that the manifest drops and the installer leaves in it", refusal)
		u.next = u.manifest.Definition
	case refusal != nil:
		u.reportRefused(refusal)
	case slices.ContainsFunc(left, func(path object.Path) bool { return !path.HasPrefix(specPath.Key("conversion")) }):
		in.reportLeftovers(left, report.Warning, "crd-leftover", "the CRD will not be as its manifest has it", nil)
	case len(left) > 0: // Some operators put their webhook in by themselves.
		in.reportLeftovers(left, report.Info, "crd-leftover", "the CRD will keep a conversion that its manifest does not have", nil)
	}
	return nil
}

// checkApplied is checkInstall for `apply`, which leaves nothing behind and meets no conflict.
func (u *upgrade) checkApplied(ctx context.Context) error {
	u.next = u.route.Next
	in := install{u, installer{method: replacing}, u.manifest.Found.Object}
	if u.live == nil {
		in.installer = installer{method: serverSide, manager: kube.Manager}
	} else {
		in.wanted = in.wanted.Union(object.Object{"metadata": in.current["metadata"]}).Without(managedfields.LastApplied)
	}
	conversion, err := object.Decode(object.JSON(u.next.Spec.Conversion))
	if err != nil {
		return err
	}
	in.wanted = in.wanted.With(specPath.Key("conversion"), map[string]any(conversion))
	refusal, err := in.askServer(ctx)
	if refusal != nil {
		u.reportRefused(refusal)
	}
	return err
}

func (u *upgrade) reportRefused(refusal error) {
	advice := fault.Advice{What: "the API server will refuse the CRD", Why: causeOf(refusal), Fix: "mend the manifest"}
	if kube.IsDenied(refusal) {
		advice.What, advice.Fix = "admission will deny the CRD", "do as that policy or webhook asks"
	}
	u.add(report.Error, "crd-refused", u.name(), "", advice)
}

func (in install) reportLeftovers(paths []object.Path, severity report.Severity, code, what string, refusal error) {
	advice := fault.Advice{What: what}
	if refusal != nil {
		advice.Why = causeOf(refusal)
	}
	if severity != report.Info {
		advice.Fix = "unless that is meant, replace the CRD once, with its manifest in FILE: kubectl replace -f FILE"
	}
	finding := report.Finding{Severity: severity, Code: code, Object: in.name(), Path: paths[0].String(), Message: advice.String()}
	for _, path := range paths {
		line := report.PathChange{Path: path.String(), Message: "it stays as it is"}
		if owners := in.othersOwning(in.current, path); len(owners) > 0 {
			line.Message += ", as set by " + strings.Join(owners, " and ")
		}
		finding.Paths = append(finding.Paths, line)
	}
	in.Findings.Add(finding)
}

// askServer sends a dry-run, and returns the server's refusal if there is one. What other checks report is taken out of
// the manifest first, so that it does not hide the next fault.
func (in install) askServer(ctx context.Context) (refusal, err error) {
	wanted := in.wanted
	if in.live != nil {
		wanted = wanted.With(specPath.Key("scope"), string(in.live.Spec.Scope))
		for _, version := range in.droppedStored() {
			schema := map[string]any{"openAPIV3Schema": map[string]any{"type": "object"}}
			wanted = wanted.With(versionsPath, append(slices.Clip(wanted.List("spec", "versions")),
				map[string]any{"name": version, "served": false, "storage": false, "schema": schema}))
		}
	}
	options := kube.Write{DryRun: true, Strict: true, Manager: in.manager, Force: in.forces, Warned: func(text string) {
		in.add(report.Info, "server-warning", in.name(), "", fault.Advice{What: "the API server warns: " + text})
	}}
	err = in.send(ctx, wanted, options)
	if kube.IsConflict(err) && in.method == serverSide {
		severity := report.Warning
		if in.manager == "helm" {
			severity = report.Error
		}
		in.add(severity, "apply-conflict", in.name(), "", fault.Advice{What: "the server-side apply of the CRD will fail, unless it is forced",
			Why: causeOf(err), By: in.manager, Fix: "pass --force-conflicts to kubectl or to Helm"})
		options.Force = true
		err = in.send(ctx, wanted, options)
	}
	switch {
	case kube.IsForbidden(err) || kube.IsDryRunUnsupported(err):
		in.couldNotSee("the API server did not validate the CRDs themselves: that takes a dry-run, and the permission to create or patch them", nil)
		return nil, nil
	case fault.OneObject(err):
		return err, nil
	}
	return nil, err
}

// send needs the permission to create a new CRD, and to patch any other.
func (in install) send(ctx context.Context, wanted object.Object, options kube.Write) error {
	client := in.Walker.Client
	if in.method == serverSide {
		_, err := client.Patch(ctx, kube.CRDs, wanted, types.ApplyPatchType, object.JSON(in.sent(wanted, in.current)), options)
		return err
	}
	merged, err := in.merged(wanted, in.current)
	if err != nil {
		return err
	}
	if options.Force = false; in.live == nil {
		_, err = client.Create(ctx, kube.CRDs, merged, options)
		return err
	}
	var patch []object.Object
	for _, path := range []object.Path{specPath, compare.Labels, compare.Annotations} {
		value, _ := merged.Get(path)
		patch = append(patch, object.Object{"op": "add", "path": path.Pointer(), "value": value})
	}
	_, err = client.Patch(ctx, kube.CRDs, wanted, types.JSONPatchType, object.JSON(patch), options)
	return err
}

func (u *upgrade) checkScope() {
	if u.live.Spec.Scope == u.next.Spec.Scope {
		return
	}
	advice := fault.Advice{What: "the API server will refuse the CRD, as its scope is immutable",
		Fix: "give the new CRD another group or kind, and copy the objects to it with a `create` step"}
	if !u.hasObjects {
		advice.Fix = "it has no objects, so delete it first: kubectl delete crd " + u.live.Name
	}
	u.add(report.Error, "crd-refused", u.name(), ".spec.scope", advice)
}
