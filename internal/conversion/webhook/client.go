// Package webhook calls a CRD's conversion webhook directly, and judges its answers as the API server does.
package webhook

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/utils/ptr"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
)

const (
	// serverTimeout is how long the API server waits for a conversion. A CRD cannot change it.
	serverTimeout = 30 * time.Second
	// connectTimeout is short because a NetworkPolicy that admits only the API server drops packets in silence.
	connectTimeout = 2 * time.Second
)

var (
	// ErrUnreachable says that there is no usable route to the webhook from here, at least for now.
	ErrUnreachable = errors.New("the conversion webhook cannot be called directly")
	// ErrUntrusted says that the webhook's certificate does not pass the CRD's caBundle.
	// Nothing is sent to such a server, so the error is also an ErrUnreachable.
	ErrUntrusted = errors.New("its certificate is not valid")
)

// Client calls one webhook. It is safe for concurrent use.
type Client struct {
	// Timeout bounds one call. It starts as the API server's.
	Timeout time.Duration
	// Certificate is what the webhook showed when it was dialled. It is nil for a handler, and behind the proxy.
	Certificate *x509.Certificate

	name    string
	def     *crd.Definition
	address *url.URL
	http    *http.Client
	dialer  *tls.Dialer
}

// Routes are the ways to a webhook besides the CRD's URL.
type Routes struct {
	// URL, such as a port-forward, takes the place of any other.
	URL string
	// InPod says that a Service can be called. Outside a pod its name or address may lead to another cluster,
	// so Server's proxy is used, if that is set.
	InPod  bool
	Server *kube.Client
}

// Dial connects to the webhook of a CRD, and verifies its certificate as the API server would.
func Dial(ctx context.Context, def *crd.Definition, routes Routes) (*Client, error) {
	config := def.ClientConfig()
	address, err := configured(config)
	if err != nil {
		return nil, fmt.Errorf("%w: CRD %s: %w", ErrUnreachable, def.Name, err)
	}
	trust := &tls.Config{ServerName: address.Hostname(), MinVersion: tls.VersionTLS12}
	switch {
	case routes.URL != "":
		override, err := ParseURL(routes.URL)
		if err != nil {
			return nil, err
		}
		if address.Host = override.Host; strings.Trim(override.Path, "/") != "" {
			address.Path, address.RawPath = override.Path, override.RawPath
		}
	case config.URL == nil && !routes.InPod && routes.Server != nil:
		return throughProxy(def, routes.Server), nil
	case config.URL == nil && !routes.InPod:
		return nil, fmt.Errorf("%w: %s is inside the cluster", ErrUnreachable, def.Webhook())
	}
	// With no caBundle the API server trusts its system's roots.
	if len(config.CABundle) > 0 {
		if trust.RootCAs = x509.NewCertPool(); !trust.RootCAs.AppendCertsFromPEM(config.CABundle) {
			return nil, fmt.Errorf("%w: %w: the CRD's caBundle holds no certificate", ErrUnreachable, ErrUntrusted)
		}
	}

	dialer := &tls.Dialer{NetDialer: &net.Dialer{Timeout: connectTimeout}, Config: trust}
	c := newClient(def, address, &http.Transport{DialTLSContext: dialer.DialContext, MaxIdleConnsPerHost: 16, IdleConnTimeout: 5 * time.Second})
	c.name, c.dialer = address.String(), dialer
	if c.Certificate, err = c.handshake(ctx); err != nil {
		return nil, err
	}
	return c, nil
}

// ParseURL checks the address that a user gave for a webhook.
func ParseURL(text string) (*url.URL, error) {
	address, err := url.Parse(text)
	if err != nil || address.Scheme != "https" || address.Hostname() == "" || address.User != nil {
		return nil, fault.Usagef("--webhook-url must look like https://127.0.0.1:9443, with a path only if it is not the CRD's")
	}
	return address, nil
}

func configured(config apiextensionsv1.WebhookClientConfig) (*url.URL, error) {
	if config.URL != nil {
		return url.Parse(*config.URL)
	}
	service := config.Service
	if service == nil {
		return nil, errors.New("it names neither a url nor a service")
	}
	host := net.JoinHostPort(service.Name+"."+service.Namespace+".svc", fmt.Sprint(ptr.Deref(service.Port, 443)))
	return &url.URL{Scheme: "https", Host: host, Path: ptr.Deref(service.Path, "")}, nil
}

func newClient(def *crd.Definition, address *url.URL, transport http.RoundTripper) *Client {
	// Objects go to the verified address and nowhere else.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Client{Timeout: serverTimeout, def: def, address: address, http: &http.Client{Transport: transport, CheckRedirect: stay}}
}

// String says where calls go.
func (c *Client) String() string { return cmp.Or(c.name, "the handler") }

// Close drops idle connections, which otherwise go after a few seconds.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// handshake shows that the webhook is up and trusted, and sends it nothing.
func (c *Client) handshake(ctx context.Context) (*x509.Certificate, error) {
	host := net.JoinHostPort(c.address.Hostname(), cmp.Or(c.address.Port(), "443"))
	conn, err := c.dialer.DialContext(ctx, "tcp", host)
	if err != nil {
		return nil, c.unreachable(ctx, err)
	}
	defer func() { _ = conn.Close() }()
	secure, _ := conn.(*tls.Conn) // A tls.Dialer returns nothing else.
	return secure.ConnectionState().PeerCertificates[0], nil
}

func (c *Client) unreachable(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if invalid, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%w: %s: %w: %w", ErrUnreachable, c, ErrUntrusted, invalid.Err)
	}
	return fmt.Errorf("%w: %s: %w", ErrUnreachable, c, err)
}
