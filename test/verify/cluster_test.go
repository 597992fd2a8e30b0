package verify

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/upgrade/upgrade/examples/widget"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
	"github.com/upgrade/upgrade/pkg/report"
)

func TestVerifyAwaitsAWebhookThatIsDownAndThenNamesIt(t *testing.T) {
	env, w := kit.WithWidgets(t, 0)
	w.AddV2BehindService()
	w.Webhook.Stop()
	down := verified(t, env, w, "--wait-timeout=1s").Want(t, 1, "Service "+w.Namespace+"/hook", "connection refused")
	kit.WantFaults(t, down, "error webhook-down")

	run := env.Start(testenv.Command{Args: []string{"verify", w.CRDName}})
	if err := run.WaitForLog(t.Context(), "connection refused"); err != nil {
		t.Fatal(err)
	}
	if err := w.Webhook.Start(); err != nil {
		t.Fatal(err)
	}
	run.Wait().Want(t, 0)

	other, _, err := testenv.Certificate("hook." + w.Namespace + ".svc")
	if err != nil {
		t.Fatal(err)
	}
	w.Update(func(crd *testenv.CRD) { crd.Spec.Conversion.Webhook.ClientConfig.CABundle = other })
	kit.WantFaults(t, verified(t, env, w, "--wait-timeout=1s").Want(t, 1, "unknown authority"), "error certificate-invalid")

	w.Update(func(crd *testenv.CRD) { crd.Spec.Conversion.Webhook.ClientConfig.Service.Namespace = "kube-system" })
	kit.WantFaults(t, verified(t, env, w, "--wait-timeout=1s").Want(t, 1, "Service kube-system/hook", "not found"), "error webhook-down")
}

// expiring serves a handler with a certificate of 90 days that ends at a given time, and makes the CRD trust that too.
func expiring(t *testing.T, w *testenv.Widgets, handler http.Handler, end time.Time) *httptest.Server {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{NotBefore: end.AddDate(0, 0, -90), NotAfter: end, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	w.Update(func(crd *testenv.CRD) {
		config := crd.Spec.Conversion.Webhook.ClientConfig
		config.CABundle = append(config.CABundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})...)
	})
	return server
}

func TestVerifyWatchesTheCertificatesExpiry(t *testing.T) {
	env, w := kit.WithWidgets(t, 0)
	w.AddV2()
	soon := expiring(t, w, widget.Handler(w.Group), time.Now().AddDate(0, 0, 3))
	kit.WantFaults(t, verified(t, env, w, "--webhook-url", soon.URL).Want(t, 0), "warning certificate-expiring")
	past := expiring(t, w, widget.Handler(w.Group), time.Now().Add(-time.Hour))
	kit.WantFaults(t, verified(t, env, w, "--webhook-url", past.URL, "--wait-timeout=1s").Want(t, 1, "expired"), "error certificate-invalid")
}

func TestVerifyGoesOnThroughTheAPIServerWhenDirectCallsStop(t *testing.T) {
	env, w := kit.WithWidgets(t, 1)
	w.AddV2()
	sound := widget.Handler(w.Group)
	var direct atomic.Int64
	w.Webhook.Serve(http.HandlerFunc(func(writer http.ResponseWriter, r *http.Request) {
		if r.UserAgent() == "upgrade" && direct.Add(1) > 2 {
			http.Error(writer, "only the API server may call", http.StatusForbidden)
			return
		}
		sound.ServeHTTP(writer, r)
	}))
	kit.WantFaults(t, verified(t, env, w, "--wait-timeout=1s").Want(t, 0, "checked Widget through the API server,"), "warning direct-route-lost")
	kit.WantFaults(t, verified(t, env, w).Want(t, 0, "only the API server may call"))
}

func TestVerifyNamesTheOneObjectThatFailsAList(t *testing.T) {
	env, w := kit.WithWidgets(t, 150)
	env.Patch(w.Ref("v1", "w-0147"), `{spec: {note: `+strings.Repeat("x", 300<<10)+`}}`)
	w.AddV2BehindService()
	w.Webhook.Serve(kit.ConvertingThen(func(o object.Object, version string) error {
		if annotations := o.Map("metadata", "annotations"); annotations != nil && version == "v2" {
			annotations["example.com/stash"] = o.Text("spec", "note")
		} else {
			delete(annotations, "example.com/stash")
		}
		return nil
	}))
	w.FlushCache()
	wantNamed := func(result testenv.Result) {
		t.Helper()
		kit.WantFaults(t, result.Want(t, 3), "error annotations-too-large .metadata.annotations", "error list-fails")
		if named := findingOf(t, result, "list-fails"); named.Object != "Widget "+w.Namespace+"/w-0147" || named.Count != 0 {
			t.Errorf("want w-0147 alone named in %s", result)
		}
	}
	wantNamed(verified(t, env, w))

	// With --live=1 the object lies beyond the two pages that are listed. Only the cache tells of it, and on old servers not why.
	if env.Minor() < 34 {
		verified(t, env, w, "--live=1").Want(t, 0, "cache at v2 is not ready")
		return
	}
	var result testenv.Result
	env.Eventually("the cache to fail", func() error {
		if result = verified(t, env, w, "--live=1"); result.Code == 0 {
			return errors.New(result.String())
		}
		return nil
	})
	wantNamed(result)
}

func TestVerifyWarnsOfAStaleCacheAndOfAFlakyWebhook(t *testing.T) {
	env, w := kit.WithWidgets(t, 2)
	w.AddV2BehindService()
	w.Break(widget.DropLabels)
	w.FlushCache()
	w.WarmCache()
	w.Mend()
	kit.WantFaults(t, verified(t, env, w).Want(t, 0, "lacks .metadata.labels.app"), "warning stale-cache")

	w.FlushCache()
	w.WarmCache()
	var calls atomic.Int64
	w.Webhook.Serve(kit.ConvertingThen(func(o object.Object, _ string) error {
		if o.Name() == "w-0001" && calls.Add(1) == 1 {
			return errors.New("not now")
		}
		return nil
	}))
	kit.WantFaults(t, verified(t, env, w, "--strict").Want(t, 3, "not now"), "warning webhook-flaky")
}

// On current servers the failure takes three versions: the applier's entry, its new apply, and the operator's entry.
func TestVerifyFindsTheFlakyServerSideApplyAndStorageCuresIt(t *testing.T) {
	t.Parallel()
	env := kit.Env(t)
	w := env.Widgets(testenv.WidgetOptions{SameSchema: true, Alter: func(crd *testenv.CRD) {
		third := *crd.Spec.Versions[1].DeepCopy()
		third.Name, crd.Spec.Versions[1].Storage = "v3", false
		crd.Spec.Versions = append(crd.Spec.Versions, third)
	}})
	at := func(version string) object.Object {
		return w.Sample(0).With(object.Keys("apiVersion"), w.Group+"/"+version)
	}
	env.Apply("flux", at("v1"))
	w.AddV2()
	env.PatchStatus(w.Ref("v3", "w-0000"), `{status: {phase: Ready}}`)
	failures := func(version string) (count int) {
		path, err := env.Path(t.Context(), at(version))
		for i := 0; i < 60 && err == nil; i++ {
			_, err = env.Do(t.Context(), "PATCH", path+"?dryRun=All&fieldManager=flux", "application/apply-patch+yaml", object.JSON(at(version)))
			if err != nil && strings.Contains(err.Error(), "failed to prune fields") && strings.Contains(err.Error(), "in input object") {
				count, err = count+1, nil
			}
		}
		if err != nil {
			t.Fatal(err)
		}
		return count
	}
	if count := failures("v2"); count == 0 || count == 60 {
		t.Fatalf("want some applies to fail and some to pass, but %d of 60 failed", count)
	}

	result := verified(t, env, w).Want(t, 3, "the API server's fault", "upgrade storage "+w.CRDName, `\"flux\"`)
	kit.WantFaults(t, result, "error apply-mixed-versions .metadata.managedFields")

	// A run that goes on to the cure is not stopped by the finding.
	env.Upgrade("run", "--name=cure", "-n", w.Namespace, "--verify", w.CRDName, "--storage", w.CRDName, "--settle=0").Want(t, 0, "apply-mixed-versions")
	kit.WantFaults(t, verified(t, env, w).Want(t, 0))
	if count := failures("v3"); count > 0 {
		t.Errorf("%d of 60 applies still fail", count)
	}
}

func TestVerifyBlamesTheWebhookForAnApplyThatItFails(t *testing.T) {
	env, w := kit.WithWidgets(t, 0)
	env.Apply("flux", w.Sample(0))
	w.AddV2BehindService()
	env.PatchStatus(w.Ref("v2", "w-0000"), `{status: {phase: Ready}}`)
	w.Break(widget.CrashOnPartial)
	if failing := findingOf(t, verified(t, env, w).Want(t, 3), "apply-fails"); !strings.Contains(failing.Message, "Fix the webhook") {
		t.Errorf("want the webhook blamed, got %s", failing.Message)
	}
}

func TestVerifyFindsManagersAtARemovedVersion(t *testing.T) {
	env, w := kit.WithWidgets(t, 3)
	w.AddV2()
	for i := range 3 {
		env.Patch(w.Ref("v2", testenv.WidgetName(i)), `{}`)
	}
	env.PatchStatus(testenv.Ref("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", w.CRDName), `{status: {storedVersions: [v2]}}`)
	w.RemoveV1()
	result := verified(t, env, w).Want(t, 3, "upgrade storage")
	if stale := findingOf(t, result, "apply-removed-version"); stale.Count != 3 {
		t.Errorf("want 3 objects counted in %s", result)
	}
}

func TestRunVerifyStopsBeforeAnyMigration(t *testing.T) {
	env, w := kit.WithWidgets(t, 2)
	w.AddV2()
	w.Break(widget.DropLabels)
	before := w.Revisions()
	dir := env.Files(map[string]string{"0001_note.yaml": w.Expand(strings.Replace(kit.Setting("note", "new"), "/v1", "/v2", 1))})
	result := env.Upgrade("run", "--name=set", "-n", w.Namespace, "--dir", dir, "--verify", w.CRDName, "-o", "json").Want(t, 3, "Nothing was written")
	findingOf(t, result, "label-lost")
	before.WantSame(t, w.Revisions())
}

func TestRunStrictStopsAtAWarningOfVerifyBeforeAnyWrite(t *testing.T) {
	_, w := kit.WithWidgets(t, 2)
	w.Webhook.Serve(kit.FaultyUpward(func(o object.Object) { delete(o.Map("metadata"), "finalizers") }))
	w.AddV2()
	set := w.Set(map[string]string{"0001_pause.yaml": kit.EditingV2(kit.PauseWidget)})
	before := set.Revisions()
	set.Run("run", "--verify", w.CRDName, "--strict").Want(t, 3, "--strict").WantFinding(t, report.Warning, "finalizers")
	before.WantSame(t, set.Revisions())
}
