package state_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/state"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/pkg/report"
)

var plane testenv.Shared

func TestMain(m *testing.M) { os.Exit(plane.Run(m)) }

// records is a namespace that holds the files of testdata/format1. The program stored those, and every later
// release must read them, so they are never made again.
type records struct {
	*testenv.Env
	client *kube.Client
	home   state.Home
	stored map[string]object.Object
}

func format1(t *testing.T) records {
	t.Helper()
	t.Parallel()
	env := plane.Env(t)
	r := records{Env: env, home: state.Home{Namespace: env.Namespace(), Name: "app"}, stored: map[string]object.Object{}}
	r.client = must(kube.New(env.Config, kube.Options{}))(t)
	for _, name := range []string{"ledger", "journal", "intent"} {
		text := must(os.ReadFile("testdata/format1/" + name + ".yaml"))(t)
		r.stored[name] = env.Create(env.Object(string(text)).With(object.Keys("metadata", "namespace"), r.home.Namespace))
	}
	return r
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %+v\nwant %+v", got, want)
	}
}

func (r records) edits(t *testing.T, version uint64) []state.Edit {
	t.Helper()
	return must(must(state.OpenJournal(t.Context(), r.client, r.home, version))(t).Edits())(t)
}

func TestALedgerOfFormat1Opens(t *testing.T) {
	r := format1(t)
	book := must(state.Read(t.Context(), r.client, r.home))(t)
	at := func(second int) time.Time { return time.Date(2026, 12, 25, 11, 14, second, 0, time.UTC) }
	shop := []string{"shop"}
	wantEqual(t, book.HasHistory(), true)
	wantEqual(t, book.Entries(), []state.Entry{
		{
			Version: 1, Name: "old", State: report.Applied, By: "baseline", Phase: "post", Tool: "devel",
			Steps: []state.StepEntry{{Hash: "cf9fb40367199491", Verb: "edit", Target: "Widget", Done: true}},
		}, {
			Version: 2, Name: "color", State: report.Applied, Phase: "post", Scope: shop, Undo: true,
			Steps:    []state.StepEntry{{Hash: "8049a3d45f8fe6a7", Verb: "edit", Target: "Widget", Done: true, Matched: 2, Changed: 2}},
			Attempts: 1, StartedAt: at(9), FinishedAt: at(10), Tool: "devel",
		}, {
			Version: 3, Name: "note", State: report.Undone, Phase: "pre", Scope: shop, Undo: true,
			Steps:    []state.StepEntry{{Hash: "6874bf6540fe3048", Verb: "edit", Target: "Widget", Matched: 2, Changed: 2}},
			Attempts: 1, StartedAt: at(10), FinishedAt: at(17), Tool: "devel",
		}, {
			Version: 4, Name: "size", State: report.Failed, Phase: "post", Params: map[string]string{"size": "cc11310c456c3690"}, Scope: shop,
			Steps: []state.StepEntry{
				{Hash: "6b1fbc56ae2cce73", Verb: "assert", Target: "Widget", Done: true, Matched: 2},
				{Hash: "4738b61eb3a7c628", Verb: "recreate", Target: "Widget", Matched: 1},
			},
			Attempts: 1, StartedAt: at(20), Tool: "devel",
			Error: "migrations/0004_size.yaml:5: recreate Widget: Widget shop/cart: gave up after 4s: the garbage collector has not released its children. " +
				"Check that kube-controller-manager runs.\nThe object is saved in Secret shop/app-intent-0, and the next run goes on from there",
		},
	})
}

func TestAJournalOfFormat1Opens(t *testing.T) {
	edit := func(name, uid string) state.Edit {
		return state.Edit{APIVersion: "fixture.example.com/v1", Kind: "Widget", Namespace: "shop", Name: name, UID: uid, Fields: []state.FieldEdit{
			{Path: ".spec.color", New: "red", Added: true},
			{Path: ".spec.colour", Old: "red", Removed: true},
			{Path: ".spec.listeners[0].port", New: int64(80), Added: true, Within: map[string]string{".spec.listeners[0].name": "web"}},
			{Path: ".spec.paused", Old: true, New: false},
			{Path: ".spec.quota", Old: int64(1<<53 + 1), Removed: true},
		}}
	}
	wantEqual(t, format1(t).edits(t, 2), []state.Edit{edit("cart", "1aafbcfb-9c40-4d99-8458-dd9bb0925674"), edit("till", "0a7c7d74-eaac-4dd5-b432-f62645c38f1d")})
}

func TestAnIntentOfFormat1Opens(t *testing.T) {
	r := format1(t)
	slots := must(state.Slots(t.Context(), r.client, r.home))(t)
	wantEqual(t, []bool{slots[0].Used(), slots[1].Used()}, []bool{true, false})
	intent := must(slots[0].Intent())(t)
	const spec = `{"color":"red","listeners":[{"name":"web","port":80}],"paused":false`
	wantEqual(t, fmt.Sprintf("%s %s %s", intent.Original, intent.Original.UID(), object.JSON(intent.Original["spec"])),
		"Widget shop/cart 1aafbcfb-9c40-4d99-8458-dd9bb0925674 "+spec+"}")
	wantEqual(t, string(object.JSON(intent.Replacement["spec"])), spec+`,"size":2}`)
	wantEqual(t, []any{intent.Deleting, intent.Adopted, intent.ReplacementUID, len(intent.Replacement.ManagedFields())}, []any{true, false, "", 2})
}

func TestAnIntentHasRoomForWhatWasLastSeen(t *testing.T) {
	r := format1(t)
	noise := make([]byte, 450<<10)
	must(rand.NewChaCha8([32]byte{}).Read(noise))(t)
	original := object.Object{"data": base64.StdEncoding.EncodeToString(noise), "gone": true}
	want := state.Intent{Original: original, Replacement: original, LastSeen: object.Object{"data": original["data"], "a.b": int64(1<<53 + 1)}}
	check(t, must(state.Slots(t.Context(), r.client, r.home))(t)[1].Save(t.Context(), want))
	if got := must(must(state.Slots(t.Context(), r.client, r.home))(t)[1].Intent())(t); !reflect.DeepEqual(got, want) {
		t.Errorf("it has come back as %v", got.LastSeen.Without(object.Keys("data")))
	}
}

func TestANewerFormatIsRefusedAndNotOverwritten(t *testing.T) {
	r := format1(t)
	// Opened before a newer release writes, and saved after.
	book := must(state.Read(t.Context(), r.client, r.home))(t)
	journal := must(state.OpenJournal(t.Context(), r.client, r.home, 2))(t)
	slots := must(state.Slots(t.Context(), r.client, r.home))(t)
	r.Patch(r.stored["ledger"], `data: {format: "2", holder: newer}`)
	r.Patch(r.stored["journal"], `stringData: {format: "3"}`)
	r.Patch(r.stored["intent"], `stringData: {format: "2"}`)
	configMaps, secrets := "configmaps/"+r.home.Namespace, "secrets/"+r.home.Namespace
	ledgerBefore, secretsBefore := r.Revisions("", configMaps), r.Revisions("", secrets)

	book.Claim("older")
	for _, err := range []error{book.Save(t.Context()), journal.Record(t.Context(), state.Edit{}), slots[0].Save(t.Context(), state.Intent{})} {
		if !errors.Is(err, state.ErrLockLost) {
			t.Errorf("a late save gave %v", err)
		}
	}
	_, ledgerErr := state.Read(t.Context(), r.client, r.home)
	_, journalErr := state.OpenJournal(t.Context(), r.client, r.home, 2)
	_, intentErr := state.Slots(t.Context(), r.client, r.home)
	for i, err := range []error{ledgerErr, journalErr, intentErr} {
		if fault.ExitCode(err) != fault.ExitRefused || !strings.Contains(err.Error(), "has format "+[]string{"2", "3", "2"}[i]) {
			t.Errorf("opening gave %v", err)
		}
	}
	ledgerBefore.WantSame(t, r.Revisions("", configMaps))
	secretsBefore.WantSame(t, r.Revisions("", secrets))
}

func TestUnknownKeysSurviveASave(t *testing.T) {
	r := format1(t)
	const laterEntry = `{"name":"later","state":"applied","steps":[],"tool":"v9","signature":"abc"}`
	r.Patch(r.stored["ledger"], `{metadata: {labels: {team: a}}, data: {later: kept, migration.9: '`+laterEntry+`'}}`)
	r.Patch(r.stored["journal"], "stringData: {later: kept}")

	book := must(state.Read(t.Context(), r.client, r.home))(t)
	book.Remove(3)
	book.Set(state.Entry{Version: 5, State: report.Running})
	check(t, book.Save(t.Context()))
	saved := r.Get(r.stored["ledger"])
	wantEqual(t, []string{saved.Text("data", "later"), saved.Text("data", "migration.9"), saved.Text("data", "migration.3"), saved.Labels()["team"]},
		[]string{"kept", laterEntry, "", "a"})

	check(t, must(state.OpenJournal(t.Context(), r.client, r.home, 2))(t).Record(t.Context(), state.Edit{Name: "third"}))
	wantEqual(t, r.Get(r.stored["journal"]).Text("data", "later"), base64.StdEncoding.EncodeToString([]byte("kept")))
	wantEqual(t, len(r.edits(t, 2)), 3)
}

func TestTheLedgerIsNoLargerAfterAThousandRetries(t *testing.T) {
	r := format1(t)
	book := must(state.Read(t.Context(), r.client, r.home))(t)
	var sizes []int
	for attempt := 1; attempt <= 1000; attempt++ {
		entry := book.Entry(4)
		entry.Attempts, entry.Error = attempt, strings.Repeat(fmt.Sprint("cause ", attempt, " "), 1000)
		if book.Set(entry); attempt == 1 || attempt%250 == 0 {
			check(t, book.Save(t.Context()))
			sizes = append(sizes, len(object.JSON(r.Get(r.stored["ledger"])["data"])))
		}
	}
	if sizes[0] > 4<<10 || sizes[len(sizes)-1] != sizes[0]+len("000") {
		t.Errorf("the ledger's sizes were %v", sizes)
	}
}

func TestAJournalKeepsEveryEditOfManyWritersAcrossItsParts(t *testing.T) {
	const writers, each = 16, 25
	r := format1(t)
	journal := must(state.OpenJournal(t.Context(), r.client, r.home, 7))(t)
	var group errgroup.Group
	for writer := range writers {
		group.Go(func() (err error) {
			for i := range each {
				err = errors.Join(err, journal.Record(t.Context(), state.Edit{Step: i, Name: fmt.Sprint(writer), UID: testenv.Unique("a") + testenv.Unique("b") + testenv.Unique("c")}))
			}
			return err
		})
	}
	check(t, group.Wait())
	next, edits := map[string]int{}, r.edits(t, 7)
	for _, edit := range edits {
		wantEqual(t, edit.Step, next[edit.Name])
		next[edit.Name]++
	}
	wantEqual(t, len(edits), writers*each)
	wantEqual(t, r.Exists(testenv.Ref("v1", "Secret", r.home.Namespace, "app-journal-7-1")), true)
	check(t, journal.Remove(t.Context()))
	wantEqual(t, len(r.List("v1", "Secret", r.home.Namespace)), 2)
}

func TestADamagedRecordIsNamedAndNotQuoted(t *testing.T) {
	r := format1(t)
	for _, name := range []string{"journal", "intent"} {
		r.Patch(r.stored[name], "stringData: {record.gz: swordfish}")
	}
	_, intentErr := must(state.Slots(t.Context(), r.client, r.home))(t)[0].Intent()
	_, journalErr := state.OpenJournal(t.Context(), r.client, r.home, 2)
	for name, err := range map[string]error{"app-intent-0": intentErr, "app-journal-2-0": journalErr} {
		if fault.ExitCode(err) != fault.ExitRefused || !strings.Contains(err.Error(), name+" is damaged") || strings.Contains(err.Error(), "swordfish") {
			t.Errorf("got %v", err)
		}
	}
}

func TestAnEntryInAnUnknownStateIsRefused(t *testing.T) {
	r := format1(t)
	r.Patch(r.stored["ledger"], `data: {migration.9: '{"name":"later","state":"paused"}'}`)
	if _, err := state.Read(t.Context(), r.client, r.home); fault.ExitCode(err) != fault.ExitRefused || !strings.Contains(err.Error(), "migration.9") {
		t.Errorf("got %v", err)
	}
}
