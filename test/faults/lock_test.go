package faults

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
	"github.com/upgrade/upgrade/pkg/report"
)

func TestASecondRunWritesNothingAndTakesNoLock(t *testing.T) {
	env, w := kit.WithWidgets(t, 10)
	set := kit.Recolor(w)
	set.Run("run").Want(t, 0).WantCounts(t, 1, 10, 10, 0)
	kit.WantUnlocked(t, env, set)

	before, proxy := set.Revisions(), kit.Proxied(env, set)
	second := set.Run("run").Want(t, 0).WantStates(t, "1:applied")
	before.WantSame(t, set.Revisions())
	if writes := proxy.Writes(); len(writes) > 0 || len(proxy.Requests()) > 10 || second.Migration(1).Ran {
		t.Errorf("sent %v in %s", proxy.Requests(), second)
	}
}

func TestRunnersAtOnceRunEachMigrationOnce(t *testing.T) {
	env, w := kit.WithWidgets(t, 10)
	// Each undoes the one before, so a migration that ran twice would write twice.
	set := w.Set(map[string]string{"1_a.yaml": kit.Setting("note", "a"), "2_b.yaml": kit.Setting("note", "b"), "3_c.yaml": kit.Setting("note", "c")})
	const runners = 3
	var arrived atomic.Int32
	together := make(chan struct{})
	var runs []*testenv.Process
	for range runners {
		// All have seen that everything is pending before any gets the lock.
		var once sync.Once
		kit.Proxied(env, set).Hook(func(r testenv.Request) testenv.Action {
			if r.Writes() && strings.Contains(r.Path, "/leases") {
				once.Do(func() {
					if arrived.Add(1) == runners {
						close(together)
					}
				})
				select {
				case <-together:
				case <-t.Context().Done():
				}
			}
			return testenv.Action{}
		})
		runs = append(runs, set.Start("run"))
	}

	ran := map[uint64]int{}
	for _, run := range runs {
		for _, migration := range run.Wait().Want(t, 0).WantStates(t, "1:applied 2:applied 3:applied").Report.Migrations {
			if migration.Ran {
				ran[migration.Version]++
			}
		}
	}
	if ran[1] != 1 || ran[2] != 1 || ran[3] != 1 {
		t.Errorf("times that each migration ran: %v", ran)
	}
	w.WantSpec(10, "note", "c")
	for _, o := range w.Stored() {
		if generation := o.Map("metadata")["generation"]; generation != int64(4) {
			t.Errorf("%s: want generation 4 after three edits, got %v", o, generation)
		}
	}
}

func TestAHeldLockIsShownAndASecondRunnerGivesUp(t *testing.T) {
	env, w := kit.WithWidgets(t, 3)
	set := kit.Recolor(w)
	held, release := kit.HoldWrites(t, kit.Proxied(env, set), 0)
	first := set.Start("run")
	kit.AwaitDuring(t, first, held)
	holder := env.Get(set.Lock()).Text("spec", "holderIdentity")

	set.Kubeconfig = env.Kubeconfig
	if status := set.Run("status").Want(t, 0).WantStates(t, "1:running"); status.Report.Lock == nil || status.Report.Lock.Holder != holder {
		t.Errorf("want the holder %s from %s", holder, status)
	}
	kit.WantError(t, set.Run("run", "--wait-timeout=2s").Want(t, 1), holder)
	w.WantSpec(3, "color", nil)

	release()
	first.Wait().Want(t, 0)
	if status := set.Run("status").Want(t, 0); status.Report.Lock != nil {
		t.Errorf("want no lock from %s", status)
	}
}

func TestAnInterruptedRunResumesToTheStateOfACleanOne(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM, syscall.SIGINT} {
		t.Run(signal.String(), func(t *testing.T) {
			env, w := kit.WithWidgets(t, 20)
			set := w.Set(map[string]string{
				"0001_note.yaml":  kit.Setting("note", "first"),
				"0002_color.yaml": "steps:\n" + kit.EditStep("set: {path: .spec.paused, value: true}") + kit.EditStep(kit.RenameColour),
				"0003_note.yaml":  kit.Setting("note", "last"),
			})
			proxy := kit.Proxied(env, set)
			held, _ := kit.HoldWrites(t, proxy, 45) // five objects into the second step of 0002
			run := set.Start("run")
			kit.AwaitDuring(t, run, held)
			run.Signal(signal)
			if result := run.Wait(); signal != syscall.SIGKILL {
				result.Want(t, 1)
				kit.WantError(t, result, "")
				kit.WantUnlocked(t, env, set)
			}
			proxy.Stop()

			set.Kubeconfig = env.Kubeconfig
			resumed := set.Run("run").Want(t, 0).WantStates(t, "1:applied 2:applied 3:applied")
			if resumed.Migration(1).Ran {
				t.Errorf("0001 ran again in %s", resumed)
			}
			for i, o := range w.Stored() {
				want := map[string]any{"size": int64(i + 1), "note": "last", "paused": true, "color": "red"}
				if !object.Equal(o["spec"], want) || o.Map("metadata")["generation"] != int64(5) {
					t.Errorf("etcd holds %s", object.JSON(o))
				}
			}
			kit.WantUnlocked(t, env, set)
		})
	}
}

func TestARunnerThatLosesTheLockStopsWriting(t *testing.T) {
	env, w := kit.WithWidgets(t, 3)
	set := w.Set(map[string]string{"0001_color.yaml": kit.Editing(kit.RenameColour), "0002_note.yaml": kit.Setting("note", "late")})
	proxy := kit.Proxied(env, set)
	held, release := kit.HoldWrites(t, proxy, 0)
	run := set.Start("run", "--wait-timeout=10s")
	kit.AwaitDuring(t, run, held)

	env.Patch(set.Lock(), fmt.Sprintf("spec: {holderIdentity: other, leaseDurationSeconds: 3600, renewTime: %q}",
		time.Now().UTC().Format("2006-01-02T15:04:05.000000Z")))
	seen := len(proxy.Requests())
	env.Eventually("the runner to look at its lock", func() error {
		for _, request := range proxy.Requests()[seen:] {
			if strings.Contains(request.Path, "/leases") && request.Method == http.MethodGet && request.Status != 0 {
				return nil
			}
		}
		return errors.New("it has not")
	})
	release()

	run.Wait().Want(t, 1, "lock")
	for _, o := range w.Stored() {
		if o.Text("spec", "note") == "late" {
			t.Errorf("%s was written without the lock", o)
		}
	}
	if holder := env.Get(set.Lock()).Text("spec", "holderIdentity"); holder != "other" {
		t.Errorf("the other runner's lock now belongs to %q", holder)
	}
}

func TestAFailedMigrationResumesAtItsFailedStep(t *testing.T) {
	env, w := kit.WithWidgets(t, 3)
	env.Patch(w.Ref("v1", "w-0001"), "spec: {color: blue}")
	set := w.Set(map[string]string{
		"0001_color.yaml": "params: {note: a}\nsteps:\n" + kit.EditStep(`set: {path: .spec.note, value: "${note}"}`) + kit.EditStep(kit.RenameColour),
		"0002_later.yaml": kit.Setting("paused", "true"),
	})
	set.Run("run").Want(t, 3, "w-0001", "holds another value").WantStates(t, "1:failed 2:pending")
	w.WantSpec(3, "paused", nil)
	kit.WantUnlocked(t, env, set)
	if status := set.Run("status").WantStates(t, "1:failed 2:pending"); !strings.Contains(status.Migration(1).Error, "w-0001") {
		t.Errorf("want the cause from %s", status)
	}

	env.Patch(w.Ref("v1", "w-0001"), "spec: {colour: null, note: mine}")
	before := w.Revisions()
	if changed := set.Run("run", "--param", "note=b"); changed.Code == 0 || !strings.Contains(changed.Report.Error, "param") {
		t.Errorf("want changed params refused, got %s", changed)
	}
	before.WantSame(t, w.Revisions())

	set.Run("run").Want(t, 0).WantStates(t, "1:applied 2:applied")
	if note := w.Get("v1", "w-0001").Text("spec", "note"); note != "mine" {
		t.Errorf("the finished step ran again, and the note is %q", note)
	}
}

func TestAfterALongOutageTheLockIsTakenAndTheLedgerReadAgain(t *testing.T) {
	env, w := kit.WithWidgets(t, 3)
	set := w.Set(map[string]string{"0001_note.yaml": kit.Setting("note", "migrated"), "0002_color.yaml": kit.Editing(kit.RenameColour)})
	proxy := kit.Proxied(env, set)
	held, _ := kit.HoldWrites(t, proxy, 1)
	cutOff := set.Start("run")
	kit.AwaitDuring(t, cutOff, held)
	proxy.Stop()
	proxy.Hook(nil)

	// Its lock expires, another runner does the first migration, and a user changes what that wrote.
	set.Kubeconfig = env.Kubeconfig
	set.Run("run", "--to=1").Want(t, 0)
	env.Patch(w.Ref("v1", "w-0002"), "spec: {note: mine}")
	if err := proxy.Start(); err != nil {
		t.Fatal(err)
	}

	cutOff.Wait().Want(t, 0).WantStates(t, "1:applied 2:applied")
	w.WantSpec(3, "color", "red")
	if note := w.Get("v1", "w-0002").Text("spec", "note"); note != "mine" {
		t.Errorf("the first migration ran again, and the note is %q", note)
	}
}

func TestTimeoutEndsARunAndFreesTheLock(t *testing.T) {
	env, w := kit.WithWidgets(t, 1)
	set := kit.Recolor(w)
	held, release := kit.HoldWrites(t, kit.Proxied(env, set), 0)
	process := set.Start("run", "--timeout=12s")
	kit.AwaitDuring(t, process, held)
	kit.WantError(t, process.Wait().Want(t, 1), "--timeout")
	kit.WantUnlocked(t, env, set)
	release()
	set.Run("run").Want(t, 0).WantStates(t, "1:applied")
}

func TestALongHistoryWithNothingPendingTakesAFewReads(t *testing.T) {
	env, w := kit.WithWidgets(t, 0)
	files := map[string]string{}
	for i := range 200 {
		files[fmt.Sprintf("%04d_note.yaml", i+1)] = kit.Setting("note", fmt.Sprint("n", i))
	}
	set := w.Set(files)
	set.Run("run", "--baseline=200").Want(t, 0)
	proxy := kit.Proxied(env, set)
	if result := set.Run("run").Want(t, 0); len(proxy.Requests()) >= 10 || len(proxy.Writes()) > 0 || result.Migration(200).State != report.Applied {
		t.Errorf("sent %v in %s", proxy.Requests(), result)
	}
}
