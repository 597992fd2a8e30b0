package kube

import (
	"os"
	"path/filepath"
	"strings"

	"k8s.io/client-go/rest"
)

const serviceAccountDir = "/var/run/secrets/kubernetes.io/serviceaccount"

// PodNamespace returns the namespace of the pod that this runs in, if config is that pod's own way to its cluster.
// A pod that is given a kubeconfig for another cluster knows nothing of the namespaces there.
func PodNamespace(config *rest.Config) string {
	if config.BearerTokenFile != serviceAccountDir+"/token" {
		return ""
	}
	name, _ := os.ReadFile(filepath.Join(serviceAccountDir, "namespace"))
	return strings.TrimSpace(string(name))
}
