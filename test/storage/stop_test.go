package storage

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
)

func TestASignalAfterARefusedCRDAsksForAnotherRun(t *testing.T) {
	sound := kit.NewRelease(t, kit.PlainConversion, 3)
	lossy := kit.OldReleaseOn(t, sound.Env, kit.ForgottenWebhook, 1)
	lossy.AddV2()
	command := sound.Command("storage", lossy.CRDName, sound.CRDName)

	held, release := kit.HoldWrites(t, sound.Proxy, 0)
	process := sound.Env.Start(command)
	kit.AwaitDuring(t, process, held)
	process.Signal(syscall.SIGTERM)
	process.Wait().Want(t, 1, "signal", ".spec.size")
	release()

	sound.Proxy.Hook(nil)
	sound.Env.Run(command).Want(t, 3, ".spec.size")
	sound.WantOnly("v2")
}

func TestAGateThatStopsAfterWritesDoesNotSayThatThereWereNone(t *testing.T) {
	owners := kit.NewRelease(t, kit.PlainConversion, 1)
	children := kit.OldReleaseOn(t, owners.Env, kit.ForgottenWebhook, 1)
	owner := owners.Get("v1", "w-0000")
	reference := map[string]any{"apiVersion": owners.V1, "kind": "Widget", "name": owner.Name(), "uid": owner.UID()}
	owners.Env.Patch(children.Ref("v1", "w-0000"), `{"metadata": {"ownerReferences": [`+string(object.JSON(reference))+`]}}`)
	children.AddV2()
	before := children.Revisions()

	result := owners.Storage("--children="+children.V2+"/Widget").Want(t, 3, ".spec.size", "wrote before it got here stays")
	owners.WantStoredAt(map[string]int{"v2": 1})
	if strings.Contains(result.Output(), "Nothing was written") {
		t.Errorf("it says that nothing was written:\n%s", result)
	}
	before.WantSame(t, children.Revisions())
	children.Refuses(nil, "Nothing was written")
}

func TestAGlobGatesACRDWhoseGroupLooksBuiltIn(t *testing.T) {
	const group = "internal.apiserver.k8s.io"
	r := kit.NewRelease(t, testenv.WidgetOptions{Group: group, NoWebhook: true, Alter: func(crd *testenv.CRD) {
		crd.Annotations = map[string]string{"api-approved.kubernetes.io": "unapproved, a test"}
	}}, 1)
	before := r.Revisions()
	r.Env.Run(r.Command("storage", "*."+group)).Want(t, 3, ".spec.size")
	before.WantSame(t, r.Revisions())
}

func TestALongOutageOfTheWebhookIsWaitedOutWhereTheOldVersionIsNotServed(t *testing.T) {
	r := kit.NewRelease(t, kit.TypedWebhook, 1)
	r.StopServingV1()
	r.WarmCache()
	r.Webhook.Stop()
	back := make(chan error, 1)
	time.AfterFunc(14*time.Second, func() { back <- r.Webhook.Start() })
	defer func() { r.NoError(nil, <-back) }()
	r.Migrates(kit.SizeRenamed, "--wait-timeout=2m")
}
