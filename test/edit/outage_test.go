package edit

import (
	"io"
	"net"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
)

// An edit at v1 asks the webhook directly whether it keeps what only v2 has.
func TestABriefOutageOfTheDirectRouteSkipsNoCheck(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		webhook testenv.Converter
		keys    string
		exit    int
	}{
		"a sound webhook passes":                 {kit.Stashing("v2", "tier"), "", 0},
		"a lossy one is refused, unverified too": {testenv.ConvertWidget, "    unverified: true\n", 3},
	} {
		t.Run(name, func(t *testing.T) {
			r := kit.NewRelease(t, kit.WithSpecField("v2", "tier", kit.StringField), 0)
			r.Webhook.Serve(c.webhook)
			r.Create("v2", "x-new", "{replicas: 2, tier: gold}")
			set := r.Migration(kit.Editing(kit.PauseWidget) + c.keys)

			set.Run("run", "--webhook-url=https://"+forwardAfter(t, 2, r.Webhook.Address())).Want(t, c.exit)
			r.WantSpec(1, "tier", "gold")
		})
	}
}

// forwardAfter returns the address of a port-forward that cuts its first connections.
func forwardAfter(t *testing.T, cut int, target string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for ; ; cut-- {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", target)
			if err != nil {
				_ = client.Close()
				continue
			}
			forwards := cut <= 0
			pipe := func(to, from net.Conn) {
				if forwards {
					_, _ = io.Copy(to, from)
				}
				_ = to.Close()
			}
			go pipe(client, server)
			go pipe(server, client)
		}
	}()
	return listener.Addr().String()
}

func TestHarmThatStaysIsReportedThoughASignalStopsAnotherObject(t *testing.T) {
	env, w := kit.WithWidgets(t, 2)
	env.Mutate(w.Rule(), func(a testenv.Admission) error {
		if !a.DryRun && a.Object != nil && a.Object.Name() == "w-0000" {
			delete(a.Object.Map("spec"), "note")
		}
		return nil
	})
	set := w.Set(map[string]string{"0001_a.yaml": kit.Editing(kit.PauseWidget)})
	puttingBack, signalled := make(chan struct{}), make(chan struct{})
	var writes atomic.Int32
	kit.Proxied(env, set).Hook(func(request testenv.Request) testenv.Action {
		switch {
		case !kit.WritesWidget(request):
		case strings.HasSuffix(request.Path, "w-0001"):
			return testenv.Action{Delay: time.Minute}
		case writes.Add(1) == 2:
			close(puttingBack)
			<-signalled
			return testenv.Action{Delay: 500 * time.Millisecond}
		}
		return testenv.Action{}
	})
	process := set.Start("run")
	kit.AwaitDuring(t, process, puttingBack)
	process.Signal(syscall.SIGTERM)
	close(signalled)
	process.Wait().Want(t, 3, "w-0000", ".spec.note", "Restore the object from a backup")
}
