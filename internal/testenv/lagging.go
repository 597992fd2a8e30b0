package testenv

import (
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

const laggingServer = "kube-apiserver-lagging"

// lagging is a second API server over the same etcd. Its reads and writes are prompt, and its watches are late:
// so are its caches, its CRDs and its admission.
type lagging struct {
	server *envtest.APIServer
	relay  *httptest.Server
	host   *url.URL
}

func (c *Cluster) startLagging(ctx context.Context, options Options) (err error) {
	first := c.env.ControlPlane.APIServer
	l := &lagging{relay: relayTo(first.EtcdURL, options.Lag)}
	c.lagging = l
	// With the same folder it has the same certificates.
	if l.server, err = c.newAPIServer(ctx, laggingServer, options); err != nil {
		return err
	}
	if l.server.EtcdURL, err = url.Parse(l.relay.URL); err != nil {
		return err
	}
	l.server.Authn, l.server.StartTimeout = first.Authn, waitTimeout
	if err := l.server.Start(); err != nil {
		return err
	}
	l.host = l.server.SecureServing.URL("https", "")
	return c.ready(context.WithValue(ctx, hostKey{}, l.host.String()))
}

// relayTo passes gRPC on to etcd, and delays what its watches send.
func relayTo(etcd *url.URL, lag time.Duration) *httptest.Server {
	var plain http.Protocols
	plain.SetUnencryptedHTTP2(true)
	relay := httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Rewrite:   func(request *httputil.ProxyRequest) { request.SetURL(etcd) },
		Transport: &http.Transport{Protocols: &plain},
		ErrorLog:  log.New(io.Discard, "", 0),
		ModifyResponse: func(response *http.Response) error {
			if strings.HasSuffix(response.Request.URL.Path, "/Watch") {
				source := response.Body
				late, into := io.Pipe()
				response.Body = late
				go func() {
					defer source.Close()
					CopyLate(into, source, lag)
				}()
			}
			return nil
		},
	})
	relay.Config.Protocols = &plain
	relay.Start()
	return relay
}

// CopyLate writes each byte some time after it was read, until from ends. It then closes to.
func CopyLate(to io.WriteCloser, from io.Reader, delay time.Duration) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	chunks := make(chan chunk, 4096)
	go func() {
		defer to.Close()
		for c := range chunks {
			time.Sleep(time.Until(c.due))
			_, _ = to.Write(c.data) // The reader notices a broken connection.
		}
	}()
	defer close(chunks)
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		chunks <- chunk{slices.Clone(buffer[:n]), time.Now().Add(delay)}
		if err != nil {
			return
		}
	}
}

// hostKey is the key of the API server that a context's requests go to, if that is not the first.
type hostKey struct{}

// pollEach is Poll for a change that each API server must have taken up.
func (c *Cluster) pollEach(ctx context.Context, what string, check func(context.Context) error) error {
	err := Poll(ctx, what, func() error { return check(ctx) })
	if err != nil || c.lagging == nil {
		return err
	}
	ctx = context.WithValue(ctx, hostKey{}, c.lagging.host.String())
	return Poll(ctx, what+", on the server that lags", func() error { return check(ctx) })
}
