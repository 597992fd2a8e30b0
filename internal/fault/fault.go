// Package fault sorts errors by what the caller should do about them, and collects findings.
// It owns the one mapping from error to exit code.
package fault

import (
	"errors"
	"fmt"
)

// The exit codes. 2 is left out because Go exits with it on a crash.
const (
	ExitDone    = 0
	ExitRetry   = 1
	ExitRefused = 3
	ExitUsage   = 4
)

// coded is an error that knows its exit code.
type coded interface {
	error
	Exit() int
}

type classed struct {
	error
	exit int
}

func (c classed) Exit() int     { return c.exit }
func (c classed) Unwrap() error { return c.error }

// Usagef reports bad flags or bad migration files, found before any write.
func Usagef(format string, args ...any) error {
	return classed{fmt.Errorf(format, args...), ExitUsage}
}

// Refusedf reports something that needs a person: another try would end the same way.
func Refusedf(format string, args ...any) error {
	return classed{fmt.Errorf(format, args...), ExitRefused}
}

// Retryf reports something that another try may get past, whatever the errors that it wraps say.
func Retryf(format string, args ...any) error {
	return classed{fmt.Errorf(format, args...), ExitRetry}
}

// ExitCode maps an error to the exit code. The outermost class wins, and an error with none is worth a retry.
func ExitCode(err error) int {
	if err == nil {
		return ExitDone
	}
	if c, ok := errors.AsType[coded](err); ok {
		return c.Exit()
	}
	return ExitRetry
}

type fatal struct{ error }

func (f fatal) Unwrap() error { return f.error }

// Fatal marks a refusal that ends the whole step, where one would otherwise fail its object alone.
func Fatal(err error) error {
	if err == nil {
		return nil
	}
	return fatal{err}
}

// OneObject reports whether err fails only the object at hand, so that a walk goes on to the others.
func OneObject(err error) bool {
	_, stops := errors.AsType[fatal](err)
	return !stops && ExitCode(err) == ExitRefused
}

// Fatalf reports a refusal that ends the whole step.
func Fatalf(format string, args ...any) error { return fatal{Refusedf(format, args...)} }

// EndsStep reports a refusal that is more than one object's.
func EndsStep(err error) bool { return ExitCode(err) == ExitRefused && !OneObject(err) }

type busy struct{ error }

func (b busy) Unwrap() error { return b.error }

// Busyf reports objects that others kept changing. A walk goes on past them, and another run may get through.
func Busyf(format string, args ...any) error { return busy{Retryf(format, args...)} }

// IsBusy reports whether err is one of Busyf, and not the end of the step.
func IsBusy(err error) bool {
	_, isBusy := errors.AsType[busy](err)
	_, stops := errors.AsType[fatal](err)
	return isBusy && !stops
}
