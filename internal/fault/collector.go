package fault

import "errors"

// Collector gathers the errors of work that goes on past a refusal, such as one CRD after another.
//
// Their exit code is that of the first of these classes that any of them has:
//
//  1. Damage, exit 3. A second run would not find it again, so it must not be asked for.
//  2. Retry, exit 1. Some work was not tried, so there is no verdict yet. A second run meets any refusal again.
//  3. Usage, exit 4.
//  4. Refusal, exit 3.
//
// The zero value is ready to use. It is not safe for concurrent use.
type Collector struct{ errs []error }

// Add records an error, which may be nil. It reports whether to go on, which is so after a success, a refusal
// or a busy object.
func (c *Collector) Add(err error) (goOn bool) {
	c.errs = append(c.errs, err)
	return err == nil || ExitCode(err) == ExitRefused || IsBusy(err)
}

// Err returns all that was added as one error, or nil.
func (c *Collector) Err() error { return Join(c.errs...) }

// Join is errors.Join with the exit code that a Collector would give.
func Join(errs ...error) error {
	var first error
	count := 0
	for _, err := range errs {
		if err != nil {
			count++
		}
		if precedence(err) > precedence(first) {
			first = err
		}
	}
	if count < 2 {
		return first
	}
	return classed{errors.Join(errs...), ExitCode(first)} //nolint:forbidigo // This is what gives it a class.
}

func precedence(err error) int {
	if IsDamage(err) {
		return 4
	}
	return map[int]int{ExitRetry: 3, ExitUsage: 2, ExitRefused: 1}[ExitCode(err)]
}

type damage struct{ error }

func (d damage) Unwrap() error { return d.error }

// Damagef reports a write that did harm which could not be taken back. It ends the step, and needs a person.
func Damagef(format string, args ...any) error { return damage{Fatalf(format, args...)} }

// IsDamage reports whether an error holds one of Damagef.
func IsDamage(err error) bool {
	_, ok := errors.AsType[damage](err)
	return ok
}

// Restate returns an error with another text that ends the step. It has the class of err, and wraps nothing.
func Restate(err error, text string) error {
	restated := error(fatal{classed{errors.New(text), ExitCode(err)}})
	if IsDamage(err) {
		restated = damage{restated}
	}
	return restated
}
