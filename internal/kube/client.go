// Package kube talks to the API server. It owns the one retry policy, the sorting of errors into
// passing and permanent ones, and the load that a run puts on the server. It may import object and fault.
//
// Requests go straight to client-go's HTTP transport. Its REST client would retry and throttle by rules
// of its own, and would hide the bytes that an exact patch must send back unchanged.
package kube

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/time/rate"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
)

// Manager is the field manager of every write.
const Manager = "upgrade"

// Defaults for Options.
const (
	DefaultWaitTimeout = 4 * time.Minute
	DefaultConcurrency = 64
)

// Options tune a Client. The zero value gives the defaults.
type Options struct {
	// WaitTimeout is how long any one wait or outage may last.
	WaitTimeout time.Duration
	// RequestTimeout, if set, limits each try of a request. Otherwise that follows WaitTimeout.
	RequestTimeout time.Duration
	// Concurrency is the most requests in flight. Below it, the client follows the server's latency.
	Concurrency int
	// QPS caps requests a second. Zero means no cap.
	QPS float64
	Log *slog.Logger
}

// Client is safe for concurrent use. Its variants share one connection pool and one load limit.
type Client struct {
	Log *slog.Logger

	http        *http.Client
	base        string
	waitTimeout time.Duration
	timeout     time.Duration
	// givenTimeout is Options.RequestTimeout.
	givenTimeout time.Duration
	once         bool
	urgent       bool
	dryOnly      bool
	fence        func() error
	load         *limiter
	rate         *rate.Limiter
	server       *serverState
}

// New makes a client. It sends nothing.
func New(config *rest.Config, opts Options) (*Client, error) {
	config = rest.CopyConfig(config)
	config.Timeout = 0
	config.UserAgent = cmp.Or(config.UserAgent, Manager)
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fault.Usagef("the cluster's connection settings cannot be used: %w", err)
	}
	base, _, err := rest.DefaultServerUrlFor(config)
	if err != nil { // That error quotes the address, and so any password in it.
		return nil, fault.Usagef("the cluster's address is neither a URL nor HOST:PORT. Check --server or the kubeconfig")
	}
	base.RawQuery, base.Fragment = "", "" // Nor does kubectl send them.
	c := &Client{
		Log:    cmp.Or(opts.Log, slog.New(slog.DiscardHandler)),
		http:   httpClient,
		base:   strings.TrimSuffix(base.String(), "/"),
		load:   newLimiter(cmp.Or(opts.Concurrency, DefaultConcurrency)),
		server: &serverState{},

		givenTimeout: opts.RequestTimeout,
	}
	if opts.QPS > 0 {
		c.rate = rate.NewLimiter(rate.Limit(opts.QPS), 1)
	}
	return c.WithWaitTimeout(cmp.Or(opts.WaitTimeout, DefaultWaitTimeout)), nil
}

// WithWaitTimeout returns a client that gives up on an outage after d.
func (c *Client) WithWaitTimeout(d time.Duration) *Client {
	// The server ends a request after 60 s. One that takes longer was lost on the way.
	const longest, shortest = 65 * time.Second, 5 * time.Second
	variant := *c
	variant.waitTimeout, variant.timeout = d, cmp.Or(c.givenTimeout, min(longest, max(d/2, shortest)))
	return &variant
}

// Once returns a client that never retries, for callers that study failures.
func (c *Client) Once() *Client {
	variant := *c
	variant.once = true
	return &variant
}

// Urgent returns a client whose requests do not queue behind the others, for the lock and the ledger.
func (c *Client) Urgent() *Client {
	variant := *c
	variant.urgent = true
	return &variant
}

// DryRunOnly returns a client that sends reads and dry-runs and nothing else. So do all variants made from it.
func (c *Client) DryRunOnly() *Client {
	variant := *c
	variant.dryOnly = true
	return &variant
}

// Fenced returns a client that asks fence before each try of a write, and fails with its error.
func (c *Client) Fenced(fence func() error) *Client {
	variant := *c
	variant.fence = fence
	return &variant
}

// Server is the API server's address, with no credentials in it.
func (c *Client) Server() string {
	address, _ := url.Parse(c.base) // It was a URL a moment ago.
	address.User = nil
	return address.String()
}

// User asks the server whom it takes the client for. It returns "" where that cannot be asked, as before Kubernetes 1.28.
func (c *Client) User(ctx context.Context) string {
	const group = "authentication.k8s.io/v1"
	body, _ := c.Do(ctx, Request{Method: http.MethodPost, Path: "/apis/" + group + "/selfsubjectreviews", Review: true,
		Body: []byte(`{"apiVersion":"` + group + `","kind":"SelfSubjectReview"}`)})
	review, _ := object.Decode(body)
	return review.Text("status", "userInfo", "username")
}

// HasAnswered reports that the server has taken the client's credentials.
func (c *Client) HasAnswered() bool { return c.server.accepted.Load() }

// WaitTimeout is how long any one wait or outage may last.
func (c *Client) WaitTimeout() time.Duration { return c.waitTimeout }

// Concurrency is the most requests that may be in flight.
func (c *Client) Concurrency() int { return c.load.most }

// Request is one call to the API server.
type Request struct {
	Method, Path string
	Query        url.Values
	Body         []byte
	// ContentType and Accept default to JSON.
	ContentType, Accept string
	// MaxBytes, if set, makes a longer answer fail with ErrTooLong.
	MaxBytes int64
	// Bulk marks a list, which neither waits for a slot nor counts as a sample of latency.
	Bulk bool
	// Review marks a POST that only asks a question.
	Review bool
	// Stream, if set, reads as much as it needs of a successful answer. Its error counts as a broken connection.
	Stream func(body io.Reader) error
	// Warned, if set, is given each warning of the server's.
	Warned func(text string)
	// Retrying, if set, is told of each passing failure. It may change Query for the next try.
	Retrying func(error)
}

func (r Request) writes() bool {
	return r.Method != http.MethodGet && !r.Review && !r.Query.Has("dryRun")
}

// ErrTooLong says that an answer was longer than Request.MaxBytes.
var ErrTooLong = errors.New("the answer is too long")

// Do sends a request under the retry policy and returns the body of its answer.
//
// A write whose answer was lost is sent again, so each must carry a precondition or be harmless to repeat.
// If the repeat then fails, MayHaveWritten is true of the error.
func (c *Client) Do(ctx context.Context, req Request) ([]byte, error) {
	if c.dryOnly && req.writes() {
		return nil, fault.Fatalf("internal error, please report it: a plan tried to send %s %s", req.Method, req.Path)
	}
	var body []byte
	unsure := false
	err := c.retry(ctx, func() (err error) {
		body, err = c.try(ctx, req)
		if answer, ok := errors.AsType[*Error](err); ok {
			answer.repeated = unsure
		}
		if err != nil && Passing(err) {
			unsure = unsure || Code(err) != http.StatusTooManyRequests && Code(err) != http.StatusUnauthorized
			if req.Retrying != nil {
				req.Retrying(err)
			}
		}
		return err
	})
	return body, err
}

func (c *Client) try(ctx context.Context, req Request) (body []byte, err error) {
	if c.rate != nil && !c.urgent {
		if err := Sleep(ctx, c.rate.Reserve().Delay()); err != nil {
			return nil, err
		}
	}
	if c.urgent {
		defer func() { c.server.noteUrgent(err) }()
	} else if err := c.server.giveWay(ctx); err != nil {
		return nil, err
	}
	if !c.urgent && !req.Bulk {
		if err := c.load.acquire(ctx); err != nil {
			return nil, err
		}
		defer func(start time.Time) { c.load.release(time.Since(start), err) }(time.Now())
	}
	// Last of all, since the waits above can outlast a lease.
	if c.fence != nil && req.writes() {
		if err := c.fence(); err != nil {
			return nil, err
		}
	}
	return c.send(ctx, req)
}

func (c *Client) send(ctx context.Context, req Request) ([]byte, error) {
	timed, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	address := c.base + req.Path
	if len(req.Query) > 0 {
		address += "?" + req.Query.Encode()
	}
	request, err := http.NewRequestWithContext(timed, req.Method, address, bytes.NewReader(req.Body))
	if err != nil {
		return nil, fault.Refusedf("%s %s: %w", req.Method, req.Path, err)
	}
	request.Header.Set("Accept", cmp.Or(req.Accept, "application/json"))
	if req.Body != nil {
		request.Header.Set("Content-Type", cmp.Or(req.ContentType, "application/json"))
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, c.unanswered(ctx, timed, err)
	}
	defer func() { _ = response.Body.Close() }()
	c.server.answered(req, response)
	if req.Warned != nil {
		warnings, _ := utilnet.ParseWarningHeaders(response.Header.Values("Warning"))
		for _, warning := range warnings {
			req.Warned(warning.Text)
		}
	}
	if req.Stream != nil && response.StatusCode == http.StatusOK {
		if err := req.Stream(response.Body); err != nil {
			return nil, c.unanswered(ctx, timed, err)
		}
		return nil, nil
	}

	var body bytes.Buffer
	body.Grow(int(min(max(response.ContentLength, 0), 1<<22)) + bytes.MinRead)
	reader := io.Reader(response.Body)
	if req.MaxBytes > 0 {
		reader = io.LimitReader(reader, req.MaxBytes+1)
	}
	if _, err := body.ReadFrom(reader); err != nil {
		return nil, c.unanswered(ctx, timed, err)
	}
	switch {
	case response.StatusCode >= http.StatusMultipleChoices:
		return nil, newError(ctx, req, response, body.Bytes(), c.server)
	case req.MaxBytes > 0 && int64(body.Len()) > req.MaxBytes:
		return nil, ErrTooLong
	}
	return bytes.TrimSuffix(body.Bytes(), []byte("\n")), nil
}

// unanswered describes a request that got no whole answer.
func (c *Client) unanswered(ctx, timed context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	switch {
	case timed.Err() != nil:
		err = fmt.Errorf("no answer within %s", c.timeout)
	case isSetupError(err):
		return fault.Fatalf("cannot connect to the API server at %s: %w. Check the kubeconfig", c.Server(), err)
	case isDialError(err):
		c.server.down.Store(true)
	}
	return NotYet(fmt.Errorf("the API server at %s: %w", c.Server(), err))
}

const readyPath = "/readyz"

// WaitReady returns once the API server says that it is ready.
func (c *Client) WaitReady(ctx context.Context) error {
	_, err := c.Do(ctx, Request{Method: http.MethodGet, Path: readyPath, Accept: "*/*", Bulk: true})
	// Some clusters and gateways hide /readyz. That they answer is then all there is to know.
	if code := Code(err); code == http.StatusForbidden || code == http.StatusNotFound {
		return nil
	}
	return err
}
