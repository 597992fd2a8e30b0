package sidecar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"sync"
	"syscall"
	"time"

	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
)

const (
	requestTimeout = 3 * time.Second
	// quitTimeout bounds the request to quit, for a sidecar that has had its time to start.
	quitTimeout = 2 * time.Second
	// startTimeout does for one that has not: a run with a bad flag ends before its proxy listens.
	startTimeout = 30 * time.Second
)

// Proxy is one sidecar.
type Proxy struct {
	name string
	// readyURLs is empty for no wait, and quitURL for no quit.
	readyURLs       []string
	quitURL         string
	quitMayBeClosed bool
	native          bool
	enable          string
	header          http.Header
	client          *http.Client

	waited, wasReady bool
}

// Proxies are the sidecars of this pod. With none, the methods do nothing. They are not safe for concurrent use.
type Proxies []*Proxy

// newClient ignores HTTP_PROXY and redirects: a request is for this pod, and may carry a token.
func newClient() *http.Client {
	return &http.Client{
		Transport:     &http.Transport{DisableKeepAlives: true},
		Timeout:       requestTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// Wait returns once every sidecar is ready. Each gets waitTimeout.
func (proxies Proxies) Wait(ctx context.Context, waitTimeout time.Duration, log *slog.Logger) error {
	for _, p := range proxies {
		if len(p.readyURLs) == 0 {
			continue
		}
		var logged time.Time
		waiting := func(err error) {
			if time.Since(logged) > 5*time.Second {
				logged = time.Now()
				log.Info("waiting for the sidecar", "sidecar", p.name, "cause", err.Error())
			}
		}
		err := kube.Await(ctx, waitTimeout, waiting, func() error { return p.probe(ctx) })
		p.waited, p.wasReady = true, err == nil
		if err != nil {
			return fmt.Errorf("the %s sidecar is not ready: %w. Read its logs; if this pod has no such sidecar, use --sidecar none", p.name, err)
		}
		log.Debug("the sidecar is ready", "sidecar", p.name)
	}
	return nil
}

func (p *Proxy) probe(ctx context.Context) error {
	var cause error
	for _, address := range p.readyURLs {
		status, err := p.send(ctx, http.MethodGet, address)
		if err == nil {
			return nil
		}
		if status != 0 {
			return kube.NotYet(err)
		}
		cause = cmp.Or(cause, err)
	}
	return kube.NotYet(cause)
}

// Quit tells every sidecar but the native ones, which the kubelet stops, to exit. A failure is a warning
// and never changes the outcome of the run. It works under a ctx that has ended, and then takes a few seconds at most.
func (proxies Proxies) Quit(ctx context.Context, log *slog.Logger, findings *fault.Findings) {
	var all sync.WaitGroup
	for _, p := range proxies {
		if p.quitURL == "" {
			continue
		}
		all.Go(func() {
			if err := p.quit(ctx); err != nil {
				findings.Warn("sidecar-quit", "", "", fmt.Sprintf("the %s sidecar did not take the request to quit, "+
					"so the Job will not complete unless that is a native sidecar: %v. %s", p.name, err, p.enable))
				return
			}
			log.Debug("the sidecar was told to quit", "sidecar", p.name)
		})
	}
	all.Wait()
}

func (p *Proxy) quit(ctx context.Context) error {
	waitTimeout := startTimeout
	if p.waited || ctx.Err() != nil {
		waitTimeout = quitTimeout
	}
	ctx = context.WithoutCancel(ctx)
	listened := false
	return kube.Await(ctx, waitTimeout, nil, func() error {
		status, err := p.send(ctx, http.MethodPost, p.quitURL)
		closed := errors.Is(err, syscall.ECONNREFUSED)
		switch {
		case err == nil, closed && listened: // It may exit before it answers.
			return nil
		case closed && p.wasReady && (p.quitMayBeClosed || errors.Is(p.probe(ctx), syscall.ECONNREFUSED)):
			return nil // It has no such port, or it got the pod's SIGTERM too and is gone.
		case status != 0 && status < http.StatusInternalServerError:
			return err
		}
		listened = listened || !closed
		return kube.NotYet(err)
	})
}

// send returns the status of the answer, or 0 with none, and an error for anything but success.
func (p *Proxy) send(ctx context.Context, method, address string) (int, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, nil)
	if err != nil {
		return 0, err
	}
	if p.header != nil {
		request.Header = p.header.Clone()
	}
	response, err := p.client.Do(request)
	if err != nil {
		if wrapped, ok := errors.AsType[*url.Error](err); ok {
			err = wrapped.Err
		}
		return 0, fmt.Errorf("%s %s: %w", method, request.URL.Redacted(), cmp.Or(context.Cause(ctx), err))
	}
	_ = response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return response.StatusCode, fmt.Errorf("%s %s answered %s", method, request.URL.Redacted(), response.Status)
	}
	return response.StatusCode, nil
}
