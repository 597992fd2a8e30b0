// Command operator is a controller-runtime operator that migrates its Widgets at start-up, before it reconciles any.
//
//	go run ./examples/operator -namespace widgets-system
package main

import (
	"context"
	"embed"
	"flag"
	"fmt"
	"log/slog"
	"os"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/upgrade/upgrade/pkg/upgrade"
)

//go:embed migrations
var migrations embed.FS

func main() {
	namespace := flag.String("namespace", "", "where the ledger and the lock live; in a pod, the pod's by default")
	flag.Parse()
	log := slog.New(slog.NewTextHandler(os.Stderr, nil))
	ctrl.SetLogger(logr.FromSlogHandler(log.Handler()))
	if err := run(ctrl.SetupSignalHandler(), *namespace, log); err != nil {
		log.Error("the operator stopped", "cause", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, namespace string, log *slog.Logger) error {
	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(config, ctrl.Options{Metrics: metrics.Options{BindAddress: "0"}})
	if err != nil {
		return err
	}
	// The manager starts this after its webhooks and probes. A migration needs the operator's own conversion and
	// admission webhooks, so one that ran before mgr.Start would wait for them in vain.
	err = mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		if _, err := upgrade.Run(ctx, config, migrations, upgrade.Options{Name: "widget-operator", Namespace: namespace, Logger: log}); err != nil {
			return fmt.Errorf("migrating: %w", err)
		}
		// A controller that is added to a running manager starts at once.
		return ctrl.NewControllerManagedBy(mgr).For(newWidget()).Complete(reconciler{mgr.GetClient()})
	}))
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func newWidget() *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{"apiVersion": "example.com/v1", "kind": "Widget"}}
}

// reconciler knows only spec.color. It never meets a Widget that still has the old spelling.
type reconciler struct{ client.Client }

func (r reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	widget := newWidget()
	if err := r.Get(ctx, request.NamespacedName, widget); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	color, _, err := unstructured.NestedString(widget.Object, "spec", "color")
	if err == nil {
		err = unstructured.SetNestedField(widget.Object, "Painted "+color, "status", "phase")
	}
	if err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{}, r.Status().Update(ctx, widget)
}
