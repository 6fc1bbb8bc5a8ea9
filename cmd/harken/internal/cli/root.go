// Package cli is the harken command: its flags, its steps and its output.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/harken/harken/cmd/harken/internal/cluster"
	"github.com/harken/harken/cmd/harken/internal/decode"
	"github.com/harken/harken/cmd/harken/internal/display"
	"github.com/harken/harken/internal/driver/props"
	"github.com/harken/harken/properties"
)

// The exit statuses besides 0.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitInterrupted = 130
)

// Run runs the command with args, until it is done or ctx ends, and returns its
// exit status. Results go to stdout, and everything else to stderr.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	a := &app{stdout: stdout, stderr: stderr}
	root := a.root()
	root.SetArgs(append([]string{}, args...)) // given nil, cobra would read os.Args
	root.SetOut(stdout)
	root.SetErr(stderr)
	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil && errors.Is(err, context.Canceled):
		a.note("interrupted")
		return exitInterrupted
	}
	fmt.Fprintln(stderr, "harken:", display.Block(err.Error(), "  "))
	if !a.started {
		fmt.Fprintf(stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
		return exitUsage
	}
	return exitFailed
}

// An app is one run of the command.
type app struct {
	stdout, stderr io.Writer
	started        bool // the command line was understood
	inProgress     bool // the terminal's last line is a progress line

	brokers []string
	config  string
	json    bool
	timeout time.Duration

	registryURL string
	decoder     *decode.Decoder // nil without a registry
	hintAtFlag  bool            // no registry is named, and the operator has yet to be told of the flag
}

func (a *app) root() *cobra.Command {
	root := parent("harken", "See what Kafka consumers are doing, and put it right",
		a.lagCommand(), a.statusCommand(), a.tailCommand(), a.uiCommand(),
		a.pauseCommand(), a.resumeCommand(), a.skipCommand(), a.setCommand(),
		parent("offsets", "Watch and reset committed offsets", a.watchCommand(), a.resetCommand()),
		parent("dlt", "Read and replay dead letters", a.listCommand(), a.showCommand(), a.replayCommand()),
	)
	root.Long = root.Short + ".\n\nIt works with any consumer group, but status, pause, resume, skip and set need\ncontainers that have a ControlTopic. Without --execute, or ui's --allow-changes,\nit changes nothing."
	root.Example = `  harken lag --brokers localhost:9092
  harken dlt list --config client.properties --topic orders-dlt
  harken ui --demo`
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		if cmd.HasSubCommands() { // the flags of a misspelt command are unknown too
			return cmp.Or(refuseCommand(cmd, cmd.Flags().Args()), err)
		}
		return err
	})
	if info, ok := debug.ReadBuildInfo(); ok {
		root.Version = info.Main.Version
	}
	flags := root.PersistentFlags()
	flags.StringSliceVar(&a.brokers, "brokers", nil, "`host:port` list, in place of bootstrap.servers in --config")
	flags.StringVar(&a.config, "config", "", "client.properties `file`, in Java's or librdkafka's names")
	flags.BoolVar(&a.json, "json", false, "print one JSON object a line")
	flags.DurationVar(&a.timeout, "timeout", 8*time.Second, "how long to wait for each answer from the cluster")
	return root
}

// parent returns a command that only holds others, and refuses a misspelt one.
func parent(use, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: use, Short: short, Args: refuseCommand,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(children...)
	return cmd
}

// refuseCommand fails if a word is left over where a command's name belongs.
func refuseCommand(cmd *cobra.Command, words []string) error {
	if len(words) == 0 {
		return nil
	}
	var names []string
	for _, c := range cmd.Commands() {
		names = append(names, c.Name())
	}
	return fmt.Errorf("unknown command %q for %q%s", words[0], cmd.CommandPath(), display.DidYouMean(words[0], names))
}

// leaf makes cmd connect and call run. The named flags are required.
func (a *app) leaf(cmd *cobra.Command, run func(context.Context, *cluster.Cluster) error, required ...string) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = cobra.NoArgs, cobra.NoFileCompletions
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := a.checkFlags(cmd, required); err != nil {
			return err
		}
		a.started = true
		c, err := a.connect(cmd)
		defer a.decoder.Close()
		if err != nil {
			return err
		}
		defer c.Close()
		return run(cmd.Context(), c)
	}
	return cmd
}

func (a *app) checkFlags(cmd *cobra.Command, required []string) error {
	for _, name := range required {
		if !cmd.Flags().Changed(name) {
			return fmt.Errorf("--%s is required", name)
		}
	}
	// An unset shell variable must not widen a replay to every letter.
	for _, name := range []string{"topic", "group", "error", "key", "as-group", "journal", "control-topic", registryFlag} {
		if f := cmd.Flags().Lookup(name); f != nil && f.Changed && f.Value.String() == "" {
			return fmt.Errorf("--%s is empty", name)
		}
	}
	if a.timeout <= 0 {
		return errors.New("--timeout must be positive")
	}
	// Some YAML would pass for properties, and lose its nesting.
	if ext := strings.ToLower(filepath.Ext(a.config)); ext == ".yml" || ext == ".yaml" {
		return fmt.Errorf("--config takes a .properties file, and %s is YAML; give --brokers host:port, or copy the connection's "+
			"settings into a client.properties, with lines such as bootstrap.servers=host:9092", a.config)
	}
	if len(a.brokers) == 0 && a.config == "" {
		return errNoBrokers
	}
	return nil
}

var errNoBrokers = errors.New("no brokers: give --brokers, or a --config file with bootstrap.servers")

func (a *app) connect(cmd *cobra.Command) (*cluster.Cluster, error) {
	var file map[string]string
	if a.config != "" {
		var err error
		if file, err = properties.Load(a.config); err != nil {
			return nil, err
		}
	}
	settings, ignored, errs := props.Translate(props.ForTool(file))
	if len(errs) > 0 {
		return nil, fmt.Errorf("%s: %w", a.config, errors.Join(errs...))
	}
	if err := a.openRegistry(cmd, file); err != nil {
		return nil, err
	}
	if a.decoder != nil {
		ignored = slices.DeleteFunc(ignored, isRegistrySetting)
	}
	if len(ignored) > 0 {
		a.note("passing over settings that only a Java client uses: %s", strings.Join(ignored, ", "))
	}
	brokers := a.brokers
	if len(brokers) == 0 {
		brokers = []string{settings["bootstrap.servers"]}
	}
	brokers = strings.Fields(strings.ReplaceAll(strings.Join(brokers, ","), ",", " "))
	if len(brokers) == 0 {
		return nil, errNoBrokers
	}
	if slices.ContainsFunc(brokers, func(b string) bool { return strings.Contains(b, "@") }) {
		return nil, errors.New("a broker's address is host:port; credentials belong in the --config file")
	}
	o := cluster.Options{Brokers: brokers, Properties: settings, Timeout: a.timeout}
	if f := cmd.Flags().Lookup("group"); f != nil {
		o.Group = f.Value.String()
	}
	return cluster.Connect(cmd.Context(), o)
}

// note tells the operator something that is not a result.
func (a *app) note(format string, args ...any) {
	a.clearProgress()
	fmt.Fprintln(a.stderr, "harken:", display.Text(fmt.Sprintf(format, args...)))
}

// progress is note for a line that the next replaces, if stderr is a terminal.
func (a *app) progress(format string, args ...any) {
	if !isTerminal(a.stderr) {
		a.note(format, args...)
		return
	}
	a.clearProgress()
	fmt.Fprint(a.stderr, "harken: ", display.Text(fmt.Sprintf(format, args...)))
	a.inProgress = true
}

func (a *app) clearProgress() {
	if a.inProgress {
		fmt.Fprint(a.stderr, "\r\x1b[K")
		a.inProgress = false
	}
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(interface{ Stat() (fs.FileInfo, error) })
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode()&fs.ModeCharDevice != 0
}
