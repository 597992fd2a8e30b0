package webhook

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"k8s.io/utils/ptr"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/kube"
)

// throughProxy returns a client that reaches a webhook's Service by the API server's proxy. That takes the permission
// to create services/proxy. The proxy does not check the webhook's certificate, but it is the API server that picks the pod.
func throughProxy(def *crd.Definition, server *kube.Client) *Client {
	service := def.ClientConfig().Service
	address := &url.URL{Path: fmt.Sprintf("/api/v1/namespaces/%s/services/https:%s:%d/proxy%s",
		service.Namespace, service.Name, ptr.Deref(service.Port, 443), ptr.Deref(service.Path, "/"))}
	c := newClient(def, address, proxy{server.Once()})
	c.name = def.Webhook() + ", by the API server's proxy"
	return c
}

type proxy struct{ server *kube.Client }

func (p proxy) RoundTrip(request *http.Request) (*http.Response, error) {
	review, err := io.ReadAll(request.Body)
	if err != nil {
		return nil, err
	}
	code := http.StatusOK
	body, err := p.server.Do(request.Context(), kube.Request{Method: request.Method, Path: request.URL.EscapedPath(), Body: review, Review: true, Bulk: true})
	switch {
	case kube.Code(err) == http.StatusServiceUnavailable && kube.Says(err, "service: EOF", "stream error"):
		return nil, &Error{Kind: Crashed, Cause: "it cut the connection, as a server does on a panic"}
	case kube.IsForbidden(err):
		return nil, errors.New("that takes the permission to create services/proxy in its namespace")
	case kube.Code(err) == http.StatusInternalServerError, kube.Code(err) == http.StatusBadRequest, kube.Code(err) == http.StatusUnprocessableEntity:
		code, body = kube.Code(err), []byte(err.Error())
	case err != nil:
		return nil, errors.New(err.Error()) // Its class is that of a request which the command cannot do without.
	}
	return &http.Response{StatusCode: code, Body: io.NopCloser(bytes.NewReader(body))}, nil
}
