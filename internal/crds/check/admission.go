package check

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/pkg/report"
)

// matcher is the rules of one webhook, one policy or one binding.
type matcher struct {
	Name                 string
	Rules                []admissionv1.RuleWithOperations
	ResourceRules        []admissionv1.RuleWithOperations
	ExcludeResourceRules []admissionv1.RuleWithOperations
	MatchPolicy          admissionv1.MatchPolicyType
}

// matchersOf reads them from any kind of admissionregistration.k8s.io.
func matchersOf(obj object.Object) []matcher {
	var typed struct {
		Webhooks []matcher
		Spec     struct{ MatchConstraints, MatchResources matcher }
	}
	_ = json.Unmarshal(object.JSON(obj), &typed) // A field of the wrong type is left empty, and the server refuses that manifest.
	return append(typed.Webhooks, typed.Spec.MatchConstraints, typed.Spec.MatchResources)
}

func listed(def *crd.Definition) (versions []string) {
	for _, version := range def.Spec.Versions {
		versions = append(versions, version.Name)
	}
	return versions
}

func hasScale(def *crd.Definition) bool {
	return slices.ContainsFunc(def.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool {
		return v.Served && v.Subresources != nil && v.Subresources.Scale != nil
	})
}

// covered lists the operations on a CRD's objects that the rules see at some version, as "UPDATE widgets/status".
// Unless they must match exactly, a rule for one version that the CRD lists holds for all, also if that one is not served.
func (m matcher) covered(def *crd.Definition) (covered []string) {
	versions := listed(def)
	if m.MatchPolicy == admissionv1.Exact {
		versions = def.Served()
	}
	has := func(list []string, wanted ...string) bool {
		return slices.ContainsFunc(list, func(item string) bool { return item == "*" || slices.Contains(wanted, item) })
	}
	for _, rule := range slices.Concat(m.Rules, m.ResourceRules) {
		if !has(rule.APIGroups, def.Spec.Group) || !has(rule.APIVersions, versions...) {
			continue
		}
		for _, resource := range rule.Resources {
			name, subresource, _ := strings.Cut(resource, "/")
			for _, operation := range rule.Operations {
				if has([]string{name}, def.Spec.Names.Plural) {
					covered = append(covered, strings.TrimSuffix(string(operation)+" "+def.Spec.Names.Plural+"/"+subresource, "/"))
				}
			}
		}
	}
	return covered
}

// lost lists what the rules see now, and will not under the next CRD.
func (m matcher) lost(live, next *crd.Definition) []string {
	still := m.covered(next)
	return slices.Compact(slices.Sorted(slices.Values(slices.DeleteFunc(m.covered(live), func(was string) bool {
		_, resource, _ := strings.Cut(was, " ")
		return slices.Contains(still, was) || slices.Contains(still, "* "+resource)
	}))))
}

var admissionKinds = []string{"ValidatingWebhookConfiguration", "MutatingWebhookConfiguration", "ValidatingAdmissionPolicy",
	"ValidatingAdmissionPolicyBinding", "MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding"}

func (c *Checker) checkAdmission(ctx context.Context, upgrades []*upgrade) {
	for _, kind := range admissionKinds {
		c.eachOfKind(ctx, admissionv1.GroupName, kind, func(obj object.Object) {
			if u, goes := referenced(upgrades, obj.Map("spec", "paramKind")); goes {
				c.add(report.Error, "admission-version", obj.String(), ".spec.paramKind", fault.Advice{
					What: fmt.Sprintf("its params are read at %s, which the next CRD does not serve", obj.Text("spec", "paramKind", "apiVersion")),
					Fix:  "name " + u.moveTo() + " there"})
			}
			for _, m := range matchersOf(obj) {
				for _, u := range upgrades {
					if lost := m.lost(u.live, u.next); len(lost) > 0 {
						c.add(report.Error, "admission-version", obj.String(), "", fault.Advice{
							What: fmt.Sprintf("%s will no longer see %s, as its rules name only versions of %s that go", cmp.Or(m.Name, "it"), strings.Join(lost, ", "), u.live.Spec.Group),
							Why:  "Nothing will say so: those requests just pass",
							Fix:  fmt.Sprintf("add %s to its apiVersions. If the release brings a new one, check the whole release", u.next.Readable())})
					}
					exclusions := matcher{ResourceRules: m.ExcludeResourceRules, MatchPolicy: m.MatchPolicy}
					if lost := exclusions.lost(u.live, u.next); len(lost) > 0 && len(m.covered(u.next)) > 0 {
						c.add(report.Warning, "admission-version", obj.String(), "", fault.Advice{
							What: fmt.Sprintf("it will no longer exclude %s, as its excludeResourceRules name only versions of %s that go", strings.Join(lost, ", "), u.live.Spec.Group),
							Fix:  fmt.Sprintf("add %s to their apiVersions", u.next.Readable())})
					}
				}
			}
		})
	}
}
