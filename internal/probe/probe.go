// Package probe serves the health probes of a container or a service over HTTP.
package probe

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path"
)

// Handler answers by the last element of a request's path.
func Handler[Status any](live, ready func() error, status func() Status) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			w.Header().Set("Allow", "GET, HEAD")
			http.Error(w, "use GET", http.StatusMethodNotAllowed)
			return
		}
		switch path.Base(r.URL.Path) {
		case "live", "livez":
			answer(w, live())
		case "ready", "readyz":
			answer(w, ready())
		case "status":
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(status()) // it fails only if the client has gone
		default:
			http.Error(w, "not found; the path must end in /live, /ready or /status", http.StatusNotFound)
		}
	})
}

func answer(w http.ResponseWriter, err error) {
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	fmt.Fprintln(w, "ok")
}
