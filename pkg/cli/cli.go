// Package cli is the whole command line of upgrade, for an operator to ship over its own embedded migrations
// and Go edits. It is the only package that prints.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/job/sidecar"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/runner"
	"github.com/upgrade/upgrade/pkg/report"
	"github.com/upgrade/upgrade/pkg/upgrade"
)

// Options make the command line an operator's own. With the zero value it is the stock program.
type Options struct {
	// Name is the default of --name.
	Name string
	// Migrations is used unless --dir is given. It is read as upgrade.Run reads its file system.
	Migrations fs.FS
	// Funcs are the edits that migrations call with `func: name`.
	Funcs map[string]upgrade.Func
}

// Main runs the command in os.Args and returns its exit code. It handles SIGINT and SIGTERM meanwhile.
func Main(options Options) int {
	a := newApp(options, os.Stdin, os.Stdout, os.Stderr)
	ctx, stop := onSignal()
	defer stop()
	return a.execute(ctx, os.Args[1:])
}

// onSignal returns a context that a signal ends. A second signal ends the process.
func onSignal() (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		defer signal.Stop(signals)
		select {
		case received := <-signals:
			cancel(fault.Retryf("stopped by a signal (%s). Run again to go on", received))
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(nil) }
}

// app is one run of the program.
type app struct {
	options        Options
	stdin          io.Reader
	stdout, stderr io.Writer
	log            *slog.Logger
	progress       kube.Progress

	flags    flags
	findings fault.Findings
	report   report.Report
	proxies  sidecar.Proxies
	// runner is set once a command has a cluster.
	runner *runner.Runner

	// command is the one that was asked for, or the root.
	command *cobra.Command
	// started says that the flags were accepted, and the command began.
	started bool
	// render prints the command's results as text, ahead of the findings.
	render func(*printer)
	// ownsStdout says that the command has printed what it is for, and that no report may follow there.
	ownsStdout bool
}

func newApp(options Options, stdin io.Reader, stdout, stderr io.Writer) *app {
	return &app{options: options, stdin: stdin, stdout: stdout, stderr: stderr}
}

// exitWith passes on the exit code of another program, with nothing to print.
type exitWith int

func (e exitWith) Error() string { return fmt.Sprintf("the command exited with %d", int(e)) }
func (e exitWith) Exit() int     { return int(e) }

// execute is the frame around every command. Whichever way that ends, the sidecar is told and the outcome printed.
func (a *app) execute(ctx context.Context, args []string) int {
	root := a.newRoot()
	root.SetArgs(args)
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	a.startLog()

	err := kube.Safely(func() (err error) {
		a.command, err = root.ExecuteContextC(ctx)
		return err
	})()
	if err == nil && !a.started {
		return fault.ExitDone // Help, or a completion.
	}
	if a.command == nil {
		a.command = root
	}
	if !a.started {
		err = fault.Usagef("%w\nSee `%s --help`", err, a.command.CommandPath())
		a.salvageFlags(args)
		a.startLog()
		if mayBeJob(a.command) {
			_ = a.findSidecars() // The error at hand comes first.
		}
	}
	err = runner.Conclude(&a.report, &a.findings, a.flags.strict, a.concludeAccepting(err))
	// Whatever needs the network comes before the proxy is told to quit.
	if a.runner != nil {
		a.runner.End(ctx, a.command.Name() == "run", err)
	}
	a.tellPod(ctx)
	a.proxies.Quit(ctx, a.log, &a.findings)
	a.report.Findings = a.findings.List()
	if _, passedOn := errors.AsType[exitWith](err); passedOn && !a.flags.isData() {
		a.report.Error = ""
	}
	if printErr := a.print(); printErr != nil && err == nil {
		a.log.Error("the results could not be written", "cause", printErr.Error())
		return fault.ExitRetry
	}
	return a.report.ExitCode
}

func (a *app) newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "upgrade",
		Short: "Finish a Kubernetes operator upgrade",
		Long: `upgrade finishes a Kubernetes operator upgrade. It waits until the cluster can be used, proves that
conversion between versions loses nothing, and runs each pending migration once.

Every flag can also be set in the environment: --wait-timeout is UPGRADE_WAIT_TIMEOUT.

Exit codes: 0 done; 1 could not finish now, so try again; 3 needs a person; 4 bad flags or files.`,
		Example: `  upgrade plan --name widgets -n widgets-system
  upgrade run --name widgets -n widgets-system
  upgrade storage widgets.example.com`,
		SilenceErrors: true, SilenceUsage: true, DisableAutoGenTag: true,
		Version: versionLine(),
	}
	root.SetVersionTemplate("{{.Version}}\n")
	root.Flags().Bool("version", false, "print the version")
	a.flags.addOutput(root.PersistentFlags())
	root.AddCommand(
		a.runCommand(), a.planCommand(), a.statusCommand(), a.verifyCommand(), a.storageCommand(), a.checkCommand(), a.applyCommand(),
		a.auditCommand(), a.diffCommand(), a.filesCommand(), a.testCommand(), a.undoCommand(), a.restoreCommand(),
		a.markCommand(), a.waitCommand(), a.manifestsCommand(), a.versionCommand(),
	)
	root.InitDefaultCompletionCmd()
	for _, command := range root.Commands() {
		if command.Name() == "completion" {
			command.Example = "  source <(upgrade completion bash)\n  upgrade completion zsh > \"${fpath[1]}/_upgrade\""
		}
	}
	return root
}

// trait is something that a command declares of itself, for the frame to act on.
type trait string

const (
	// byHand marks a command that is seldom a Job's.
	byHand trait = "by-hand"
	// alwaysWrites marks a command that writes to the cluster and has no --dry-run.
	alwaysWrites trait = "always-writes"
)

func (t trait) of(command *cobra.Command) bool { return command.Annotations[string(t)] != "" }

// traits makes a command's Annotations.
func traits(list ...trait) map[string]string {
	annotations := map[string]string{}
	for _, t := range list {
		annotations[string(t)] = "true"
	}
	return annotations
}

// action makes the body of a command. By the time that it runs, flags are complete and the timeout has begun.
func (a *app) action(body func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		if err := fromEnvironment(command.Flags()); err != nil {
			return err
		}
		if err := refuseDryRun(command); err != nil {
			return err
		}
		a.command = command
		a.startLog()
		if mayBeJob(command) {
			if err := a.findSidecars(); err != nil {
				return err
			}
		}
		a.started = true
		ctx := command.Context()
		if a.flags.timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeoutCause(ctx, a.flags.timeout, fault.Retryf("the --timeout of %s ran out. Run again to go on", a.flags.timeout))
			defer cancel()
		}
		return body(ctx, args)
	}
}

func (a *app) findSidecars() (err error) {
	settings := a.flags.sidecar
	settings.Getenv, settings.ByHand = os.Getenv, byHand.of(a.command)
	a.proxies, err = sidecar.Find(settings)
	return err
}

// needs asks for at least one argument, and says what that is.
func needs(what string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			return fmt.Errorf("an argument is missing: name %s", what)
		}
		return nil
	}
}
