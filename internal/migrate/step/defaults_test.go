package step

import (
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv/literal"
)

func TestWhatEveryNamespaceGets(t *testing.T) {
	openShift := literal.FromYAML(t, object.Decode, "{metadata: {annotations: {openshift.io/sa.scc.uid-range: 1000/10}}}")
	for text, want := range map[string][2]bool{
		"apiVersion: v1, kind: ServiceAccount, metadata: {name: default}":                                                                                            {true, true},
		"apiVersion: v1, kind: ServiceAccount, metadata: {name: builder}":                                                                                            {false, true},
		"apiVersion: v1, kind: ServiceAccount, metadata: {name: shop}":                                                                                               {false, false},
		"apiVersion: v1, kind: ConfigMap, metadata: {name: istio-ca-crl, labels: {istio.io/config: 'true'}}":                                                         {true, true},
		"apiVersion: v1, kind: ConfigMap, metadata: {name: istio-ca-crl}":                                                                                            {false, false},
		"apiVersion: v1, kind: ConfigMap, metadata: {name: mine, labels: {istio.io/config: 'true'}}":                                                                 {false, false},
		"apiVersion: v1, kind: Secret, metadata: {name: deployer-token-x7k2p, annotations: {kubernetes.io/service-account.name: deployer}}":                          {false, true},
		"apiVersion: v1, kind: Secret, metadata: {name: default-token-github, annotations: {kubernetes.io/service-account.name: default}}":                           {false, false},
		"apiVersion: v1, kind: Secret, metadata: {name: default-dockercfg-x7k2p, annotations: {openshift.io/internal-registry-auth-token.service-account: default}}": {false, true},
		"apiVersion: v1, kind: Secret, metadata: {name: builder-dockercfg-x7k2p}":                                                                                    {false, false},
		"apiVersion: operators.coreos.com/v1alpha1, kind: ClusterServiceVersion, metadata: {labels: {olm.copiedFrom: a}}":                                            {true, true},
		"apiVersion: operators.coreos.com/v1alpha1, kind: ClusterServiceVersion, metadata: {name: a}":                                                                {false, false},
		"apiVersion: example.com/v1, kind: ServiceAccount, metadata: {name: default}":                                                                                {false, false},
	} {
		obj := literal.FromYAML(t, object.Decode, "{"+text+"}")
		if got := [2]bool{isDefaultObject(obj, nil), isDefaultObject(obj, openShift)}; got != want {
			t.Errorf("%s: got %v, elsewhere and on OpenShift", text, got)
		}
	}
}
