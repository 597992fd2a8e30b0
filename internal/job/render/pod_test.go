package render_test

import (
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/job/render"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/literal"
)

var onePost = files{"1_a.yaml": post}

func TestThePodStartsUnderAQuotaAndBesideARootInitContainer(t *testing.T) {
	t.Parallel()
	for _, format := range formats {
		all := mustRender(t, options(t, format, onePost), onePost)
		job := all.ofKind("Job")[0]
		want(t, container(job)["resources"], `{"limits":{"cpu":"1","memory":"512Mi"},"requests":{"cpu":"100m","memory":"128Mi"}}`)
		want(t, []any{job.Map("spec", "template", "spec", "securityContext")["runAsNonRoot"], container(job).Map("securityContext")["runAsNonRoot"]}, "[null,true]")
		if annotations := all.ofKind("ServiceAccount")[0].Map("metadata", "annotations"); format != render.Plain {
			want(t, annotations, `{"upgrade.github.io/upgrade-image":"upgrade:1"}`)
		}
	}
}

func TestResourcesAreMergedOverTheDefaults(t *testing.T) {
	t.Parallel()
	for given, merged := range map[string]string{
		`{"limits":{"cpu":2}}`:                        `{"limits":{"cpu":2,"memory":"512Mi"},"requests":{"cpu":"100m","memory":"128Mi"}}`,
		`{"limits":{"cpu":null}}`:                     `{"limits":{"memory":"512Mi"},"requests":{"cpu":"100m","memory":"128Mi"}}`,
		`{"requests":{"memory":"1Gi","cpu":"1500m"}}`: `{"limits":{"cpu":"1500m","memory":"1Gi"},"requests":{"cpu":"1500m","memory":"1Gi"}}`,
		`{"limits":{"memory":"100M","cpu":0.05}}`:     `{"limits":{"cpu":0.05,"memory":"100M"},"requests":{"cpu":0.05,"memory":"100M"}}`,
	} {
		job := mustRender(t, options(t, render.Helm, onePost), onePost, "--set-json=upgrade.resources="+given).ofKind("Job")[0]
		want(t, container(job)["resources"], merged)
	}
}

func TestTheChartsOwnPullSecretsAndLabelsAreUsed(t *testing.T) {
	t.Parallel()
	const own = `--set-json={"image":"a:1","imagePullSecrets":[{"name":"a"}],"global":{"imagePullSecrets":["b","a"]},"commonLabels":{"team":1,"app.kubernetes.io/name":"theirs"}}`
	for values, expected := range map[string]string{
		`{}`: `[[{"name":"b"},{"name":"a"}],"1","1"]`,
		`{"imagePullSecrets":[],"labels":{"team":"ops"}}`: `[null,"ops","ops"]`,
	} {
		all := mustRender(t, options(t, render.Helm, onePost), onePost, own, "--set-json=upgrade="+values)
		pod := all.ofKind("Job")[0].Map("spec", "template")
		want(t, []any{pod.Map("spec")["imagePullSecrets"], pod.Labels()["team"], all.ofKind("ClusterRole")[0].Labels()["team"]}, expected)
		want(t, pod.Labels()["app.kubernetes.io/name"], `"app-upgrade"`)
	}
}

func TestTheCRDsReachBothJobs(t *testing.T) {
	t.Parallel()
	const text = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: a, annotations: {a: '{{ no template }}'}}}"
	for _, format := range formats {
		o := options(t, format, onePost)
		o.CRDs = []object.Object{literal.FromYAML(t, object.Decode, text)}
		all := mustRender(t, o, files{"1_a.yaml": post, "../crds/sub/a.yaml": "\ufeff" + text, "../crds/README.md": "# CRDs"})
		if jobs := len(all.ofKind("Job")); jobs != map[bool]int{true: 1, false: 2}[format == render.Plain] {
			t.Errorf("%s has %d Jobs", format, jobs)
		}
		for _, job := range all.ofKind("Job") {
			volumes := job.List("spec", "template", "spec", "volumes")
			name := object.Object(volumes[len(volumes)-1].(map[string]any)).Text("configMap", "name")
			var mounted []object.Object
			for _, configMap := range all.ofKind("ConfigMap") {
				if configMap.Name() == name {
					mounted, _ = testenv.Parse(configMap.Text("data", "crds.yaml"))
				}
			}
			want(t, mounted, string(object.JSON(o.CRDs)))
			want(t, container(job).List("args")[3], `"--apply-crds=/crds/crds.yaml"`)
		}
	}
}

func TestCRDsThatNoConfigMapHoldsGoIntoTheImage(t *testing.T) {
	t.Parallel()
	large := "{apiVersion: v1, kind: A, description: " + strings.Repeat("a", 1<<20) + "}"
	o := options(t, render.Helm, onePost)
	for _, printed := range []string{"{kind: A}", large} {
		o.CRDs = []object.Object{literal.FromYAML(t, object.Decode, printed)}
		if _, err := rendered(t, o, files{"1_a.yaml": post, "../crds/a.yaml": large}); err == nil || !strings.Contains(err.Error(), "--image-dir") {
			t.Errorf("got %v", err)
		}
	}
	o.InImage, o.ImageDir = true, "/release"
	all := mustRender(t, o, nil)
	want(t, []any{len(all.ofKind("ConfigMap")), container(all.ofKind("Job")[0]).List("args")[3]}, `[0,"--apply-crds=/release/crds"]`)
}
