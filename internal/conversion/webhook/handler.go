package webhook

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/upgrade/upgrade/internal/api/crd"
)

// ForHandler returns a client that calls a handler in this process. Requests have the path that the CRD names,
// or /convert if it names no webhook: kubebuilder adds that part only as it builds a release.
func ForHandler(def *crd.Definition, handler http.Handler) *Client {
	address := &url.URL{Scheme: "https", Host: "webhook.invalid", Path: "/convert"}
	if named, err := configured(def.ClientConfig()); err == nil {
		address.Path = "/" + strings.TrimPrefix(named.Path, "/")
	}
	return newClient(def, address, inProcess{handler})
}

// inProcess is a transport with no network. net/http/httptest has the like, but imports package testing.
type inProcess struct{ handler http.Handler }

func (p inProcess) RoundTrip(request *http.Request) (*http.Response, error) {
	answer := &recorder{header: http.Header{}}
	done := make(chan error, 1)
	go func() {
		var err error = &Error{Kind: Crashed, Cause: "the handler ended its goroutine"}
		defer func() {
			if cause := recover(); cause != nil {
				err = &Error{Kind: Crashed, Cause: fmt.Sprint("panic: ", cause)}
			}
			done <- err
		}()
		p.handler.ServeHTTP(answer, request.Clone(request.Context()))
		err = nil
	}()
	select {
	case <-request.Context().Done():
		return nil, request.Context().Err()
	case err := <-done:
		if err != nil {
			return nil, err
		}
	}
	answer.WriteHeader(http.StatusOK)
	return &http.Response{StatusCode: answer.code, Header: answer.header, Body: io.NopCloser(&answer.Buffer), Request: request}, nil
}

type recorder struct {
	bytes.Buffer
	header http.Header
	code   int
}

func (r *recorder) Header() http.Header { return r.header }

func (r *recorder) WriteHeader(code int) { r.code = cmp.Or(r.code, code) }
