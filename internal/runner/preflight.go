package runner

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/api/rbac"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migrate/spec"
)

// preflight refuses, before any write, a run that lacks permissions, and lists all that it lacks.
func (r *Runner) preflight(ctx context.Context, bound spec.Set) error {
	resolver := newDiscoverer(ctx, r.Client)
	needed, escalations := Permissions(bound, r.Options, resolver), Escalations(bound, r.Options, resolver)
	if resolver.err != nil {
		return resolver.err
	}
	return r.require(ctx, needed, escalations...)
}

// explainForbidden answers a 403 that came before the preflight with the whole list of what is missing.
// What is pending may not be known yet, so it takes every migration to be.
func (r *Runner) explainForbidden(ctx context.Context, cause error) error {
	var bound spec.Set
	for _, m := range r.Set {
		if m, err := m.Bind(r.Params); err == nil && (r.Phase != spec.Pre || m.Phase == spec.Pre) {
			bound = append(bound, m)
		}
	}
	if err := r.preflight(ctx, bound); fault.ExitCode(err) == fault.ExitRefused {
		return err
	}
	return cause
}

func (r *Runner) require(ctx context.Context, needed []rbac.Permission, escalations ...rbac.Permission) error {
	needed = slices.DeleteFunc(slices.Clone(needed), func(p rbac.Permission) bool { return p.Rare })
	missing, err := lacking(ctx, r.Client, slices.Concat(needed, escalations))
	if fault.ExitCode(err) == fault.ExitRefused && kube.Code(err) != http.StatusUnauthorized {
		r.Findings.Warn("rights-unchecked", "", "", "the API server would not say which permissions this run has: "+err.Error())
		return nil
	}
	if err != nil {
		return fmt.Errorf("checking permissions: %w", err)
	}
	isForOwners := func(p rbac.Permission) bool { return p.ForOwners }
	if slices.ContainsFunc(missing, isForOwners) && !enforcesOwners(ctx, r.Client, needed) {
		missing = slices.DeleteFunc(missing, isForOwners)
	}
	WarnOfEscalations(r.Findings, slices.DeleteFunc(slices.Clone(escalations), func(p rbac.Permission) bool { return !slices.Contains(missing, p) }))
	missing = slices.DeleteFunc(missing, func(p rbac.Permission) bool { return slices.Contains(escalations, p) })
	optional := slices.DeleteFunc(slices.Clone(missing), func(p rbac.Permission) bool { return !p.Optional })
	for _, rule := range rbac.Rules(optional) {
		r.Findings.Warn("missing-right", "", "", "the run is slower, or says less, without this rule "+describe(rule))
	}
	var lines []string
	for _, rule := range rbac.Rules(slices.DeleteFunc(missing, func(p rbac.Permission) bool { return p.Optional })) {
		// Whoever plans need not be whoever runs.
		if r.Plan != nil {
			r.Findings.Warn("missing-right", "", "", "a run by this user would need this rule "+describe(rule))
			continue
		}
		r.Findings.Error("missing-right", "", "", "the run needs this rule "+describe(rule))
		lines = append(lines, "\n  "+describe(rule))
	}
	if len(lines) == 0 {
		return nil
	}
	return fault.Refusedf("rights are missing, so nothing was written. Grant these rules; `upgrade manifests` prints all that a run needs:%s", strings.Join(lines, ""))
}

// enforcesOwners reports that the cluster has the admission plugin OwnerReferencesPermissionEnforcement. No API lists the
// plugins, so it dry-runs a reference that this one refuses, on an object whose owners the run may change.
func enforcesOwners(ctx context.Context, client *kube.Client, needed []rbac.Permission) bool {
	const patch = `{"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"None","name":"none","uid":"none","blockOwnerDeletion":true}]}}`
	for _, p := range needed {
		if p.Verb != "delete" {
			continue
		}
		served, _ := client.DiscoverGroup(ctx, p.Group) // What cannot be found out here shows at the write.
		i := slices.IndexFunc(served, func(r kube.Resource) bool { return r.Plural == p.Resource })
		if i < 0 {
			continue
		}
		item, err := kube.First(ctx, client, kube.Query{Resource: served[i], Namespace: p.Namespace, Name: p.Name, MetadataOnly: true})
		if err == nil && item.Exists() {
			_, err = client.Patch(ctx, served[i], item.Object, types.MergePatchType, []byte(patch), kube.Write{DryRun: true})
			if isRefused := kube.Says(err, "cannot set an ownerRef", "cannot set blockOwnerDeletion"); isRefused || err == nil {
				return isRefused
			}
		}
	}
	return false
}

// WarnOfEscalations names the rules that rbac.Escalations found.
func WarnOfEscalations(findings *fault.Findings, escalations []rbac.Permission) {
	for _, rule := range rbac.Rules(escalations) {
		findings.Warn("rbac-escalation", "", "", "a step writes roles or bindings, which Kubernetes refuses unless the run holds every permission that they grant. "+
			"Give it those permissions, or else this far stronger rule "+describe(rule))
	}
}

// describe writes a rule so that it can be pasted into a role.
func describe(rule rbac.Rule) string {
	const mostNames = 8
	where := "in a ClusterRole"
	if rule.Namespace != "" {
		where = "in a Role in " + rule.Namespace
	}
	names := ""
	if count := len(rule.ResourceNames); count > mostNames {
		names = fmt.Sprintf(", resourceNames: [%s, ... %d in all]", rule.ResourceNames[0], count)
	} else if count > 0 {
		names = ", resourceNames: [" + strings.Join(rule.ResourceNames, ", ") + "]"
	}
	return fmt.Sprintf("%s: {apiGroups: [%q], resources: [%s]%s, verbs: [%s]}", where, rule.APIGroups[0], rule.Resources[0], names, strings.Join(rule.Verbs, ", "))
}

// lacking asks the API server which of the permissions the client does not have.
func lacking(ctx context.Context, client *kube.Client, needed []rbac.Permission) ([]rbac.Permission, error) {
	// Whoever has a permission over every name has it over each, and a journal has many names.
	answers := map[rbac.Permission]func() (bool, error){}
	unnamed := func(p rbac.Permission) rbac.Permission {
		p.Name, p.Optional, p.ForOwners = "", false, false
		return p
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, p := range needed {
		answers[unnamed(p)] = sync.OnceValues(func() (bool, error) { return mayDo(ctx, client, unnamed(p)) })
	}
	const atOnce = 16
	group.SetLimit(min(client.Concurrency(), atOnce))
	allowed := make([]bool, len(needed))
	for i, p := range needed {
		group.Go(kube.Safely(func() (err error) {
			if allowed[i], err = answers[unnamed(p)](); err == nil && !allowed[i] && p.Name != "" {
				allowed[i], err = mayDo(ctx, client, p)
			}
			return err
		}))
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	var missing []rbac.Permission
	for i, p := range needed {
		if !allowed[i] {
			missing = append(missing, p)
		}
	}
	return missing, nil
}

func mayDo(ctx context.Context, client *kube.Client, p rbac.Permission) (bool, error) {
	resource, subresource, _ := strings.Cut(p.Resource, "/")
	namespace := p.Namespace
	// The server takes a request for a Namespace to be within that namespace.
	if p.Group == "" && resource == "namespaces" && p.Verb != "list" {
		namespace = p.Name
	}
	review := object.Object{
		"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview",
		"spec": map[string]any{"resourceAttributes": map[string]string{
			"group": p.Group, "resource": resource, "subresource": subresource, "verb": p.Verb, "namespace": namespace, "name": p.Name,
		}},
	}
	body, err := client.Do(ctx, kube.Request{Method: http.MethodPost, Path: "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", Body: object.JSON(review), Bulk: true, Review: true})
	if err != nil {
		return false, err
	}
	var answer struct {
		Status struct {
			Allowed bool `json:"allowed"`
		} `json:"status"`
	}
	err = json.Unmarshal(body, &answer)
	return answer.Status.Allowed, err
}
