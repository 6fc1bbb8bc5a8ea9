package ui_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
)

func TestWithoutAllowChangesOnlyPlansAreMade(t *testing.T) {
	t.Parallel()
	b := shop(t, numberedLetters(2)...)
	c := open(t, b)
	c.get("/groups/billing/pause").is(http.StatusOK, "Read-only", "New order pause everything", "--allow-changes").lacks("<button class")
	plan := c.post(letters+"/plan", "").becomes("Replay 2 letters?", "--allow-changes").lacks("/start")

	digest := open(t, b, "--allow-changes").get("/groups/billing/pause").first(`name="plan" value="([^"]*)"`)
	c.post("/groups/billing/pause", "plan="+digest).is(http.StatusForbidden, "--allow-changes")
	c.post(plan.path+"/start", "").is(http.StatusForbidden, "--allow-changes")
	expect.Equal(t, "the orders written", len(b.Read("billing-control")), 0)
	expect.List(t, "the letters sent", replayed(b))
}

func TestOtherSitesAndUnconfirmedOrdersAreRefused(t *testing.T) {
	t.Parallel()
	b := shop(t)
	c := open(t, b, "--allow-changes")
	plan := c.get("/groups/billing/pause")
	expect.Text(t, plan.header.Get("Content-Security-Policy"), "default-src 'none'", "script-src 'self';", "frame-ancestors 'none'")
	c.post("/groups/billing/pause", "").is(http.StatusConflict, "Nothing was changed")
	for _, header := range []http.Header{
		{"Sec-Fetch-Site": {"cross-site"}, "Sec-Fetch-Dest": {"document"}},
		{"Sec-Fetch-Site": {"same-site"}, "Sec-Fetch-Dest": {"document"}},
		{"Origin": {"https://other.example"}},
		{"Origin": {"null"}},
	} {
		c.header = header
		plan.confirm().is(http.StatusForbidden, "another site")
		c.get("/").is(http.StatusOK) // a link in an alert works
	}
	c.header = http.Header{"Sec-Fetch-Site": {"cross-site"}, "Sec-Fetch-Dest": {"script"}}
	c.get("/").is(http.StatusForbidden, "another site")
	for host, status := range map[string]int{
		"other.example": 403, "localhost.other.example:80": 403, "127.0.0.1.other.example": 403, "192.0.2.1:8780": 403,
		"LOCALHOST:9000": 200, "[::1]:9000": 200,
	} {
		c.header = http.Header{"Host": {host}}
		c.get("/").is(status)
	}
	expect.Equal(t, "the orders written", len(b.Read("billing-control")), 0)
}

func TestAnOrderUnderWayIsWrittenAndLoggedBeforeTheConsoleEnds(t *testing.T) {
	t.Parallel()
	b := shop(t)
	c := open(t, b, "--allow-changes")
	form := url.Values{"plan": {c.get("/groups/billing/pause").first(`name="plan" value="([^"]*)"`)}}
	confirmation, err := http.NewRequestWithContext(t.Context(), http.MethodPost, c.url+"/groups/billing/pause", strings.NewReader(form.Encode()))
	expect.NoError(t, err)
	confirmation.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	sends := b.Inject(kafkatest.Fault{On: kafkatest.OnProduce, Hold: true})
	go func() {
		defer sends.Clear() // once the console has hung up
		if response, err := c.client.Do(confirmation); err == nil {
			t.Error("the console answered", response.Status, response.Body.Close())
		}
	}()
	sends.Wait(1)
	c.stop()
	expect.Text(t, c.log.String(), `msg="order written"`)
}

func TestARequestWhoseBodyNeverComesLosesItsConnection(t *testing.T) {
	t.Parallel()
	c := open(t, shop(t), "--logins", file(t, "first:"+rand.Text()))
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(c.url, "http://"))
	expect.NoError(t, err)
	expect.NoError(t, conn.SetDeadline(time.Now().Add(testbed.Patience)))
	_, err = io.WriteString(conn, "POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 10\r\n\r\n")
	expect.NoError(t, err)
	_, err = io.ReadAll(conn)
	expect.NoError(t, errors.Join(err, conn.Close()))
}

func TestANameCannotSteerTheTerminalThroughTheLog(t *testing.T) {
	t.Parallel()
	b := shop(t)
	for _, form := range []string{"--json=false", "--json"} {
		c := open(t, b, "--allow-changes", "--control-topic", "billing-control", form)
		c.get("/groups/" + url.PathEscape("a\x1b\u009b\u202e\nb") + "/pause").confirm().is(http.StatusOK)
		if log := c.log.String(); !strings.Contains(log, `u009b`) || strings.ContainsAny(log, "\x1b\u009b\u202e") || strings.Contains(log, "\nb") {
			t.Errorf("want the name in escapes in: %q", log)
		}
	}
}

// certificate returns the files of a certificate for 127.0.0.1 and its key, and a pool that trusts it.
func certificate(t *testing.T) (certFile, keyFile string, pool *x509.CertPool) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	expect.NoError(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{{127, 0, 0, 1}}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	expect.NoError(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	expect.NoError(t, err)
	cert, pool := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), x509.NewCertPool()
	pool.AppendCertsFromPEM(cert)
	return file(t, string(cert)), file(t, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))), pool
}

func TestBeyondLoopbackEveryRequestNeedsALogin(t *testing.T) {
	t.Parallel()
	password := rand.Text()
	cert, key, pool := certificate(t)
	c := open(t, shop(t), "--allow-changes", "--listen", "0.0.0.0:0", "--host", "harken.example",
		"--logins", file(t, "# on call\r\nfirst:"+password+"\r\nsecond:"+rand.Text()), "--tls-cert", cert, "--tls-key", key)
	c.client.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: pool}}
	logIn := func(login string) {
		c.header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(login)))
	}

	for _, path := range []string{"/", "/assets/console.js", "/topics/orders/0/0?payload=show", "/nowhere"} {
		expect.Text(t, c.get(path).is(http.StatusUnauthorized, "--logins").header.Get("WWW-Authenticate"), "Basic")
	}
	for _, login := range []string{"first:wrong", "second:" + password, password + ":", ":"} {
		logIn(login)
		c.get("/").is(http.StatusUnauthorized)
	}
	logIn("first:" + password)
	c.get("/groups/billing/pause").confirm().is(http.StatusOK, "by first")
	c.await("/groups/billing", "ago by first")
	for host, status := range map[string]int{"harken.example": 200, "192.0.2.1:8780": 200, "other.example": 403} {
		c.header.Set("Host", host)
		c.get("/").is(status)
	}
	if log := c.log.String(); !containsAll(log, []string{"by=first", "login refused"}) || strings.Contains(log, password) {
		t.Errorf("want the author and the refusals, and not the password, in:\n%s", log)
	}
}

func TestAConsoleThatCannotStartSaysWhy(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]string{
		"":                          "no brokers",
		"--listen :8780":            "needs --logins",
		"--listen 0.0.0.0:8780":     "needs --logins",
		"--demo --listen [::]:8780": "needs --logins",
		"--host harken.example":     "needs --logins",
		"--host https://h.example":  "a name alone",
		"--listen 8780":             "host:port",
		"--tls-cert c.pem":          "go together",
		"--interval 0s":             "must be positive",
		"--control-topic g=":        "want TOPIC or GROUP=TOPIC",
		"--demo --config c":         "leave out --brokers, --config",

		"--control-topic a --control-topic b": "only one topic",
	} {
		expect.Text(t, harken(t, 2, strings.Fields("ui "+line)...), want)
	}
	b := shop(t)
	failure := func(flags ...string) string {
		return harken(t, 1, append([]string{"ui", "--brokers", b.Addrs()[0], "--timeout", "1m"}, flags...)...)
	}
	expect.Text(t, failure("--listen", b.Addrs()[0]), "choose another address with --listen")
	if told := failure("--logins", file(t, "first:hunter2")); !strings.Contains(told, "line 1: a password needs at least 16") || strings.Contains(told, "hunter2") {
		t.Errorf("want the line and not its password in: %s", told)
	}
	expect.Text(t, failure("--logins", file(t, strings.Repeat("#", 65<<10))), "which is the limit")
}
