package cli

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/upgrade/upgrade/internal/fault"
)

func (a *app) waitCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "wait [-- COMMAND [ARG...]]",
		Short: "Wait until the cluster can be used, and then run a command",
		Long: `Wait returns once the sidecar, the API server and each --wait-for are ready. A workload is ready when its rollout is
complete and no old pod is left; a CRD when its conversion webhook answers.

With a command, it runs that, passes signals on to it, and exits with its code. Either way it ends by asking the sidecar
to quit, unless --sidecar-no-quit is given.`,
		Example: `  upgrade wait -n widgets-system --wait-for deployment/widget-webhook --wait-for crd/widgets.example.com
  upgrade wait -- /my-job --flag`,
		Args: func(command *cobra.Command, args []string) error {
			if len(args) > 0 && command.ArgsLenAtDash() != 0 {
				return fault.Usagef("%q is not a flag. Put a command after --, and what to wait for in --wait-for", args[0])
			}
			return nil
		},
		RunE: a.action(a.wait),
	}
	a.flags.addCluster(command.Flags())
	return command
}

func (a *app) wait(ctx context.Context, args []string) error {
	if len(args) > 0 {
		if _, err := exec.LookPath(args[0]); err != nil {
			return fault.Usagef("the command cannot be run: %w. Check its path; the stock image has no shell and no other program", err)
		}
	}
	r, err := a.connect(ctx)
	if err == nil {
		err = r.Wait(ctx)
	}
	if err != nil {
		return err
	}
	if len(args) > 0 {
		return a.runChild(ctx, args)
	}
	a.render = func(p *printer) { p.linef("Ready.") }
	return nil
}

// runChild runs another program in our place, as far as its caller can tell.
func (a *app) runChild(ctx context.Context, args []string) error {
	const grace = 10 * time.Second
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT)
	defer signal.Stop(signals)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	child := exec.Command(args[0], args[1:]...)
	child.Stdin, child.Stdout, child.Stderr = a.stdin, a.stdout, a.stderr
	if err := child.Start(); err != nil {
		return fault.Usagef("the command cannot be run: %w", err)
	}
	a.ownsStdout = true
	ended := make(chan error, 1)
	go func() { ended <- child.Wait() }()

	var timedOut error
	for done := ctx.Done(); ; {
		select {
		case received := <-signals:
			_ = child.Process.Signal(received) // It may have just ended.
		case <-done:
			// A signal ends the outer context too, and has been passed on. What to make of it is up to the command.
			if done = nil; a.command.Context().Err() == nil {
				timedOut = context.Cause(ctx)
				_ = child.Process.Signal(syscall.SIGTERM)
				time.AfterFunc(grace, func() { _ = child.Process.Kill() })
			}
		case err := <-ended:
			if timedOut != nil {
				return timedOut
			}
			return exitOf(err)
		}
	}
}

// exitOf gives a program's exit code as a shell does.
func exitOf(err error) error {
	exit, ok := errors.AsType[*exec.ExitError](err)
	if !ok {
		return err
	}
	if status, ok := exit.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return exitWith(128 + int(status.Signal()))
	}
	return exitWith(exit.ExitCode())
}
