package testenv

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/upgrade/upgrade/internal/api/object"
)

// Proxy stands between a client and the API server, in plain HTTP, to record requests and to make them fail.
// Stop makes it refuse connections, and Start brings it back at the same address.
type Proxy struct {
	server
	// Config and Kubeconfig, a file, lead through the proxy.
	Config     *rest.Config
	Kubeconfig string

	upstream *httputil.ReverseProxy

	state    sync.Mutex
	hook     func(Request) Action
	requests []Request
}

// Request is one request that reached a Proxy.
type Request struct {
	Method, Path string
	Query        url.Values
	DryRun       bool
	Time         time.Time
	// Header and Body are set for a hook, and are not recorded.
	Header http.Header
	Body   []byte
	// Status is recorded once the request is answered. It is 0 until then, and for one that was dropped.
	Status int
}

// Writes reports whether the request could change something. Dry runs and access reviews cannot.
func (r Request) Writes() bool {
	return r.Method != http.MethodGet && !r.DryRun && !strings.HasSuffix(r.Path, "reviews")
}

// String is like "PATCH /api/v1/namespaces/a/configmaps/b?dryRun=All".
func (r Request) String() string {
	return r.Method + " " + (&url.URL{Path: r.Path, RawQuery: r.Query.Encode()}).String()
}

// Action is what a Proxy does with a request. The zero value passes it on.
type Action struct {
	// Delay comes before all else.
	Delay time.Duration
	// Status, if set, is answered in the server's place, with Message, and with RetryAfter in seconds.
	Status     int
	Message    string
	RetryAfter int
	// DropBefore cuts the connection, and the server never sees the request.
	DropBefore bool
	// DropAfter lets the server act, then cuts the connection in place of its answer.
	DropAfter bool
	// After runs when the server has answered, and before the client hears of it.
	After func()
	// Skew is added to the Date header of the answer, as by a proxy whose clock is wrong.
	Skew time.Duration
}

// StartProxy starts a proxy whose requests have the permissions of as, or the administrator's if that is nil.
// Any local process can use it, so the caller should Stop it soon.
func (c *Cluster) StartProxy(as *rest.Config) (*Proxy, error) {
	as = cmp.Or(as, c.Config)
	transport, err := rest.TransportFor(as)
	if err != nil {
		return nil, err
	}
	target, err := url.Parse(as.Host)
	if err != nil {
		return nil, err
	}
	targets := []*url.URL{target}
	if c.lagging != nil {
		targets = append(targets, c.lagging.host)
	}
	var turn atomic.Uint32
	p := &Proxy{upstream: &httputil.ReverseProxy{
		Rewrite:   func(request *httputil.ProxyRequest) { request.SetURL(targets[int(turn.Add(1))%len(targets)]) },
		Transport: transport,
		ErrorLog:  log.New(io.Discard, "", 0),
	}}
	p.address, p.handler = "127.0.0.1:0", http.HandlerFunc(p.serve)
	if err := p.Start(); err != nil {
		return nil, err
	}
	p.Config = &rest.Config{Host: "http://" + p.Address(), QPS: -1}
	if p.Kubeconfig, err = c.WriteKubeconfig(p.Config); err != nil {
		p.Stop()
		return nil, err
	}
	return p, nil
}

// Hook sets the function that decides about each request, or removes it. It is called concurrently, and may block.
func (p *Proxy) Hook(hook func(Request) Action) {
	p.state.Lock()
	defer p.state.Unlock()
	p.hook = hook
}

// Requests returns all requests so far, in the order in which they came.
func (p *Proxy) Requests() []Request {
	p.state.Lock()
	defer p.state.Unlock()
	return slices.Clone(p.requests)
}

// Writes returns those Requests that could change something.
func (p *Proxy) Writes() []Request {
	return slices.DeleteFunc(p.Requests(), func(r Request) bool { return !r.Writes() })
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	request := Request{Method: r.Method, Path: r.URL.Path, Query: r.URL.Query(), Time: time.Now()}
	// A delete carries its options in the body.
	request.DryRun = request.Query.Has("dryRun") || r.Method == http.MethodDelete && bytes.Contains(body, []byte(`"dryRun"`))

	p.state.Lock()
	hook, index := p.hook, len(p.requests)
	p.requests = append(p.requests, request)
	p.state.Unlock()
	record := func(status int) {
		p.state.Lock()
		defer p.state.Unlock()
		p.requests[index].Status = status
	}

	var action Action
	if hook != nil {
		request.Header, request.Body = r.Header, body
		action = hook(request)
	}
	select {
	case <-time.After(action.Delay):
	case <-r.Context().Done():
		return
	}
	switch {
	case action.DropBefore:
		panic(http.ErrAbortHandler)
	case action.Status != 0:
		record(action.Status)
		answerStatus(w, action)
		return
	case action.DropAfter:
		r = r.WithContext(context.WithoutCancel(r.Context()))
	}
	upstream := *p.upstream
	upstream.ModifyResponse = func(response *http.Response) error {
		if action.After != nil {
			action.After()
		}
		if action.DropAfter {
			return http.ErrAbortHandler
		}
		if action.Skew != 0 {
			response.Header.Set("Date", time.Now().Add(action.Skew).UTC().Format(http.TimeFormat))
		}
		record(response.StatusCode)
		return nil
	}
	upstream.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	upstream.ServeHTTP(w, r)
}

func answerStatus(w http.ResponseWriter, action Action) {
	reasons := map[int]metav1.StatusReason{
		http.StatusBadRequest:            metav1.StatusReasonBadRequest,
		http.StatusUnauthorized:          metav1.StatusReasonUnauthorized,
		http.StatusForbidden:             metav1.StatusReasonForbidden,
		http.StatusNotFound:              metav1.StatusReasonNotFound,
		http.StatusConflict:              metav1.StatusReasonConflict,
		http.StatusGone:                  metav1.StatusReasonExpired,
		http.StatusRequestEntityTooLarge: metav1.StatusReasonRequestEntityTooLarge,
		http.StatusUnprocessableEntity:   metav1.StatusReasonInvalid,
		http.StatusTooManyRequests:       metav1.StatusReasonTooManyRequests,
		http.StatusInternalServerError:   metav1.StatusReasonInternalError,
		http.StatusServiceUnavailable:    metav1.StatusReasonServiceUnavailable,
		http.StatusGatewayTimeout:        metav1.StatusReasonTimeout,
	}
	status := metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure, Code: int32(action.Status), Reason: reasons[action.Status],
		Message: cmp.Or(action.Message, http.StatusText(action.Status)),
	}
	if action.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(action.RetryAfter))
		status.Details = &metav1.StatusDetails{RetryAfterSeconds: int32(action.RetryAfter)}
	}
	w.Header().Set("Content-Type", jsonType)
	w.WriteHeader(action.Status)
	_, _ = w.Write(object.JSON(status))
}
