package runner

import (
	"log/slog"
	"math"
	"sync/atomic"
	"time"

	"github.com/upgrade/upgrade/internal/kube"
)

// LogProgress shows progress as a log line every few seconds. A walk that is quick shows none.
func LogProgress(log *slog.Logger) kube.Progress {
	const interval = 3 * time.Second
	return func(label string) kube.Meter {
		m := &logMeter{closed: make(chan struct{})}
		go func(start time.Time) {
			ticker := time.NewTicker(interval)
			defer ticker.Stop()
			for {
				select {
				case <-m.closed:
					return
				case <-ticker.C:
					log.Info(label, m.attributes(time.Since(start))...)
				}
			}
		}(time.Now())
		return m
	}
}

type logMeter struct {
	done, total atomic.Int64
	closed      chan struct{}
}

func (m *logMeter) SetTotal(total int) { m.total.Store(int64(total)) }
func (m *logMeter) Done()              { m.done.Add(1) }
func (m *logMeter) Close()             { m.closed <- struct{}{} }

func (m *logMeter) attributes(elapsed time.Duration) []any {
	done, total := m.done.Load(), m.total.Load()
	rate := float64(done) / elapsed.Seconds()
	attributes := []any{"done", done, "perSecond", math.Round(rate)}
	if total > 0 {
		attributes = append(attributes, "total", total)
	}
	if total > done && done > 0 {
		attributes = append(attributes, "left", (time.Duration(float64(total-done)/rate) * time.Second).String())
	}
	return attributes
}
