package gate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/upgrade/upgrade/internal/conversion/webhook"
)

// route is a Direct whose dials fail with cause while down says so.
func route(cause error, down func() bool) (*Direct, *int) {
	dials := 0
	return &Direct{timeout: 4 * time.Minute, grace: 10 * time.Second, dial: func(context.Context) (*webhook.Client, error) {
		dials++
		time.Sleep(time.Millisecond)
		if down() {
			return nil, fmt.Errorf("%w: %w", webhook.ErrUnreachable, cause)
		}
		return &webhook.Client{}, nil
	}}, &dials
}

var refusedConnection = &net.OpError{Op: "dial", Err: errors.New("connection refused")}

func succeed(*webhook.Client) error { return nil }

func TestWhichOutagesTheDirectRouteWaitsOut(t *testing.T) {
	for name, c := range map[string]struct {
		cause       error
		outage      time.Duration
		forEveryone bool
		passes      bool
	}{
		"a brief one":     {refusedConnection, 5 * time.Second, false, true},
		"a cut handshake": {io.EOF, 5 * time.Second, false, true},
		"a long one that the API server meets too":     {refusedConnection, 2 * time.Minute, true, true},
		"a long one that the API server does not meet": {refusedConnection, 2 * time.Minute, false, false},
		"a certificate that is not trusted":            {webhook.ErrUntrusted, time.Second, false, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			end := time.Now().Add(c.outage)
			d, _ := route(c.cause, func() bool { return time.Now().Before(end) })
			viaServer := func() error {
				if c.forEveryone {
					time.Sleep(time.Until(end))
				}
				return nil
			}
			if failure, err := d.Do(t.Context(), viaServer, succeed); err != nil || (failure == nil) != c.passes {
				t.Errorf("%s: got %v and %v", name, failure, err)
			}
			time.Sleep(time.Until(end) + time.Second)
			if failure, err := d.Do(t.Context(), viaServer, succeed); err != nil || failure != nil {
				t.Errorf("%s: after the outage, got %v and %v", name, failure, err)
			}
		})
	}
}

func TestWithNoRouteOnlyTheFirstObjectWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, dials := route(refusedConnection, func() bool { return true })
		var afterFirst int
		for i := range 1000 {
			if failure, err := d.Do(t.Context(), func() error { return nil }, succeed); err != nil || !errors.Is(failure, webhook.ErrUnreachable) {
				t.Fatalf("got %v and %v", failure, err)
			}
			if i == 0 {
				afterFirst = *dials
			}
		}
		if *dials != afterFirst {
			t.Errorf("%d more dials in no time", *dials-afterFirst)
		}
	})
}

func TestAConnectionThatFailsLaterIsDialledAgain(t *testing.T) {
	d, dials := route(nil, func() bool { return false })
	failure, err := d.Do(t.Context(), nil, func(*webhook.Client) error {
		if *dials == 1 {
			return webhook.ErrUnreachable
		}
		return nil
	})
	if failure != nil || err != nil || *dials != 2 {
		t.Errorf("got %v and %v after %d dials", failure, err, *dials)
	}
}
