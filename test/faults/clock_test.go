package faults

import (
	"os"
	"testing"
	"time"

	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
)

func dayAhead(testenv.Request) testenv.Action { return testenv.Action{Skew: 24 * time.Hour} }

func TestADateHeaderThatIsAheadDoesNotSkipTheSettling(t *testing.T) {
	r := kit.NewRelease(t, kit.PlainConversion, 1)
	before := r.Revisions()
	r.Proxy.Hook(dayAhead)
	process := r.Env.Start(r.Command("storage", r.CRDName, "--settle=1h"))
	r.NoError(nil, process.WaitForLog(t.Context(), "letting writes"))
	process.Signal(os.Interrupt)
	process.Wait().Want(t, 1)
	before.WantSame(t, r.Revisions())
}

func TestAWrongClockDoesNotTakeALiveLock(t *testing.T) {
	env, w := kit.WithWidgets(t, 1)
	set := kit.Recolor(w)
	// The holder's clock is far behind, so by its own word the lease has long expired.
	lease := env.Create(set.Lock().Union(env.Object("spec: {holderIdentity: other, leaseDurationSeconds: 600, renewTime: '2020-01-01T00:00:00.000000Z'}")))
	kit.Proxied(env, set).Hook(dayAhead)
	kit.WantError(t, set.Run("run", "--wait-timeout=1s").Want(t, 1), "is held by other")
	w.WantSpec(1, "color", nil)

	for _, entry := range kit.FieldEntries(lease) {
		entry["time"], entry["manager"] = "2020-01-01T00:00:00Z", "earlier"
	}
	env.Update(lease)
	set.Run("run").Want(t, 0).WantCounts(t, 1, 1, 1, 0)
}
