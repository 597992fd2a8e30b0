package testenv

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
)

// server is an HTTP server on loopback that can go away and come back at the same address.
type server struct {
	handler http.Handler
	tls     *tls.Config

	mu      sync.Mutex
	address string
	running *http.Server
	socket  net.Listener
}

// Address returns "host:port".
func (s *server) Address() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.address
}

// Start listens again after Stop.
func (s *server) Start() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running != nil {
		return nil
	}
	// While it was free, the port may have been lent to an outgoing connection.
	err := Poll(context.Background(), s.address+" to be free", func() (err error) {
		s.socket, err = net.Listen("tcp", s.address)
		return err
	})
	if err != nil {
		return err
	}
	s.address = s.socket.Addr().String()
	if s.tls != nil {
		s.socket = tls.NewListener(s.socket, s.tls)
	}
	s.running = &http.Server{Handler: s.handler, ErrorLog: log.New(io.Discard, "", 0)}
	go func(running *http.Server, socket net.Listener) { _ = running.Serve(socket) }(s.running, s.socket)
	return nil
}

// Stop cuts every connection and refuses new ones. A handler may call it.
func (s *server) Stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running != nil {
		_ = s.running.Close()
		_ = s.socket.Close() // in case Serve has not begun
		s.running = nil
	}
}
