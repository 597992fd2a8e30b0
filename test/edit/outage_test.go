package edit

import (
	"io"
	"net"
	"testing"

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
