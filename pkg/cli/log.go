package cli

import (
	"context"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
	"k8s.io/klog/v2"

	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/runner"
)

// isTerminal reports whether a stream can show colours and redraw a line.
func isTerminal(stream io.Writer) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

// startLog sets up the log and progress from the flags as they are now.
func (a *app) startLog() {
	opts := &slog.HandlerOptions{}
	if a.flags.verbose {
		opts.Level = slog.LevelDebug
	}
	switch {
	case a.flags.logFormat == outputJSON:
		a.log = slog.New(slog.NewJSONHandler(a.stderr, opts))
		a.progress = runner.LogProgress(a.log)
	case isTerminal(a.stderr):
		opts.ReplaceAttr = func(_ []string, attr slog.Attr) slog.Attr {
			if attr.Key == slog.TimeKey || attr.Key == slog.LevelKey && attr.Value.String() == slog.LevelInfo.String() {
				return slog.Attr{}
			}
			return attr
		}
		a.log = slog.New(slog.NewTextHandler(overBar{a.stderr}, opts))
		a.progress = func(label string) kube.Meter { return newBar(a.stderr, label) }
	default:
		a.log = slog.New(slog.NewTextHandler(a.stderr, opts))
		a.progress = runner.LogProgress(a.log)
	}
	klog.SetSlogLogger(slog.New(noDebug{a.log.Handler()})) // client-go would otherwise write lines of its own format.
}

// noDebug keeps client-go's debug lines, such as one for each of its feature gates, out of -v.
type noDebug struct{ slog.Handler }

func (noDebug) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }

// overBar writes log lines in the place of the progress bar, which then draws itself again below.
type overBar struct{ io.Writer }

func (o overBar) Write(line []byte) (int, error) {
	_, err := o.Writer.Write(append([]byte("\r\x1b[K"), line...))
	return len(line), err
}

// bar is progress on a terminal.
type bar struct{ *progressbar.ProgressBar }

func newBar(terminal io.Writer, label string) bar {
	return bar{progressbar.NewOptions(-1,
		progressbar.OptionSetWriter(terminal), progressbar.OptionSetDescription(label), progressbar.OptionSetWidth(24),
		progressbar.OptionShowCount(), progressbar.OptionShowIts(), progressbar.OptionSetItsString("objects"),
		progressbar.OptionSetPredictTime(true), progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionClearOnFinish(), progressbar.OptionUseANSICodes(true),
	)}
}

func (b bar) SetTotal(total int) {
	if total > 0 && total != b.GetMax() {
		b.ChangeMax(total)
	}
}

func (b bar) Done() { _ = b.Add(1) }

func (b bar) Close() { _ = b.Clear() }
