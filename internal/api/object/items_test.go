package object_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv/literal"
)

func withList(t *testing.T, items string) object.Object {
	t.Helper()
	return literal.FromYAML(t, object.Decode, "l: ["+items+"]")
}

func TestItemsArePairedByIdentity(t *testing.T) {
	for _, c := range []struct{ items, others, keys, want string }{
		{"a, b", "b, c, a", "", "=2 =0"},
		{"{name: a, p: 1}, {name: b, p: 2}", "{name: b, p: 1}", "", "- =0"},
		{"{name: a, p: 1}", "{name: b, p: 1}", "", "@0"},
		{"{port: 1, name: a}, {port: 2, name: b}", "{port: 2, name: a}, {port: 1, name: b}", "port", "=1 =0"},
		{"{name: v, at: a}, {name: v, at: b}", "{name: v, at: b, ro: true}, {name: v, at: a, ro: true}", "", "=1 =0"},
		{"{port: 1, by: tcp}", "{port: 2, by: tcp}", "", "~0"},
		{"{ports: [1]}", "{ports: [1, 2]}", "", "~0"},
		{"{port: 1}", "{port: 1, a: 1}, {port: 1, b: 1}", "", "~0"},
		{"{type: Ready, status: 'True'}", "{type: Up, status: 'True'}, {type: Ready, status: 'False'}", "", "=1"},
		{"{type: allow, port: 1}", "{type: allow, port: 2}", "", "~0"},
	} {
		var got []string
		for _, twin := range object.Pair(withList(t, c.items).List("l"), withList(t, c.others).List("l"), strings.Fields(c.keys)) {
			got = append(got, []string{"-", fmt.Sprint("@", twin.Index), fmt.Sprint("~", twin.Index), fmt.Sprint("=", twin.Index)}[twin.Is])
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestALongListInAnotherOrderLacksOnlyWhatWasDropped(t *testing.T) {
	var want, have []any
	for i := range int64(3000) {
		want, have = append(want, map[string]any{"n": i, "by": "tcp"}), append(have, map[string]any{"n": i, "by": "tcp", "more": true})
	}
	slices.Reverse(have)
	if got := object.Missing(object.Object{"l": want}, object.Object{"l": have[1:]}); len(got) != 2 || got[0].Path[1].Index != 2999 {
		t.Errorf("got %d leaves, from %v", len(got), got[:min(len(got), 1)])
	}
}

func TestRebaseChangesOnlyTheItemsThatWereChanged(t *testing.T) {
	for _, c := range []struct{ before, after, current, want, left string }{
		{"{name: a, p: 1}", "{name: a, p: 2}", "{name: z, p: 1}, {name: a, p: 1, q: 1}", "{name: z, p: 1}, {name: a, p: 2, q: 1}", ""},
		{"{name: a}, {name: b}", "{name: b}", "{name: z}, {name: b}, {name: a}", "{name: z}, {name: b}", ""},
		{"{name: a}", "", "{name: a, mine: 1}", "{name: a, mine: 1}", ".l[0]"},
		{"{name: a}, {name: c}", "{name: a}, {name: b}, {name: c}", "{name: z}, {name: a}, {name: c}", "{name: z}, {name: a}, {name: b}, {name: c}", ""},
		{"", "{name: a, p: 1}", "{name: a, p: 2}", "{name: a, p: 2}", ".l[0]"},
		{"{name: a}, {name: b}", "{name: b}, {name: a}", "{name: a}, {name: z}, {name: b}", "{name: b}, {name: z}, {name: a}", ""},
		{"{port: 1, from: x}", "{port: 1}", "{port: 2, from: x}", "{port: 2, from: x}", ".l[0].from"},
		{"{port: 1, from: x}", "{port: 1}", "{port: 2}, {port: 1}", "{port: 2}, {port: 1}", ""},
		{"{port: 1, ips: [{ip: a, up: true}]}", "{port: 1, ips: [{ip: a}]}", "{z: 1}, {port: 1, ips: [{ip: a, up: true}]}", "{z: 1}, {port: 1, ips: [{ip: a}]}", ""},
		{"{p: 1}, {p: 1}", "{p: 1, q: 1}, {p: 1}", "{p: 1}", "{p: 1}", ".l[0].q"},
		{"{name: new, v: 1}", "{name: old, v: 1}", "{name: new, v: 1}, {name: old, v: 1}", "{name: old, v: 1}", ""},
		{"{name: new, v: 1}", "{name: old, v: 1}", "{name: old, v: 2}, {name: new, v: 1}", "{name: old, v: 2}, {name: new, v: 1}", ".l[0].name"},
		{"{name: x}, {name: new, v: 1}", "{name: old, v: 1}", "{name: x}, {name: new, v: 1}, {name: old, v: 2}",
			"{name: x}, {name: new, v: 1}, {name: old, v: 2}", ".l[0].name .l[0].v .l[1]"},
		{"{name: op, in: a}, {name: new, in: b}", "{name: op, in: a}, {name: op, in: b}", "{name: op, in: a}, {name: new, in: b}, {name: op, in: c}",
			"{name: op, in: a}, {name: op, in: b}, {name: op, in: c}", ""},
		{"{port: 2, by: tcp}", "{port: 1, by: tcp}", "{port: 2, by: tcp}, {port: 1, by: tcp}", "{port: 1, by: tcp}", ""},
		{"{port: 1}", "{}, {port: 1}", "{port: 1}, {port: 2}", "{}, {port: 1}, {port: 2}", ""},
		{"", "{port: 1}", "{port: 1, from: x}", "{port: 1, from: x}", ".l[0]"},
		{"{name: v, mountPath: a, ro: true}", "{name: v, mountPath: a}", "{name: v, mountPath: b, ro: true}", "{name: v, mountPath: b, ro: true}", ".l[0].ro"},

		{"run, -t, '30'", "run", "run, -t, '60'", "run, -t, '60'", ".l"},
		{"run, -t", "run", "run, -t, '60'", "run, -t, '60'", ".l"},
		{"-a, x, -b, x", "-a, x", "-a, x, -b, x, -c, x", "-a, x, -b, x, -c, x", ".l"},
		{"app, serve", "", "app, serve, -v", "app, serve, -v", ".l"},
		{"-w, '4', -r, '5'", "-w, '2', -r, '5'", "-w, '8', -r, '4'", "-w, '8', -r, '4'", ".l"},
		{"a, b, c", "a, c", "z, a, b, c, d", "z, a, c, d", ""},
		{"a, b, c", "a, c", "z, a, c, d", "z, a, c, d", ""},
		{"a, --new", "a, --old", "a, --new, -v", "a, --old, -v", ""},
		{"--port, '80'", "--port, '81'", "-v, --port, '80'", "-v, --port, '81'", ""},
		{"--port, '80'", "--port, '81'", "--port, '90'", "--port, '90'", ".l"},
		{"--port, '80'", "--port, '80', --old", "--port, '90'", "--port, '90'", ".l"},
		{"-a, '1'", "-a, '2'", "-z, '1', -a, '1'", "-z, '1', -a, '2'", ""},
		{"-a, '1'", "-a, '2'", "-a, '1', -a, '1'", "-a, '1', -a, '1'", ".l"},
	} {
		got, left := withList(t, c.current).Rebase(object.DiffFields(withList(t, c.before), withList(t, c.after)), noSchema)
		if !object.Equal(got, withList(t, c.want)) || strings.Trim(fmt.Sprint(left), "[") != c.left+"]" {
			t.Errorf("%+v: got %s, leaving %v", c, object.JSON(got), left)
		}
	}
}

// A migration changes, removes and adds items that have no name, and someone then inserts items of their own.
func TestTakingAChangeBackLeavesTheItemsThatOthersInserted(t *testing.T) {
	for seed := range uint64(2000) {
		random, serial := rand.New(rand.NewPCG(seed, 0)), int64(0)
		item := func(by string) any {
			serial++
			return map[string]any{"port": serial, "by": by, "from": "gw"}
		}
		before, after := []any{}, []any{}
		for range random.IntN(5) {
			old := object.Object(item("old").(map[string]any))
			before = append(before, map[string]any(old))
			for _, next := range [][]object.Object{{}, {old}, {old.Without(object.Keys("from"))}, {old.With(object.Keys("from"), "new")},
				{old, item("new").(map[string]any)}}[random.IntN(5)] {
				after = append(after, map[string]any(next))
			}
		}
		current, inserted := slices.Clone(after), 1+random.IntN(2)
		for range inserted {
			current = slices.Insert(current, random.IntN(len(current)+1), item("user"))
		}
		undo := object.DiffFields(object.Object{"l": after}, object.Object{"l": before})
		got, left := object.Object{"l": current}.Rebase(undo, noSchema)
		again, _ := got.Rebase(undo, noSchema)
		rest := slices.DeleteFunc(slices.Clone(got.List("l")), func(item any) bool { return item.(map[string]any)["by"] == "user" })
		if len(left) > 0 || !object.Equal(rest, before) || len(got.List("l")) != len(before)+inserted || !object.Equal(again, got) {
			t.Fatalf("seed %d: from %s\nto %s\nin %s\ngave %s, leaving %v\nand then %s", seed,
				object.JSON(after), object.JSON(before), object.JSON(current), object.JSON(got), left, object.JSON(again))
		}
	}
}

func TestJoinGivesNoItemTheFieldsOfAnother(t *testing.T) {
	for _, c := range []struct{ own, other, want, overruled string }{
		{"{name: a, id: 1}, {name: b, id: 2}", "{name: b}, {name: a, up: true}", "{name: a, id: 1, up: true}, {name: b, id: 2}", ""},
		{"{name: a, size: 1}", "{name: a, size: 2}, {name: b}", "{name: a, size: 1}, {name: b}", ".l[0].size"},
		{"{disk: a, size: 1}", "{disk: b, size: 1}, {disk: a}", "{disk: a, size: 1}, {disk: b, size: 1}", ""},
	} {
		got, overruled := withList(t, c.own).Join(withList(t, c.other), noSchema)
		if !object.Equal(got, withList(t, c.want)) || strings.Trim(fmt.Sprint(overruled), "[") != c.overruled+"]" {
			t.Errorf("%+v: got %s, overruling %v", c, object.JSON(got), overruled)
		}
	}
}
