package soak

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/upgrade/upgrade/internal/testenv"
)

const (
	lockTTL = 4 * time.Second
	// After signalledRuns, runs meet only the faults of the network, so that every seed ends.
	signalledRuns = 3
	mostRuns      = 15
	runTimeout    = 4 * time.Minute
)

// alarm is a fault that waits for a number of writes.
type alarm struct {
	writes int
	ring   func()
}

// afterWrites calls ring as one of the next writes passes the proxy: before the server has it, or after.
func (s *scenario) afterWrites(within int, ring func()) {
	writes := 1 + s.roll(within)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.alarms = append(s.alarms, alarm{writes, ring})
}

func (s *scenario) dueAlarms(request testenv.Request) (due []func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests++
	if !request.Writes() || strings.Contains(request.Path, "/leases") {
		return nil
	}
	for i := range s.alarms {
		if s.alarms[i].writes--; s.alarms[i].writes == 0 {
			due = append(due, s.alarms[i].ring)
		}
	}
	s.alarms = slices.DeleteFunc(s.alarms, func(a alarm) bool { return a.writes == 0 })
	return due
}

// meddle decides the fate of one request.
func (s *scenario) meddle(ctx context.Context, request testenv.Request) (action testenv.Action) {
	if due := s.dueAlarms(request); len(due) > 0 {
		action.After = func() {
			for _, ring := range due {
				ring()
			}
		}
		if s.roll(2) == 0 {
			action.After()
			return testenv.Action{DropBefore: s.roll(2) == 0}
		}
		return action
	}
	if request.Writes() && s.roll(5) == 0 {
		s.rival.interfere(ctx, request)
	}
	fault := ""
	switch roll := s.roll(100); {
	case roll < 2:
		fault, action.DropBefore = "request dropped", true
	case roll < 4 || roll < 9 && request.Writes():
		fault, action.DropAfter = "answer dropped", true
	case roll < 11:
		fault, action.Delay = "delay", time.Duration(s.roll(300))*time.Millisecond
	case roll < 13:
		fault, action.Status, action.RetryAfter = "429", http.StatusTooManyRequests, s.roll(8)/7
	case roll < 15:
		fault, action.Status = "500", http.StatusInternalServerError
	case roll < 40 && request.Query.Has("continue"):
		fault, action.Status = "410", http.StatusGone
	default:
		return action
	}
	s.count(fault)
	return action
}

// play runs the set until it exits 0, and checks the result.
func (s *scenario) play(ctx context.Context) {
	s.proxy.Hook(func(request testenv.Request) testenv.Action { return s.meddle(ctx, request) })
	var background sync.WaitGroup
	s.afterWrites(30, func() {
		s.count("webhook restart")
		s.w.Webhook.Stop()
		background.Go(func() {
			time.Sleep(time.Duration(100+s.roll(900)) * time.Millisecond)
			if err := s.w.Webhook.Start(); err != nil {
				s.violate("the webhook did not come back: %v", err)
			}
		})
	})
	var runners sync.WaitGroup
	for runner := range 1 + s.roll(2) {
		if runner > 0 {
			s.count("second runner")
		}
		runners.Go(func() { s.runUntilDone(ctx, runner) })
	}
	runners.Wait()
	s.proxy.Hook(nil)
	background.Wait()
	s.judge(ctx, whenAllEnded)
}

func (s *scenario) runUntilDone(ctx context.Context, runner int) {
	for run := range mostRuns {
		command := s.set.Command("run", "--lock-ttl", lockTTL.String(), "--timeout", runTimeout.String())
		command.Path = s.binary
		process, err := s.env.StartProcess(command)
		if err != nil {
			s.violate("starting a run: %v", err)
			return
		}
		if run < signalledRuns {
			s.afterWrites(70, s.signaller(process))
		}
		result := process.Wait()
		s.mu.Lock()
		s.runs = append(s.runs, fmt.Sprintf("--- runner %d, run %d: exit %d %s\n%s", runner, run, result.Code, result.Report.Error, result.Stderr))
		s.mu.Unlock()
		switch result.Code {
		case 0:
			s.judge(ctx, "when a run exited 0")
			return
		case 1, -1:
		default:
			s.violate("a passing fault ended a run with exit %d: %s", result.Code, result.Report.Error)
			return
		}
	}
	s.violate("%d runs did not finish the set", mostRuns)
}

func (s *scenario) signaller(process *testenv.Process) func() {
	kind := []string{"SIGKILL", "SIGKILL", "SIGTERM", "SIGSTOP"}[s.roll(4)]
	return func() {
		select {
		case <-process.Done():
			return
		default:
		}
		s.count(kind)
		switch kind {
		case "SIGKILL":
			process.Signal(syscall.SIGKILL)
		case "SIGTERM":
			process.Signal(syscall.SIGTERM)
		default:
			process.Signal(syscall.SIGSTOP)
			// Some outlast the time limit of a jq program too.
			time.AfterFunc(lockTTL+time.Duration(3+4*s.roll(2))*time.Second, func() { process.Signal(syscall.SIGCONT) })
		}
	}
}
