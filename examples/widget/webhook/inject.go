package main

import (
	"context"
	"encoding/json"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/upgrade/upgrade/examples/widget"
)

// startInjecting keeps the CRD pointed at this webhook, as cert-manager's injector or an operator's own would.
// The patch fails on a CRD that has no webhook, and so never adds one.
func startInjecting(ctx context.Context, namespace, certDir string) error {
	config, err := rest.InClusterConfig()
	if err != nil {
		return err
	}
	client, err := apiextensionsv1.NewForConfig(config)
	if err != nil {
		return err
	}
	certificate, err := os.ReadFile(filepath.Join(certDir, "tls.crt"))
	if err != nil {
		return err
	}
	const at = "/spec/conversion/webhook/clientConfig"
	patch, err := json.Marshal([]map[string]any{
		{"op": "replace", "path": at + "/service/namespace", "value": namespace},
		{"op": "add", "path": at + "/caBundle", "value": certificate},
	})
	if err != nil {
		return err
	}
	go wait.UntilWithContext(ctx, func(ctx context.Context) {
		_, err := client.CustomResourceDefinitions().Patch(ctx, "widgets."+widget.Group, types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: "widget-webhook"})
		if err != nil {
			slog.Info("the CRD was not pointed at this webhook", "cause", err)
		}
	}, 2*time.Second)
	return nil
}
