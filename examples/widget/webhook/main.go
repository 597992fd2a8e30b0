// Command webhook serves the Widget conversion webhook at /convert, and /healthz, over TLS.
package main

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/upgrade/upgrade/examples/widget"
)

func main() {
	var options webhook.Options
	var faults []widget.Fault
	flag.StringVar(&options.CertDir, "cert-dir", "/etc/webhook/tls", "folder with tls.crt and tls.key")
	flag.StringVar(&options.Host, "host", "", "address to listen on (default all)")
	flag.IntVar(&options.Port, "port", 9443, "port to listen on")
	namespace := flag.String("inject-namespace", "", "in a pod: put this namespace, and the certificate, into the CRD")
	flag.Func("fault", fmt.Sprint("a mistake to make, repeatable: ", widget.Faults()), func(name string) error {
		if !slices.Contains(widget.Faults(), widget.Fault(name)) {
			return fmt.Errorf("choose from %v", widget.Faults())
		}
		faults = append(faults, widget.Fault(name))
		return nil
	})
	flag.Parse()

	log.SetLogger(logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, nil)))
	if err := serve(options, faults, *namespace); err != nil {
		fmt.Fprintln(os.Stderr, "webhook:", err)
		os.Exit(1)
	}
}

func serve(options webhook.Options, faults []widget.Fault, namespace string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if namespace != "" {
		if err := startInjecting(ctx, namespace, options.CertDir); err != nil {
			return err
		}
	}
	server := webhook.NewServer(options)
	server.Register("/convert", widget.Handler(widget.Group, faults...))
	server.Register("/healthz", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") }))
	return server.Start(ctx)
}
