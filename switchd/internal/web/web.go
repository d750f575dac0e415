// Package web is a switch's HTTP: its health, metrics, status and page. Nothing here changes the switch.
package web

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"golang.org/x/net/netutil"

	"github.com/braid-collectives/braid/faulttol"
	"github.com/braid-collectives/braid/switchd/server"
)

const (
	maxConnections = 64 // further ones wait in the kernel
	maxHeader      = 16 << 10
	readLimit      = 5 * time.Second
	writeLimit     = 15 * time.Second
	idleLimit      = 30 * time.Second
	answerLimit    = 2 * time.Second // for the switch to give its status
)

// contentPolicy lets the page run its own script and style, and ask its own switch. Trusted types make the
// browser refuse any attempt to turn text into markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

//go:embed page
var page embed.FS

// Server serves HTTP until it is closed.
type Server struct {
	http  http.Server
	addr  net.Addr
	ended chan struct{}
}

// Listen serves at host:port what status returns.
func Listen(addr string, status func() server.Status, log *slog.Logger) (*Server, error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, err
	}
	s := &Server{addr: listener.Addr(), ended: make(chan struct{}), http: http.Server{
		Handler: handler(&sampler{take: status, patience: answerLimit}), MaxHeaderBytes: maxHeader,
		ReadTimeout: readLimit, WriteTimeout: writeLimit, IdleTimeout: idleLimit,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}}
	go func() {
		defer close(s.ended)
		if err := s.http.Serve(netutil.LimitListener(listener, maxConnections)); !errors.Is(err, http.ErrServerClosed) {
			log.Error("no longer serving HTTP", "error", err)
		}
	}()
	return s, nil
}

// Addr is where the Server listens.
func (s *Server) Addr() net.Addr { return s.addr }

// Close frees the port, and ends all connections.
func (s *Server) Close() {
	_ = s.http.Close()
	<-s.ended
}

func handler(source *sampler) http.Handler {
	mux := http.NewServeMux()
	files, _ := page.ReadDir("page") // it is embedded
	for _, file := range files {
		pattern := "GET /" + strings.Replace(file.Name(), "status.html", "{$}", 1)
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, page, "page/"+file.Name()) })
	}
	for path, serve := range map[string]func(http.ResponseWriter, *http.Request, *server.Status){
		"/healthz": serveHealth, "/metrics": newMetrics().serve, "/status.json": serveStatus, "/doctor.json": serveDiagnoses,
	} {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, r *http.Request) {
			if status := source.latest(r.Context()); status != nil {
				serve(w, r, status)
			} else {
				http.Error(w, "the switch does not answer", http.StatusServiceUnavailable)
			}
		})
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

func serveHealth(w http.ResponseWriter, _ *http.Request, status *server.Status) {
	if status.Draining {
		http.Error(w, "draining", http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, "ok\n")
}

func serveStatus(w http.ResponseWriter, _ *http.Request, status *server.Status) { serveJSON(w, status) }

func serveDiagnoses(w http.ResponseWriter, _ *http.Request, status *server.Status) {
	all := make([]faulttol.Diagnosis, len(status.Jobs))
	for i, j := range status.Jobs {
		all[i] = j.Diagnosis
	}
	serveJSON(w, all)
}

func serveJSON(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // it fails only if the client has gone
}

const (
	fetchLimit = 10 * time.Second
	maxStatus  = 256 << 20 // bytes
)

// Fetch asks the switch that serves HTTP at host:port for its status, with no proxy and no redirects.
func Fetch(ctx context.Context, addr string) (*server.Status, error) {
	if _, _, err := net.SplitHostPort(addr); err != nil {
		return nil, fmt.Errorf("%q is not host:port", addr)
	}
	ctx, cancel := context.WithTimeout(ctx, fetchLimit)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+addr+"/status.json", nil)
	if err != nil {
		return nil, fmt.Errorf("%q is not host:port", addr)
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("no answer from %s; was switchd started with --http? %w", addr, err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answers with HTTP status %d", addr, response.StatusCode)
	}
	status := new(server.Status)
	if json.NewDecoder(io.LimitReader(response.Body, maxStatus)).Decode(status) != nil || status.ID == "" {
		return nil, fmt.Errorf("what %s answers is not the status of a switch", addr)
	}
	return status, nil
}
