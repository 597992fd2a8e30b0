package step

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/kube"
)

// This file says what does not count as the contents of a Namespace.

// isIncidental reports a kind that means nothing without the rest of its namespace.
// The Role that lets this very step look inside is of such a kind.
func isIncidental(r kube.Resource) bool {
	return r.IsBuiltIn() && (r.Kind == "Event" || r.Kind == "PodCertificateRequest") ||
		r.Group() == "rbac.authorization.k8s.io" || r.Group() == "authorization.openshift.io" && r.Kind != "RoleBindingRestriction"
}

var generatedSuffix = regexp.MustCompile(`-[a-z0-9]{5}$`)

// isDefaultObject reports an object that the cluster, OpenShift or Istio puts in every namespace.
func isDefaultObject(obj, namespace object.Object) bool {
	accounts := []string{"default"}
	// Elsewhere, an object with one of these names is someone's own.
	isOpenShift := namespace.Text("metadata", "annotations", "openshift.io/sa.scc.uid-range") != ""
	if isOpenShift {
		accounts = append(accounts, "builder", "deployer")
	}
	switch obj.GroupKind().String() {
	case "ServiceAccount":
		return slices.Contains(accounts, obj.Name())
	case "ConfigMap":
		return slices.Contains([]string{"kube-root-ca.crt", "istio-ca-root-cert", "openshift-service-ca.crt"}, obj.Name()) ||
			obj.Name() == "istio-ca-crl" && obj.Labels()["istio.io/config"] == "true"
	case "Secret":
		annotations := obj.Map("metadata", "annotations")
		account := cmp.Or(annotations.Text("kubernetes.io/service-account.name"), annotations.Text("openshift.io/internal-registry-auth-token.service-account"))
		// A list of metadata alone has no type. The names that the controllers give tell as much.
		name := generatedSuffix.ReplaceAllString(obj.Name(), "-*")
		return slices.Contains(accounts, account) && (name == account+"-token-*" || isOpenShift && name == account+"-dockercfg-*")
	case "ClusterServiceVersion.operators.coreos.com":
		return obj.Labels()["olm.copiedFrom"] != ""
	case "NetworkAttachmentDefinition.k8s.cni.cncf.io":
		return obj.Name() == "istio-cni"
	}
	return false
}
