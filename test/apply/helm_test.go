package apply

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
	"github.com/upgrade/upgrade/pkg/report"
)

const password = "correct-horse-battery"

// shop is another team's release, which holds one Widget.
type shop struct {
	*kit.Release
	// flags are those of install and upgrade.
	flags []string
}

func (s shop) helm(args ...string) testenv.Result {
	return tool(s.Release, "helm", append(args, "-n", s.Namespace)...)
}

func (s shop) upgrade(apiVersion, spec string) testenv.Result {
	chart := s.Env.Files(map[string]string{
		"Chart.yaml":            "{apiVersion: v2, name: shop, version: 1.0.0}",
		"templates/widget.yaml": fmt.Sprintf("# The shop's own.\napiVersion: %s\nkind: Widget\nmetadata:\n  name: cart\nspec:\n  %s\n", apiVersion, spec),
		"templates/secret.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: {{ .Values.password }} }}",
		"templates/hook.yaml":   fmt.Sprintf("{apiVersion: %s, kind: Widget, metadata: {name: bye, annotations: {helm.sh/hook: pre-delete}}}", apiVersion),
	})
	return s.helm(append([]string{"upgrade", "--install", "shop", chart, "--set=password=" + password}, s.flags...)...)
}

func (s shop) record(revision int) object.Object {
	return s.Env.Get(testenv.Ref("v1", "Secret", s.Namespace, fmt.Sprint("sh.helm.release.v1.shop.v", revision)))
}

func (s shop) content(revision int) object.Object {
	text := base64.NewDecoder(base64.StdEncoding, base64.NewDecoder(base64.StdEncoding, strings.NewReader(s.record(revision).Text("data", "release"))))
	unzipped, err := gzip.NewReader(text)
	s.NoError(nil, err)
	data, err := io.ReadAll(unzipped)
	s.NoError(nil, err)
	content, err := object.Decode(bytes.TrimSpace(data))
	s.NoError(nil, err)
	return content
}

// wantsHelmToWork upgrades, rolls back to the first revision and uninstalls.
func (s shop) wantsHelmToWork(apiVersion, field string) {
	s.T.Helper()
	cart := testenv.Ref(apiVersion, "Widget", s.Namespace, "cart")
	s.upgrade(apiVersion, field+": 3").Want(s.T, 0)
	kit.WantJSON(s.T, "after the upgrade", s.Env.Get(cart).Map("spec")[field], "3")
	s.helm("rollback", "shop", "1").Want(s.T, 0)
	kit.WantJSON(s.T, "after the rollback", s.Env.Get(cart).Map("spec")[field], "1")
	if s.helm("uninstall", "shop").Want(s.T, 0); s.Env.Exists(cart) {
		s.T.Error("the Widget outlived its release")
	}
}

// Each case has the name of its namespace's releases to itself, but the commands read those of all. So they take turns.
func TestHelmReleases(t *testing.T) {
	t.Parallel()
	env := testenv.Private(t, testenv.Options{})
	newShop := func(t *testing.T, options testenv.WidgetOptions, flags ...string) shop {
		s := shop{kit.OldReleaseOn(t, &testenv.Env{Cluster: env.Cluster, T: t}, options, 0), flags}
		s.upgrade(s.V1, "size: 1").Want(t, 0)
		s.upgrade(s.V1, "size: 2").Want(t, 0)
		return s
	}

	t.Run("apply converts each record, once", func(t *testing.T) {
		s := newShop(t, kit.TypedWebhook, "--server-side=false")
		before, next, backup := s.content(1), manifest(s.Release, false, "-v1", "v2"), filepath.Join(t.TempDir(), "backup.yaml")
		writesNothing(s.Release, func() { apply(s.Release, next).Want(t, 3, "helm-release-version", "--helm-releases") })
		result := apply(s.Release, next, "--helm-releases", "--backup", backup, "-v").Want(t, 0)
		if strings.Contains(result.Output(), password) {
			t.Errorf("a value was printed:\n%s", result)
		}
		if n := kit.CountRequests(s.Proxy, func(r testenv.Request) bool { return r.Writes() && strings.Contains(r.Path, "/secrets/") }); n != 2 {
			t.Errorf("two records took %d writes", n)
		}
		after := s.content(1)
		want := strings.NewReplacer(s.V1, s.V2, "size: 1", "replicas: 1").Replace(string(object.JSON(before)))
		kit.WantJSON(t, "the record", after, want)
		s.Env.Run(s.Command("restore", backup, "--dry-run")).Want(t, 0, `"target": "Secret"`)
		s.wantsHelmToWork(s.V2, "replicas")
		s.Env.Run(s.Command("restore", backup)).Want(t, 3, "Helm has deleted this record since")
		s.helm("status", "shop").Want(t, 1, "not found")
		s.upgrade(s.V2, "replicas: 4").Want(t, 0)
		s.upgrade(s.V2, "replicas: 5").Want(t, 0)
		s.Env.Run(s.Command("restore", backup)).Want(t, 3, "Helm has worked on this release since")
		s.helm("uninstall", "shop").Want(t, 0)
	})

	t.Run("a failed uninstall can be finished", func(t *testing.T) {
		s := newShop(t, kit.PlainConversion)
		s.AddV2()
		s.Storage().Want(t, 0)
		s.RemoveV1()
		s.helm("uninstall", "shop", "--no-hooks").Want(t, 1)
		_, cure, _ := strings.Cut(s.Storage("--helm-releases", "--wait-timeout=1s").Want(t, 1, "uninstalling").Report.Error, ": kubectl ")
		tool(s.Release, "kubectl", strings.Fields(cure)...).Want(t, 0)
		s.Storage("--helm-releases").Want(t, 0)
		if s.helm("uninstall", "shop", "--no-hooks").Want(t, 0); s.Env.Exists(testenv.Ref(s.V2, "Widget", s.Namespace, "cart")) {
			t.Error("the Widget outlived its release")
		}
	})

	t.Run("storage mends a release whose version is gone", func(t *testing.T) {
		s := newShop(t, kit.TypedWebhook)
		s.AddV2()
		s.Storage().Want(t, 0)
		s.RemoveV1()
		s.Update(func(crd *testenv.CRD) { crd.Spec.Conversion = nil })
		s.upgrade(s.V2, "replicas: 3").Want(t, 1, "unable to build kubernetes objects from current release manifest")
		writesNothing(s.Release, func() {
			s.Storage("--helm-releases", "--dry-run").Want(t, 0).WantFinding(t, report.Warning, "helm-manifest-unfit", "--renamed")
		})
		s.Storage("--helm-releases", kit.SizeRenamed, "--strict").Want(t, 0)
		writesNothing(s.Release, func() { s.Storage("--helm-releases").Want(t, 0) })
		s.wantsHelmToWork(s.V2, "replicas")
	})

	t.Run("a release at which Helm is at work is left", func(t *testing.T) {
		s := newShop(t, kit.PlainConversion)
		s.AddV2()
		before := s.Env.Patch(s.record(2), "metadata: {labels: {status: pending-upgrade}}")
		s.Storage("--helm-releases", "--wait-timeout=2s").Want(t, 1, "pending-upgrade")
		kit.WantJSON(t, "the record", s.record(2), string(object.JSON(before)))
		kit.WantJSON(t, "the one before", strings.Contains(s.content(1).Text("manifest"), s.V1), "true")
		s.Env.Patch(s.record(2), "metadata: {labels: {status: deployed}}")
		s.Migration("steps: [{storage: {crd: widgets.$GROUP, helmReleases: true}}]").Run("run").Want(t, 0)
		s.RemoveV1()
		s.wantsHelmToWork(s.V2, "size")
	})

	t.Run("move takes the records along", func(t *testing.T) {
		s := newShop(t, kit.PlainConversion)
		target := s.Env.Widgets(testenv.WidgetOptions{NoWebhook: true})
		target.AddV2()
		s.Env.Controllers(testenv.GarbageCollector)
		s.Migration(`steps:
  - match: {apiVersion: $GROUP/v1, kind: Widget}
    move: {apiVersion: `+target.V2+`, kind: Widget, helmReleases: true, edit: [rename: {from: .spec.size, to: .spec.replicas}]}
`).Run("run", "--plan-first").Want(t, 0)
		tool(s.Release, "kubectl", "delete", "crd", s.CRDName).Want(t, 0)
		s.wantsHelmToWork(target.V2, "replicas")
	})
}
