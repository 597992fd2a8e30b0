package fault

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func TestThePrecedenceOfErrorsDoesNotDependOnTheirOrder(t *testing.T) {
	refused, signal, usage := Refusedf("refused"), Retryf("signal"), Usagef("flag")
	damaged := fmt.Errorf("Widget a: %w", Damagef("lost"))
	for _, c := range []struct {
		a, b error
		exit int
	}{
		{nil, nil, ExitDone},
		{refused, nil, ExitRefused},
		{refused, Fatalf("fatal"), ExitRefused},
		{refused, signal, ExitRetry},
		{refused, errors.New("no class"), ExitRetry},
		{refused, usage, ExitUsage},
		{usage, signal, ExitRetry},
		{damaged, signal, ExitRefused},
		{Join(refused, signal), refused, ExitRetry},
		{Join(signal, damaged), signal, ExitRefused},
	} {
		for _, joined := range []error{Join(c.a, c.b), Join(c.b, c.a)} {
			if got := ExitCode(joined); got != c.exit {
				t.Errorf("%q: exit %d, want %d", joined, got, c.exit)
			}
			for _, part := range []error{c.a, c.b} {
				if part != nil && (!errors.Is(joined, part) || !strings.Contains(joined.Error(), part.Error())) {
					t.Errorf("%q has lost %q", joined, part)
				}
			}
		}
	}
}

func TestACollectorGoesOnOnlyPastRefusals(t *testing.T) {
	var c Collector
	if !c.Add(nil) || c.Err() != nil || !c.Add(Refusedf("one object")) || !c.Add(Fatalf("one CRD")) {
		t.Error("it stopped at a success or a refusal")
	}
	if c.Add(Retryf("signal")) || ExitCode(c.Err()) != ExitRetry || OneObject(c.Err()) {
		t.Errorf("it went on past a signal, or lost its class: %v", c.Err())
	}
}
