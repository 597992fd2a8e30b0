package cli

import (
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"unicode/utf8"

	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/pkg/report"
)

type panickingFS struct{}

func (panickingFS) Open(string) (fs.File, error) { panic("the disk is on fire") }

func TestTheSidecarIsToldToQuitAfterAPanic(t *testing.T) {
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	var quits atomic.Int32
	sidecar := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { quits.Add(1) }))
	defer sidecar.Close()

	var stderr strings.Builder
	code := newApp(Options{Name: "app", Migrations: panickingFS{}}, nil, io.Discard, &stderr).execute(t.Context(),
		[]string{"run", "-n", "shop", "--kubeconfig", os.DevNull, "--sidecar=none", "--sidecar-quit-url", sidecar.URL})
	if code == fault.ExitDone || quits.Load() != 1 || !strings.Contains(stderr.String(), "the disk is on fire") {
		t.Errorf("exit %d after %d quits:\n%s", code, quits.Load(), &stderr)
	}
}

func TestTheTerminationMessageFitsAndBeginsWithTheCause(t *testing.T) {
	message := outcome(&report.Report{ExitCode: fault.ExitRefused, Error: "the cause " + strings.Repeat("é\x1b", 5000)})
	if len(message) > 4096 || !utf8.ValidString(message) || !strings.HasPrefix(message, "Failed (exit 3): the cause") {
		t.Errorf("%d bytes: %.60q", len(message), message)
	}
}
