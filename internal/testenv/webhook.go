package testenv

import (
	"crypto/tls"
	"encoding/json"
	"net"
	"net/http"
	"sync/atomic"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/upgrade/upgrade/internal/api/object"
)

// Webhook is a TLS server for the API server to call. Stop takes it down, and Start brings it back.
type Webhook struct {
	server
	// CABundle is the certificate, in PEM.
	CABundle []byte

	current atomic.Pointer[http.Handler]
	calls   atomic.Int64
}

// StartWebhook serves handler on loopback, at every path.
func StartWebhook(handler http.Handler) (*Webhook, error) {
	return StartWebhookAt("127.0.0.1:0", handler)
}

// StartWebhookAt is StartWebhook at a chosen address, with more names in the certificate. A webhook behind a
// Service works if it listens on the Service's cluster IP and port, with the name "NAME.NAMESPACE.svc".
func StartWebhookAt(address string, handler http.Handler, names ...string) (*Webhook, error) {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	certificate, key, err := Certificate(append([]string{host}, names...)...)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		return nil, err
	}
	w := &Webhook{CABundle: certificate}
	w.Serve(handler)
	w.address, w.tls = address, &tls.Config{Certificates: []tls.Certificate{pair}}
	w.handler = http.HandlerFunc(func(writer http.ResponseWriter, request *http.Request) {
		w.calls.Add(1)
		(*w.current.Load()).ServeHTTP(writer, request)
	})
	return w, w.Start()
}

// Serve swaps the handler. The API server keeps what it cached from the previous one until the CRD's spec changes.
func (w *Webhook) Serve(handler http.Handler) { w.current.Store(&handler) }

// Calls counts the requests so far. One may carry many objects.
func (w *Webhook) Calls() int { return int(w.calls.Load()) }

// URL is where the webhook listens.
func (w *Webhook) URL() string { return "https://" + w.Address() + "/convert" }

// Conversion is the spec.conversion of a CRD that uses this webhook.
func (w *Webhook) Conversion() *apiextensionsv1.CustomResourceConversion {
	return &apiextensionsv1.CustomResourceConversion{
		Strategy: apiextensionsv1.WebhookConverter,
		Webhook: &apiextensionsv1.WebhookConversion{
			ConversionReviewVersions: []string{"v1"},
			ClientConfig:             &apiextensionsv1.WebhookClientConfig{URL: new(w.URL()), CABundle: w.CABundle},
		},
	}
}

// Converter is a conversion webhook made of a function, which is called concurrently. It gets an object of its own
// to change in place, and the wanted version, such as "v2". apiVersion is set afterwards.
type Converter func(o object.Object, version string) error

// ServeHTTP answers a ConversionReview.
func (convert Converter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var review apiextensionsv1.ConversionReview
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil || review.Request == nil {
		http.Error(w, "not a ConversionReview", http.StatusBadRequest)
		return
	}
	response := &apiextensionsv1.ConversionResponse{UID: review.Request.UID, Result: metav1.Status{Status: metav1.StatusSuccess}}
	for _, raw := range review.Request.Objects {
		o, err := object.Decode(raw.Raw)
		if err == nil {
			err = convert(o, object.Version(review.Request.DesiredAPIVersion))
		}
		if err != nil {
			response.Result, response.ConvertedObjects = metav1.Status{Status: metav1.StatusFailure, Message: err.Error()}, nil
			break
		}
		o["apiVersion"] = review.Request.DesiredAPIVersion
		if o["metadata"] == nil {
			o["metadata"] = map[string]any{} // server-side apply sends objects with none, yet wants it back
		}
		response.ConvertedObjects = append(response.ConvertedObjects, runtime.RawExtension{Raw: object.JSON(o)})
	}
	review.Request, review.Response = nil, response
	w.Header().Set("Content-Type", jsonType)
	_, _ = w.Write(object.JSON(review))
}
