package ui

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"time"
)

//go:embed templates assets
var files embed.FS

// A handler answers a request. Its error is shown as a page too.
type handler func(*http.Request) (response, error)

// A response is a redirect or a view.
type response interface {
	send(*console, http.ResponseWriter, *http.Request)
}

func (c *console) serve(h handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var answer response
		err := r.ParseForm()
		if err != nil {
			err = badRequest("The request cannot be read, or has more than %d KiB: %v", maxRequest>>10, err)
		} else {
			answer, err = h(r)
		}
		if err != nil {
			answer = c.problemView(r, err)
		}
		answer.send(c, w, r)
	}
}

// A redirect is a path on the console.
type redirect string

func (to redirect) send(_ *console, w http.ResponseWriter, r *http.Request) {
	http.Redirect(w, r, string(to), http.StatusSeeOther)
}

// A section is one of the links at the top of every page.
type section string

const (
	inGroups      section = "groups"
	inDeadLetters section = "dead-letters"
	inChanges     section = "changes"
)

type link struct{ Text, URL string }

// A page is what every view has.
type page struct {
	template string
	status   int // 0 means 200

	Title   string
	Section section
	// Trail leads from the section down to the page, which it leaves out.
	Trail []link
	// Refresh is the time until the page updates itself. Zero means never.
	Refresh time.Duration
}

// A view is a page with the data for its template.
type view[T any] struct {
	page
	Data T

	Cluster, Login string
	AllowChanges   bool
}

func newView[T any](p page, data T) response { return view[T]{page: p, Data: data} }

func (v view[T]) send(c *console, w http.ResponseWriter, r *http.Request) {
	v.Cluster, v.Login, v.AllowChanges = c.ClusterName, c.Access.Login(r), c.AllowChanges
	var html bytes.Buffer
	if err := c.pages[v.template].Execute(&html, v); err != nil {
		c.Log.Error("cannot write a page", "page", v.template, "error", err)
		http.Error(w, "This page cannot be shown. The console's log says why.", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(max(v.status, http.StatusOK))
	_, _ = html.WriteTo(w) // it fails only if the browser has gone
}

// pages are the templates by name, each inside the layout.
type pages map[string]*template.Template

func parsePages() pages {
	layout := template.Must(template.New("layout.html").Funcs(templateFuncs).ParseFS(files, "templates/layout.html", "templates/parts.html"))
	names, _ := fs.Glob(files, "templates/pages/*.html") // it refuses only a malformed pattern
	all := pages{}
	for _, name := range names {
		all[strings.TrimSuffix(path.Base(name), ".html")] = template.Must(template.Must(layout.Clone()).ParseFS(files, name))
	}
	return all
}

// assetTypes does not leave the types to the system's table, which on Windows may call a script plain text.
var assetTypes = map[string]string{".css": "text/css; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".svg": "image/svg+xml"}

func serveAsset(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	content, err := files.ReadFile("assets/" + name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", cmp.Or(assetTypes[path.Ext(name)], "text/plain; charset=utf-8"))
	w.Header().Set("Cache-Control", "no-cache")
	w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
}

// Back returns the last link of a page's Trail, which must have one.
func (p page) Back() link { return p.Trail[len(p.Trail)-1] }
