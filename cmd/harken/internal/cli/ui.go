package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/harken/harken/cmd/harken/internal/cluster"
	"github.com/harken/harken/cmd/harken/internal/demo"
	"github.com/harken/harken/cmd/harken/internal/display"
	"github.com/harken/harken/cmd/harken/internal/dlt"
	"github.com/harken/harken/cmd/harken/internal/oncall"
	"github.com/harken/harken/cmd/harken/internal/ui"
	"github.com/harken/harken/cmd/harken/internal/ui/access"
)

const defaultListen = "127.0.0.1:8780"

type uiOptions struct {
	ui.Config
	listen, logins, cert, key string
	controlTopics             []string
	demo                      bool
}

func (a *app) uiCommand() *cobra.Command {
	var o uiOptions
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "See groups, held-up records and dead letters in a browser",
		Long: `Serve a console that shows groups, what holds them up, and their dead letters.
With --allow-changes it also gives orders and replays letters, each after a
confirmation, and logs that. On any address but loopback it needs --logins.`,
		Example: `  harken ui --demo
  harken ui --config client.properties --allow-changes
  harken ui --config client.properties --listen :8780 --host harken.example.com --logins logins.txt`,
		PreRunE: func(*cobra.Command, []string) error {
			if o.demo && (len(a.brokers) > 0 || a.config != "" || a.registryURL != "") {
				return errors.New("--demo starts its own broker and registry; leave out --brokers, --config and --" + registryFlag)
			}
			return o.check()
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.listen, "listen", defaultListen, "the `host:port` to serve on; port 0 picks a free one")
	flags.BoolVar(&o.AllowChanges, "allow-changes", false, "let the console give orders and replay dead letters")
	flags.BoolVar(&o.demo, "demo", false, "show a small service on an embedded broker, and allow changes to it")
	flags.StringVar(&o.logins, "logins", "", "`file` with a name:password on each line, for those who may log in")
	flags.StringSliceVar(&o.Access.Hosts, "host", nil, "a `name` under which browsers reach the console, besides localhost")
	flags.StringVar(&o.cert, "tls-cert", "", "PEM `file` of a certificate, to serve HTTPS")
	flags.StringVar(&o.key, "tls-key", "", "PEM `file` of that certificate's key")
	flags.StringArrayVar(&o.controlTopics, "control-topic", nil, "`[GROUP=]TOPIC` for a group, or all groups, that have no <group>-control")
	flags.StringVar(&o.Journal, "journal", dlt.DefaultJournal, "`prefix` of the groups that record what has been replayed")
	flags.DurationVar(&o.Interval, "interval", 2*time.Second, "time between looks at the cluster")
	a.addRegistryFlag(cmd)

	connectAndServe := a.leaf(cmd, func(ctx context.Context, c *cluster.Cluster) error { return a.serveUI(ctx, c, o) }).RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		o.Operator, o.Log = oncall.Operator(), a.logger()
		if !o.demo {
			return connectAndServe(cmd, args)
		}
		d, err := demo.Start(o.Log)
		if err != nil {
			a.started = true
			return err
		}
		defer d.Close()
		a.brokers, a.registryURL = d.Brokers(), d.RegistryURL()
		o.ClusterName, o.Operator = "demo cluster", "demo"
		o.AllowChanges = o.AllowChanges || !flags.Changed("allow-changes")
		return connectAndServe(cmd, args)
	}
	return cmd
}

// check finds the mistakes in the flags, and fills in what follows from them.
func (o *uiOptions) check() error {
	host, _, err := net.SplitHostPort(o.listen)
	if err != nil {
		return fmt.Errorf("--listen takes host:port, such as %s", defaultListen)
	}
	for _, name := range o.Access.Hosts {
		if name == "" || strings.ContainsAny(name, ":/@ ") {
			return errors.New("--host takes a name alone, such as harken.example.com, with no scheme or port")
		}
	}
	o.Access.Remote = !access.IsLoopback(host)
	if _, err := netip.ParseAddr(host); err != nil && host != "" && o.Access.Remote {
		o.Access.Hosts = append(o.Access.Hosts, host)
	}
	for _, text := range o.controlTopics {
		if err := o.ControlTopics.Add(text); err != nil {
			return fmt.Errorf("--control-topic: %w", err)
		}
	}
	switch {
	case o.Access.NeedsLogin() && o.logins == "":
		return errors.New("others could reach the console at this --listen or --host, so it needs --logins, a file with a name:password on each line")
	case (o.cert == "") != (o.key == ""):
		return errors.New("--tls-cert and --tls-key go together")
	case o.Interval <= 0:
		return errors.New("--interval must be positive")
	}
	return nil
}

func (o *uiOptions) loadFiles() (err error) {
	if o.logins != "" {
		if o.Access.Logins, err = access.LoadLogins(o.logins); err != nil {
			return fmt.Errorf("--logins: %w", err)
		}
	}
	if o.cert != "" {
		certificate, err := tls.LoadX509KeyPair(o.cert, o.key)
		if err != nil {
			return fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		o.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	}
	return nil
}

func (a *app) serveUI(ctx context.Context, c *cluster.Cluster, o uiOptions) error {
	if err := o.loadFiles(); err != nil {
		return err
	}
	l, err := net.Listen("tcp", o.listen)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	o.Cluster, o.ClusterName, o.Decoder = c, cmp.Or(o.ClusterName, c.Name()), a.decoder
	if o.Access.Remote && o.TLS == nil {
		a.note("warning: passwords and records cross the network in the clear; give --tls-cert and --tls-key, or put a proxy with TLS in front")
	}
	if o.AllowChanges {
		a.note("changes are allowed, and are logged here; interrupt to end")
	} else {
		a.note("the console changes nothing without --allow-changes; interrupt to end")
	}
	if url := o.url(l.Addr().(*net.TCPAddr).AddrPort()); a.json {
		err = display.JSON(a.stdout, map[string]string{"url": url})
	} else {
		_, err = fmt.Fprintln(a.stdout, "Open", url)
	}
	if err != nil {
		return errors.Join(err, l.Close())
	}
	return ui.Serve(ctx, l, o.Config)
}

// url returns where a browser on this machine finds a console that listens at an address.
func (o *uiOptions) url(at netip.AddrPort) string {
	scheme, ip := "http", at.Addr().Unmap()
	if o.TLS != nil {
		scheme = "https"
	}
	if ip.IsUnspecified() {
		ip = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return fmt.Sprintf("%s://%v/", scheme, netip.AddrPortFrom(ip, at.Port()))
}

// logger writes to stderr, with control characters as escapes.
func (a *app) logger() *slog.Logger {
	if !a.json {
		return slog.New(slog.NewTextHandler(a.stderr, nil))
	}
	// JSON itself allows some that a terminal obeys.
	return slog.New(slog.NewJSONHandler(a.stderr, &slog.HandlerOptions{ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
		if text := attr.Value.String(); display.Text(text) != text {
			attr.Value = slog.StringValue(display.Text(text))
		}
		return attr
	}}))
}
