// Command standin plays the containers that the tests in real pods need beside upgrade.
//
//	standin                    waits for a signal, as a pod's sandbox does
//	standin -istio DELAY       a proxy that speaks on Istio's ports, and carries the traffic to the API server
package main

import (
	"context"
	"flag"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

func main() {
	delay := flag.Duration("istio", 0, "be a proxy that takes this long to start")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	if *delay > 0 {
		go istio(*delay, stop)
	}
	<-ctx.Done()
}

// istio listens nowhere for half the delay, and is not ready for the other half.
func istio(delay time.Duration, quit func()) {
	var ready atomic.Bool
	time.Sleep(delay / 2)

	status := http.NewServeMux()
	status.HandleFunc("GET /healthz/ready", func(w http.ResponseWriter, _ *http.Request) {
		if !ready.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	agent := http.NewServeMux()
	agent.HandleFunc("POST /quitquitquit", func(w http.ResponseWriter, r *http.Request) {
		if host, _, _ := net.SplitHostPort(r.RemoteAddr); !net.ParseIP(host).IsLoopback() {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		log.Print("told to quit")
		time.AfterFunc(100*time.Millisecond, quit)
	})
	go func() { log.Fatal(http.ListenAndServe(":15021", status)) }()
	go func() { log.Fatal(http.ListenAndServe(":15020", agent)) }()

	outbound, err := net.Listen("tcp", "127.0.0.1:15001")
	if err != nil {
		log.Fatal(err)
	}
	time.AfterFunc(delay/2, func() { ready.Store(true) })
	var first sync.Once
	for {
		client, err := outbound.Accept()
		if err != nil {
			log.Fatal(err)
		}
		if !ready.Load() {
			log.Print("dialled too early")
			_ = client.Close()
			continue
		}
		first.Do(func() { log.Print("carrying traffic") })
		go forward(client)
	}
}

func forward(client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT")))
	if err != nil {
		log.Print(err)
		return
	}
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
}
