package faults

import (
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
)

func TestRunOutlastsRefusedConnectionsAtTheStartAndMidRun(t *testing.T) {
	env, w := kit.WithWidgets(t, 60)
	set := kit.Recolor(w)
	proxy := kit.Proxied(env, set)
	var writes atomic.Int32
	down := make(chan struct{})
	proxy.Hook(func(r testenv.Request) testenv.Action {
		if kit.WritesWidget(r) && writes.Add(1) == 20 {
			proxy.Stop()
			close(down)
		}
		return testenv.Action{}
	})
	comeBack := func() {
		time.Sleep(2 * time.Second)
		if err := proxy.Start(); err != nil {
			t.Fatal(err)
		}
	}

	proxy.Stop()
	run := set.Start("run")
	if err := run.WaitForLog(t.Context(), "connection refused"); err != nil {
		t.Fatal(err)
	}
	comeBack()
	kit.AwaitDuring(t, run, down)
	comeBack()

	run.Wait().Want(t, 0).WantStates(t, "1:applied")
	w.WantSpec(60, "color", "red")
	w.WantSpec(60, "colour", nil)
}

func TestRunOutlastsARestartOfTheAPIServer(t *testing.T) {
	t.Parallel()
	env := testenv.Private(t, testenv.Options{})
	w := env.Widgets(testenv.WidgetOptions{})
	w.Fill(40)
	set := kit.Recolor(w)
	// Not the administrator, and no proxy: a server that has just started answers 403 until it has loaded its roles.
	set.Kubeconfig = env.User(testenv.Allow("", "*", "*", "*")).Kubeconfig
	var writes atomic.Int32
	down := make(chan struct{})
	env.Validate(w.Rule(), func(a testenv.Admission) error {
		if !a.DryRun && writes.Add(1) == 10 {
			env.StopAPIServer()
			close(down)
		}
		return nil
	})

	command := set.Command("run")
	run := env.Start(command)
	kit.AwaitDuring(t, run, down)
	if err := env.StartAPIServer(t.Context()); err != nil {
		t.Fatal(err)
	}
	run.Wait().Want(t, 0).WantStates(t, "1:applied")
	w.WantSpec(40, "color", "red")
}

func TestEveryRequestIsRetriedAfterAPassingFault(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]testenv.Action{
		"429":         {Status: http.StatusTooManyRequests},
		"500":         {Status: http.StatusInternalServerError, Message: "etcdserver: leader changed"},
		"503":         {Status: http.StatusServiceUnavailable},
		"504":         {Status: http.StatusGatewayTimeout},
		"reset":       {DropBefore: true},
		"answer lost": {DropAfter: true},
	} {
		t.Run(name, func(t *testing.T) {
			env, w := kit.WithWidgets(t, 8)
			w.AddV2()
			set := w.Set(map[string]string{
				"0001_store.yaml": kit.StoreV2,
				"0002_color.yaml": strings.ReplaceAll(kit.Editing(kit.RenameColour), "/v1", "/v2"),
			})
			// Each distinct request fails once: those for discovery, permissions, the lock and the ledger too.
			var seen sync.Map
			kit.Proxied(env, set).Hook(func(r testenv.Request) testenv.Action {
				if _, again := seen.LoadOrStore(r.String(), true); again {
					return testenv.Action{}
				}
				return fault
			})
			set.Run("run").Want(t, 0).WantStates(t, "1:applied 2:applied")
			w.WantSpec(8, "color", "red")
			kit.WantOnlyV2(t, w, 8)
			kit.WantUnlocked(t, env, set)
		})
	}
}

func TestRetryAfterIsHonored(t *testing.T) {
	env, w := kit.WithWidgets(t, 1)
	set := kit.Recolor(w)
	proxy := kit.Proxied(env, set)
	var refused atomic.Bool
	proxy.Hook(func(r testenv.Request) testenv.Action {
		if kit.WritesWidget(r) && !refused.Swap(true) {
			return testenv.Action{Status: http.StatusTooManyRequests, RetryAfter: 2}
		}
		return testenv.Action{}
	})
	set.Run("run").Want(t, 0)

	var times []time.Time
	for _, request := range proxy.Requests() {
		if kit.WritesWidget(request) {
			times = append(times, request.Time)
		}
	}
	if len(times) != 3 || times[1].Sub(times[0]) < 2*time.Second {
		t.Errorf("want two writes at least 2s apart, and then the handover, got them at %v", times)
	}
}

func TestARequestThatHangsIsSentAgain(t *testing.T) {
	env, w := kit.WithWidgets(t, 1)
	set := kit.Recolor(w)
	var hung atomic.Bool
	kit.Proxied(env, set).Hook(func(r testenv.Request) testenv.Action {
		if kit.WritesWidget(r) && !hung.Swap(true) {
			return testenv.Action{Delay: time.Hour}
		}
		return testenv.Action{}
	})
	set.Run("run", "--wait-timeout=20s").Want(t, 0)
	w.WantSpec(1, "color", "red")
}

func TestPermanentErrorsAreNotRetried(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		answer testenv.Action
		says   string
	}{
		"403":       {testenv.Action{Status: http.StatusForbidden, Message: `widgets is forbidden: User "job" cannot patch`}, "cannot patch"},
		"invalid":   {testenv.Action{Status: http.StatusUnprocessableEntity, Message: "spec.color: Unsupported value"}, "Unsupported value"},
		"413":       {testenv.Action{Status: http.StatusRequestEntityTooLarge}, "too large"},
		"etcd size": {testenv.Action{Status: http.StatusInternalServerError, Message: "etcdserver: request is too large"}, "too large"},
	} {
		t.Run(name, func(t *testing.T) {
			env, w := kit.WithWidgets(t, 1)
			set := kit.Recolor(w)
			proxy := kit.Proxied(env, set)
			proxy.Hook(func(r testenv.Request) testenv.Action {
				if kit.WritesWidget(r) {
					return c.answer
				}
				return testenv.Action{}
			})
			set.Run("run").Want(t, 3, c.says, "w-0000").WantStates(t, "1:failed")
			if tries := kit.CountRequests(proxy, kit.WritesWidget); tries != 1 {
				t.Errorf("want one try, got %d", tries)
			}
		})
	}
}

func TestGivingUpNamesTheLastRealCause(t *testing.T) {
	t.Parallel()
	t.Run("refused connections", func(t *testing.T) {
		env, w := kit.WithWidgets(t, 0)
		set := kit.Recolor(w)
		proxy := kit.Proxied(env, set)
		proxy.Stop()
		for _, limit := range []string{"--wait-timeout=1s", "--timeout=3s"} {
			kit.WantError(t, set.Run("run", limit).Want(t, 1), "connection refused", proxy.Address())
		}
	})
	t.Run("a failing list", func(t *testing.T) {
		env, w := kit.WithWidgets(t, 1)
		set := kit.Recolor(w)
		kit.Proxied(env, set).Hook(func(r testenv.Request) testenv.Action {
			if strings.HasSuffix(r.Path, "/widgets") {
				return testenv.Action{Status: http.StatusServiceUnavailable, Message: "etcdserver: no leader"}
			}
			return testenv.Action{}
		})
		result := set.Run("run", "--wait-timeout=5s").Want(t, 1)
		kit.WantError(t, result, "etcdserver: no leader")
		if result.Migration(1).State == "applied" {
			t.Errorf("a failed list counted as an empty one: %s", result)
		}
	})
	t.Run("failing discovery", func(t *testing.T) {
		env, w := kit.WithWidgets(t, 1)
		optional := strings.ReplaceAll(kit.Editing(kit.RenameColour), "kind: Widget", "kind: Widget, optional: true")
		set := w.Set(map[string]string{"0001_color.yaml": optional})
		kit.Proxied(env, set).Hook(func(r testenv.Request) testenv.Action {
			if strings.HasPrefix(r.Path, "/apis/"+w.Group) || r.Path == "/apis" {
				return testenv.Action{Status: http.StatusServiceUnavailable, Message: "discovery is down"}
			}
			return testenv.Action{}
		})
		kit.WantError(t, set.Run("run", "--wait-timeout=5s").Want(t, 1), "discovery is down")
	})
}

func TestRunWaitsForWebhooksThatAreNotUpYet(t *testing.T) {
	t.Parallel()
	upLater := func(t *testing.T, set *testenv.Set, webhook *testenv.Webhook) {
		t.Helper()
		webhook.Stop()
		run := set.Start("run")
		if err := run.WaitForLog(t.Context(), webhook.Address()); err != nil {
			t.Fatal(err)
		}
		if err := webhook.Start(); err != nil {
			t.Fatal(err)
		}
		run.Wait().Want(t, 0)
	}
	t.Run("admission", func(t *testing.T) {
		env, w := kit.WithWidgets(t, 5)
		upLater(t, kit.Recolor(w), env.Validate(w.Rule(), func(testenv.Admission) error { return nil }).Webhook)
		w.WantSpec(5, "color", "red")
	})
	t.Run("conversion", func(t *testing.T) {
		_, w := kit.WithWidgets(t, 5)
		w.Webhook.Stop()
		w.AddV2()
		upLater(t, w.Set(map[string]string{"0001_store.yaml": kit.StoreV2}), w.Webhook)
		kit.WantOnlyV2(t, w, 5)
	})
}

func TestAnExpiredContinueTokenGoesOn(t *testing.T) {
	t.Parallel()
	// The watch cache would go on serving the token.
	env := testenv.Private(t, testenv.Options{APIServerFlags: []string{"--watch-cache=false"}})
	w := env.Widgets(testenv.WidgetOptions{})
	w.Fill(60)
	set := kit.Recolor(w)
	proxy := kit.Proxied(env, set)
	proxy.Hook(func(r testenv.Request) testenv.Action {
		expired := kit.CountRequests(proxy, func(r testenv.Request) bool { return r.Status == http.StatusGone })
		if r.Query.Has("continue") && expired == 0 {
			if err := env.Cluster.Compact(t.Context()); err != nil {
				t.Error(err)
			}
		}
		return testenv.Action{}
	})

	command := set.Command("run")
	env.Run(command).Want(t, 0).WantCounts(t, 1, 60, 60, 0)
	w.WantSpec(60, "color", "red")
	if kit.CountRequests(proxy, func(r testenv.Request) bool { return r.Status == http.StatusGone }) == 0 {
		t.Errorf("no token expired in %v", proxy.Requests())
	}
}

func TestRunOutlastsAWebhookWithABadCertificateAndThenNoPath(t *testing.T) {
	r := kit.OldRelease(t, kit.PlainConversion, 2)
	hook := r.Env.Validate(r.Rule(), func(testenv.Admission) error { return nil })
	// Another server takes the webhook's place, and the configuration does not trust it yet.
	next := r.Env.Webhook(http.NotFoundHandler())
	var configuration object.Object
	for _, o := range r.Env.List("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "") {
		if strings.Contains(string(object.JSON(o["webhooks"])), r.Group) {
			configuration = o
		}
	}
	point := func(url string, caBundle []byte) {
		configuration.List("webhooks")[0].(map[string]any)["clientConfig"] = map[string]any{"url": url, "caBundle": caBundle}
		configuration = r.Env.Update(configuration)
	}
	point(next.URL(), hook.CABundle)
	r.Env.Eventually("the certificate to be refused", func() error {
		if _, err := r.Env.Cluster.Patch(t.Context(), r.Sample(1), "{}"); err == nil || !strings.Contains(err.Error(), "x509") {
			return errors.Join(errors.New("it is not"), err)
		}
		return nil
	})

	run := r.Migration(kit.Editing(kit.RenameColour)).Start("run")
	r.NoError(nil, run.WaitForLog(t.Context(), "x509"))
	point(next.URL(), next.CABundle)
	r.Env.Eventually("a 404 to be tried again", func() error {
		if next.Calls() <= 2 {
			return errors.New(run.Stderr())
		}
		return nil
	})
	point(hook.URL(), hook.CABundle)
	run.Wait().Want(t, 0).WantStates(t, "1:applied")
	r.WantSpec(2, "color", "red")
}

func TestStorageOutlastsAConversionWebhookWithABadCertificateAndThenNoPath(t *testing.T) {
	r := kit.OldRelease(t, kit.TypedWebhook, 2)
	r.Webhook.Serve(http.NotFoundHandler())
	r.AddV2()
	trust := func(caBundle []byte) {
		r.Update(func(crd *testenv.CRD) { crd.Spec.Conversion.Webhook.ClientConfig.CABundle = caBundle })
	}
	other, _, err := testenv.Certificate("127.0.0.1")
	r.NoError(nil, err)
	trust(other)
	before := r.Stored()

	run := r.Migration(kit.StoreV2).Start("run")
	awaitFailure := func() {
		t.Helper()
		seen := len(r.Proxy.Requests())
		r.Env.Eventually("a request to fail", func() error {
			for _, request := range r.Proxy.Requests()[seen:] {
				if request.Status == http.StatusInternalServerError {
					return nil
				}
			}
			return errors.New(run.Stderr())
		})
	}
	awaitFailure()
	trust(r.Webhook.CABundle)
	awaitFailure()
	r.Mend()
	run.Wait().Want(t, 0).WantStates(t, "1:applied")
	r.WantMigrated(before)
}

func TestAListThatExpiresWithNoTokenStartsAgainButNotForEver(t *testing.T) {
	const count = 20 // More than a first page holds.
	env, w := kit.WithWidgets(t, count)
	set := kit.Recolor(w)
	proxy := kit.Proxied(env, set)
	expire := func(match func(testenv.Request) bool) {
		proxy.Hook(func(r testenv.Request) testenv.Action {
			if strings.HasSuffix(r.Path, "/widgets") && match(r) {
				return testenv.Action{Status: http.StatusGone, Message: "too old resource version"}
			}
			return testenv.Action{}
		})
	}
	expire(func(testenv.Request) bool { return true })
	kit.WantError(t, set.Run("run").Want(t, 1).WantStates(t, "1:failed"), "too old resource version")

	var expired atomic.Bool
	expire(func(r testenv.Request) bool { return r.Query.Has("continue") && !expired.Swap(true) })
	set.Run("run").Want(t, 0).WantStates(t, "1:applied")
	w.WantSpec(count, "color", "red")
	if writes := kit.CountRequests(proxy, func(r testenv.Request) bool { return kit.WritesWidget(r) && r.Status == http.StatusOK }); !expired.Load() || writes != 2*count { // An edit and a handover each.
		t.Errorf("a list expired: %t; %d Widgets took %d writes", expired.Load(), count, writes)
	}
}
