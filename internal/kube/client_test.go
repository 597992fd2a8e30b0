package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
)

// failing starts a server that fails the first requests with a Status, and counts all.
func failing(t *testing.T, failures int64, code int, message string) (*Client, *atomic.Int64) {
	t.Helper()
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1) <= failures {
			w.WriteHeader(code)
			_, _ = w.Write(object.JSON(metav1.Status{TypeMeta: metav1.TypeMeta{Kind: "Status"}, Message: message}))
		}
	}))
	t.Cleanup(server.Close)
	client, err := New(&rest.Config{Host: server.URL}, Options{})
	if err != nil {
		t.Fatal(err)
	}
	return client, &requests
}

var patch = Request{Method: http.MethodPatch, Path: "/apis/example.com/v1/widgets/a"}

func TestOnlyWhatMayPassIsTriedAgain(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		code             int
		message          string
		retried, endsAll bool
	}{
		{code: 429, message: "storage is (re)initializing", retried: true},
		{code: 500, message: "etcdserver: leader changed", retried: true},
		{code: 503, retried: true},
		{code: 504, message: "Timeout: request did not complete", retried: true},
		{code: 500, message: `Internal error occurred: failed calling webhook "a": connection refused`, retried: true},
		{code: 500, message: `conversion webhook for example.com/v1, Kind=Widget failed: Post "https://hook": EOF`, retried: true},
		{code: 500, message: "etcdserver: request is too large"},
		{code: 500, message: "request to convert CR from an invalid group/version: example.com/v1"},
		{code: 500, message: `admission webhook "a" denied the request: no`},
		{code: 403, message: `admission webhook "a" denied the request: x is forbidden: User "b" may not`},
		{code: 409, message: `admission webhook "a" denied the request: busy`},
		{code: 413},
		{code: 422, message: `Widget "a" is invalid`},
		{code: 401, endsAll: true},
		{code: 403, message: `widgets is forbidden: User "a" cannot patch resource "widgets"`, endsAll: true},
	} {
		t.Run(fmt.Sprint(c.code, " ", c.message), func(t *testing.T) {
			t.Parallel()
			client, requests := failing(t, 2, c.code, c.message)
			_, err := client.Do(t.Context(), patch)
			if c.retried {
				if err != nil || requests.Load() != 3 {
					t.Fatalf("want success at the third request, got %v after %d", err, requests.Load())
				}
				return
			}
			if requests.Load() != 1 || fault.ExitCode(err) != fault.ExitRefused || fault.OneObject(err) == c.endsAll {
				t.Fatalf("got exit %d after %d requests, for one object: %t (%v)", fault.ExitCode(err), requests.Load(), fault.OneObject(err), err)
			}
		})
	}
}

func TestAnOutageUsesUpNoneOfTheTriesOfARefusal(t *testing.T) {
	t.Parallel()
	outage, refusal := &Error{passing: true}, &Error{passing: true, tries: 2}
	answers := []error{outage, outage, refusal, nil}
	if err := Await(t.Context(), time.Minute, nil, func() (err error) {
		err, answers = answers[0], answers[1:]
		return err
	}); err != nil {
		t.Errorf("it gave up with %d answers to come", len(answers))
	}
}

func TestGivingUpNamesTheLastRealCause(t *testing.T) {
	t.Parallel()
	client, _ := failing(t, 1000, 500, "etcdserver: no leader")
	_, err := client.WithWaitTimeout(100*time.Millisecond).Do(t.Context(), patch)
	if fault.ExitCode(err) != fault.ExitRetry || Passing(err) || !strings.Contains(err.Error(), "no leader") {
		t.Errorf("out of waitTimeout: %v", err)
	}

	stop := errors.New("stopped by a signal")
	ctx, cancel := context.WithCancelCause(t.Context())
	retrying := patch
	retrying.Retrying = func(error) { cancel(stop) }
	if _, err = client.Do(ctx, retrying); !errors.Is(err, stop) || !strings.Contains(err.Error(), "no leader") {
		t.Errorf("cancelled: %v", err)
	}
}

func TestTheFenceStopsWritesAndNothingElse(t *testing.T) {
	t.Parallel()
	client, requests := failing(t, 0, 0, "")
	lost := errors.New("lost")
	client = client.Fenced(func() error { return lost })
	if _, err := client.Do(t.Context(), patch); !errors.Is(err, lost) || requests.Load() != 0 {
		t.Errorf("a write gave %v after %d requests", err, requests.Load())
	}
	for _, req := range []Request{{Method: http.MethodGet, Path: patch.Path}, Write{DryRun: true}.request(http.MethodPatch, patch.Path, nil)} {
		if _, err := client.Do(t.Context(), req); err != nil {
			t.Errorf("%s %v: %v", req.Method, req.Query, err)
		}
	}
}

func TestKindsGetTheirUsualPlural(t *testing.T) {
	t.Parallel()
	for kind, want := range map[string]string{
		"Widget": "widgets", "Gateway": "gateways", "NetworkPolicy": "networkpolicies", "Ingress": "ingresses",
		"Endpoints": "endpoints", "Prometheus": "prometheuses", "Sandbox": "sandboxes",
	} {
		if got := Guess("example.com/v1", kind).Plural; got != want {
			t.Errorf("%s: got %s", kind, got)
		}
	}
}

func TestAClientForPlansSendsNoRealWrite(t *testing.T) {
	client, requests := failing(t, 0, 0, "")
	client = client.DryRunOnly().Fenced(func() error { return nil }).Urgent().Once()
	obj := object.Object{"metadata": map[string]any{"name": "a", "namespace": "b"}}
	_, create := client.Create(t.Context(), ConfigMaps, obj, Write{})
	_, update := client.Update(t.Context(), ConfigMaps, obj)
	_, status := client.Patch(t.Context(), CRDs, obj, types.MergePatchType, nil, Write{Status: true})
	for i, err := range []error{create, update, status, client.Delete(t.Context(), ConfigMaps, obj, metav1.DeletePropagationOrphan, false)} {
		if err == nil || fault.OneObject(err) || requests.Load() > 0 {
			t.Fatalf("write %d: %d requests, and the error %v", i, requests.Load(), err)
		}
	}
	if err := client.Delete(t.Context(), ConfigMaps, obj, metav1.DeletePropagationOrphan, true); err != nil || requests.Load() != 1 {
		t.Errorf("a dry-run: %d requests, and the error %v", requests.Load(), err)
	}
}

func TestTheServersWordsAreExplained(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		request       Request
		message, want string
	}{
		{Request{Method: http.MethodGet, Path: readyPath}, "[+]ping ok\n[-]etcd failed: reason withheld\n[+]log ok\n[-]informer-sync failed", "/readyz fail: etcd, informer-sync"},
		{patch, "StorageError: corrupt object, Code: 7: conversion webhook for example.com/v1, Kind=Widget failed: no", "only its conversion has failed: do not delete it"},
	} {
		client, _ := failing(t, 100, http.StatusInternalServerError, c.message)
		_, err := client.Once().Do(t.Context(), c.request)
		if err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(Cause(err), c.want) {
			t.Errorf("got %v, want %s in it and in its cause", err, c.want)
		}
	}
}

func TestNoErrorHoldsTheCredentialsOfAnAddress(t *testing.T) {
	t.Parallel()
	server := httptest.NewTLSServer(http.NotFoundHandler()) // The client does not trust it.
	defer server.Close()
	client, err := New(&rest.Config{Host: strings.Replace(server.URL, "//", "//user:hidden@", 1) + "?token=hidden"}, Options{})
	if err != nil {
		t.Fatal(err)
	}
	if _, err = client.Once().Do(t.Context(), patch); err == nil || !strings.Contains(err.Error(), server.URL) || strings.Contains(err.Error(), "hidden") {
		t.Errorf("got %v", err)
	}
	if _, err := New(&rest.Config{Host: "https://user:hid^den@127.0.0.1"}, Options{}); err == nil || strings.Contains(err.Error(), "hid^den") {
		t.Errorf("for an address that is no URL, got %v", err)
	}
}

func TestACureIsToldOnlyOnGivingUp(t *testing.T) {
	t.Parallel()
	client, _ := failing(t, 0, 0, "")
	pending := NotYetOr(errors.New("it has not gone"), "Check the collector")
	err := client.WithWaitTimeout(time.Millisecond).Await(t.Context(), func() error { return pending })
	if strings.Contains(pending.Error(), "Check") || err == nil || !strings.Contains(err.Error(), "it has not gone. Check the collector") {
		t.Errorf("it waits with %q, and gives up with %v", pending, err)
	}
}
