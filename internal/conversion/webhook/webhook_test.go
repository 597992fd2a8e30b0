package webhook_test

import (
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/upgrade/upgrade/examples/widget"
	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/webhook"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/testenv"
)

const serviceName = "widget-webhook.widgets.svc"

// serve starts a webhook with a certificate for name. It returns the Widget CRD, which trusts that certificate.
func serve(t *testing.T, name string, handler http.Handler, auth tls.ClientAuthType) (*crd.Definition, *httptest.Server) {
	t.Helper()
	certificate, key, err := testenv.Certificate(name)
	if err != nil {
		t.Fatal(err)
	}
	pair, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewUnstartedServer(handler)
	server.TLS, server.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: auth}, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	definition := widget.NewCRD()
	definition.Spec.Conversion.Webhook.ClientConfig.CABundle = certificate
	return crd.New(definition), server
}

func cart(t *testing.T) []object.Object {
	t.Helper()
	objs, err := testenv.Parse(`{apiVersion: example.com/v1, kind: Widget, metadata: {name: cart, finalizers: [a/b], labels: {app: x}}, spec: {size: 2}}`)
	if err != nil {
		t.Fatal(err)
	}
	return objs
}

func TestConvertRestoresMetadataAndPrunesAsTheAPIServerDoes(t *testing.T) {
	mux := http.NewServeMux()
	mux.Handle("POST /convert", testenv.Converter(func(o object.Object, _ string) error {
		o["metadata"] = map[string]any{"name": "cart", "annotations": map[string]any{"a": "b"}}
		o.Map("spec")["replicas"] = o.Map("spec")["size"]
		return nil
	}))
	def, server := serve(t, serviceName, mux, tls.NoClientCert)
	client, err := webhook.Dial(t.Context(), def, webhook.Routes{URL: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	for _, client := range []*webhook.Client{client, webhook.ForHandler(def, mux)} {
		converted, err := client.Convert(t.Context(), cart(t), "example.com/v2")
		const want = `[{"apiVersion":"example.com/v2","kind":"Widget","metadata":{"annotations":{"a":"b"},"finalizers":["a/b"],"name":"cart"},"spec":{"replicas":2}}]`
		if got := string(object.JSON(converted)); err != nil || got != want {
			t.Errorf("%s: got %s, %v", client, got, err)
		}
	}
}

func TestDialRefusesWhatTheAPIServerWouldNotTrust(t *testing.T) {
	def, server := serve(t, serviceName, nil, tls.NoClientCert)
	otherDef, other := serve(t, "other.widgets.svc", nil, tls.NoClientCert)
	for name, c := range map[string]struct {
		def       *crd.Definition
		url, says string
		untrusted bool
	}{
		"a Service, from outside a pod": {def, "", "Service widgets/widget-webhook is inside the cluster", false},
		"another name":                  {otherDef, other.URL, "not " + serviceName, true},
		"another authority":             {otherDef, server.URL, "unknown authority", true},
	} {
		_, err := webhook.Dial(t.Context(), c.def, webhook.Routes{URL: c.url})
		if !errors.Is(err, webhook.ErrUnreachable) || errors.Is(err, webhook.ErrUntrusted) != c.untrusted || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	server.Close()
	if _, err := webhook.Dial(t.Context(), def, webhook.Routes{URL: server.URL}); !errors.Is(err, webhook.ErrUnreachable) {
		t.Errorf("a closed port: got %v", err)
	}
	if _, err := webhook.Dial(t.Context(), def, webhook.Routes{URL: "http://127.0.0.1:1"}); fault.ExitCode(err) != fault.ExitUsage {
		t.Errorf("plain HTTP: got %v", err)
	}
}

func TestACrashIsToldFromAWebhookThatCannotBeCalled(t *testing.T) {
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		auth    tls.ClientAuthType
		want    webhook.Kind // 0 for unreachable
	}{
		"a panic": {handler: func(http.ResponseWriter, *http.Request) { panic("nil map") }, want: webhook.Crashed},
		"no JSON": {handler: func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("ok")) }, want: webhook.Malformed},
		"a 404":   {handler: http.NotFound},
		"a redirect": {handler: func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "/other", http.StatusTemporaryRedirect)
		}},
		"no answer": {handler: func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		}},
		"a demand for a client certificate": {auth: tls.RequireAnyClientCert},
	} {
		def, server := serve(t, serviceName, c.handler, c.auth)
		client, err := webhook.Dial(t.Context(), def, webhook.Routes{URL: server.URL})
		if err == nil {
			if name == "no answer" {
				client.Timeout = 50 * time.Millisecond
			}
			_, err = client.Convert(t.Context(), cart(t), "example.com/v2")
			client.Close()
		}
		if webhook.KindOf(err) != c.want || errors.Is(err, webhook.ErrUnreachable) != (c.want == 0) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestRelayedReadsTheAPIServersWords(t *testing.T) {
	for rest, want := range map[string]webhook.Kind{
		`failed: spec is required`:                                                        webhook.Refused,
		`failed: internal error occurred during conversion`:                               webhook.Crashed,
		`failed: Post "https://hook.ns.svc:443/convert?timeout=30s": EOF`:                 webhook.Crashed,
		`failed: Post "https://hook.ns.svc:443/convert": dial tcp: connection refused`:    0,
		`failed: Post "https://hook.ns.svc:443/convert": service "hook" not found`:        0,
		`failed: the server could not find the requested resource`:                        0,
		`failed: service name is not valid`:                                               webhook.Refused,
		`failed: expected response.uid="a", got ""`:                                       webhook.WrongUID,
		`returned 0 objects, expected 1`:                                                  webhook.WrongCount,
		`returned invalid object: must have the same UID: a != `:                          webhook.Renamed,
		`returned invalid object at index 0: invalid groupVersion (expected a, received)`: webhook.WrongType,
		`returned invalid metadata: missing metadata in converted object`:                 webhook.NoMetadata,
		`returned invalid metadata: metadata.annotation: Too long: must have at most 1`:   webhook.TooLarge,
	} {
		var got webhook.Kind
		if failure := webhook.Relayed("conversion webhook for example.com/v1, Kind=Widget " + rest); failure != nil {
			got = failure.Kind
		}
		if got != want {
			t.Errorf("%s: got kind %d, want %d", rest, got, want)
		}
	}
}
