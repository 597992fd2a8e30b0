// Command demo upgrades the Widget operator on a throwaway control plane, and looks into etcd after each run.
// It fails if a run does not end as it says it will.
package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/upgrade/upgrade/examples/widget"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
)

const widgets = 200

const sample = `
apiVersion: example.com/v1
kind: Widget
metadata:
  namespace: shop
  labels: {app: shop}
spec:
  size: 3
  colour: red
  listeners: [{name: web}]
`

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	say("Starting a throwaway kube-apiserver and etcd on loopback. Your kubeconfig is not used.")
	cluster, err := testenv.Start(ctx, testenv.Options{})
	if err != nil {
		return err
	}
	defer cluster.Stop()
	webhook, err := testenv.StartWebhook(widget.Handler(widget.Group, widget.DropLabels))
	if err != nil {
		return err
	}
	defer webhook.Stop()

	d := demo{cluster, webhook}
	for _, scene := range []func(context.Context) error{d.oldRelease, d.faultyRelease, d.soundRelease, d.secondRun} {
		if err := scene(ctx); err != nil {
			return err
		}
	}
	say("Done. Removing the control plane.")
	return nil
}

func say(lines ...string) { fmt.Printf("\n# %s\n", strings.Join(lines, "\n# ")) }

type demo struct {
	cluster *testenv.Cluster
	webhook *testenv.Webhook
}

func (d demo) oldRelease(ctx context.Context) error {
	say(fmt.Sprintf("1. The old release: a CRD with v1 alone, and %d Widgets.", widgets))
	for _, namespace := range []string{"widgets", "shop"} {
		if _, err := d.cluster.Create(ctx, testenv.Ref("v1", "Namespace", "", namespace)); err != nil {
			return err
		}
	}
	if err := d.cluster.ApplyCRD(ctx, widget.OldCRD()); err != nil {
		return err
	}
	template, err := testenv.Parse(sample)
	if err != nil {
		return err
	}
	err = d.cluster.CreateMany(ctx, widgets, func(i int) object.Object {
		return template[0].With(object.Keys("metadata", "name"), fmt.Sprintf("cart-%03d", i))
	})
	if err != nil {
		return err
	}
	return d.showEtcd(ctx, "v1")
}

func (d demo) faultyRelease(ctx context.Context) error {
	say("2. The new release stores v2, but its conversion webhook forgets the labels.",
		"Rewriting the Widgets now would erase them for good, so the run refuses.",
		"",
		"--settle is 40s by default: a write that was in flight when the storage version changed can still",
		"store v1 for that long. Nothing else writes here, so 2s will do.")
	if err := d.installNewCRD(ctx, "Widget, release 2.0.0"); err != nil {
		return err
	}
	return d.writesNothing(ctx, func() error { return d.upgrade(ctx, 3) })
}

func (d demo) soundRelease(ctx context.Context) error {
	say("3. The next release fixes the webhook. It also changes a description in the CRD,",
		"which makes the API server forget the faulty conversions in its cache.")
	d.webhook.Serve(widget.Handler(widget.Group))
	if err := d.installNewCRD(ctx, "Widget, release 2.0.1"); err != nil {
		return err
	}
	if err := d.upgrade(ctx, 0); err != nil {
		return err
	}
	return d.showEtcd(ctx, "v2")
}

func (d demo) secondRun(ctx context.Context) error {
	say("4. A second run has nothing to do.")
	return d.writesNothing(ctx, func() error { return d.upgrade(ctx, 0) })
}

func (d demo) installNewCRD(ctx context.Context, description string) error {
	crd := widget.NewCRD()
	crd.Spec.Conversion = d.webhook.Conversion()
	crd.Spec.Versions[1].Schema.OpenAPIV3Schema.Description = description
	return d.cluster.ApplyCRD(ctx, crd)
}

func (d demo) upgrade(ctx context.Context, wantCode int) error {
	root, err := testenv.Root()
	if err != nil {
		return err
	}
	args := []string{"run", "--name", "widgets", "-n", "widgets", "--dir", "migrations", "--settle", "2s"}
	fmt.Printf("\n$ upgrade %s\n", strings.Join(args, " "))
	process, err := d.cluster.StartProcess(testenv.Command{Args: args, Dir: root, Echo: os.Stdout})
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { process.Signal(syscall.SIGTERM) })()
	code := process.Wait().Code
	fmt.Printf("(exit %d)\n", code)
	if code != wantCode {
		return fmt.Errorf("upgrade should have exited %d", wantCode)
	}
	return nil
}

func (d demo) writesNothing(ctx context.Context, action func() error) error {
	before, err := d.cluster.Revisions(ctx, widget.Group, "widgets")
	if err != nil {
		return err
	}
	if err := action(); err != nil {
		return err
	}
	after, err := d.cluster.Revisions(ctx, widget.Group, "widgets")
	if err != nil {
		return err
	}
	written := len(before.Changed(after))
	fmt.Printf("\n  etcd: %d of %d Widgets were written\n", written, len(after))
	if written > 0 {
		return fmt.Errorf("%d Widgets were written, where none should be", written)
	}
	return nil
}

// showEtcd prints what etcd holds, which must be every Widget at wantVersion, with its label.
func (d demo) showEtcd(ctx context.Context, wantVersion string) error {
	stored, err := d.cluster.Stored(ctx, widget.Group, "widgets")
	if err != nil {
		return err
	}
	crd, err := d.cluster.GetCRD(ctx, widget.NewCRD().Name)
	if err != nil {
		return err
	}
	good := 0
	for _, s := range stored {
		if object.Version(s.APIVersion) == wantVersion && maps.Equal(s.Object.Labels(), map[string]string{"app": "shop"}) {
			good++
		}
	}
	fmt.Printf("\n  etcd: %d of %d Widgets are stored as %s, with their labels\n", good, len(stored), wantVersion)
	if good != widgets {
		return fmt.Errorf("all %d should be", widgets)
	}
	first := stored[0]
	fmt.Printf("  etcd: %s is %s, labels %s, spec %s\n", first.Key, first.APIVersion, object.JSON(first.Object.Labels()), object.JSON(first.Object["spec"]))
	fmt.Printf("  CRD:  storedVersions is %v\n", crd.Status.StoredVersions)
	return nil
}
