package cli

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/migrate/step"
	"github.com/upgrade/upgrade/pkg/report"
)

// header prints what a change ticket asks for. A command that never got to the cluster has only its error.
func (p *printer) header() {
	h := p.report.Header
	if h == nil || p.report.ExitCode == fault.ExitUsage {
		return
	}
	where := h.Server
	if h.Context != "" {
		where += ", context " + h.Context
	}
	if h.User != "" {
		where += ", as " + h.User
	}
	p.linef("Cluster: %s", where)
	p.linef("upgrade %s, from %s to %s", h.Version, h.StartedAt.Format(time.RFC3339), h.FinishedAt.Format(time.RFC3339))
	p.gap()
}

// work prints what a command did or would do: any diffs, then a row for each step.
func (p *printer) work() {
	rows := [][]string{{"MIGRATION", "STEP", "STATE", "MATCHED", "CHANGED", "FAILED", "TIME"}}
	add := func(name string, s report.Step) {
		row := []string{name, step.Title(s), string(s.State), "-", "-", "-", "-"}
		if s.State != report.Pending && s.State != report.Skipped {
			copy(row[3:], []string{strconv.Itoa(s.Matched), strconv.Itoa(s.Changed), strconv.Itoa(s.Failed), fmt.Sprintf("%.1fs", s.Seconds)})
		}
		rows = append(rows, row)
	}
	ran, applied, undone := false, 0, 0
	for _, m := range p.report.Migrations {
		if m.State == report.Applied || m.State == report.Changed {
			applied++
		}
		if m.State == report.Undone {
			undone++
		}
		for i, s := range m.Steps {
			if m.Ran {
				ran = true
				p.changes(fmt.Sprintf("%s, step %d: %s", title(m), i+1, step.Title(s)), s)
				add(title(m), s)
			}
		}
	}
	for _, s := range slices.Concat(p.report.Storage, p.report.Restored) {
		add("-", s)
	}
	if !ran {
		for i := range rows {
			rows[i] = rows[i][1:]
		}
	}
	p.route()
	switch {
	case len(rows) > 1:
		p.gap()
		p.table(rows)
		for _, m := range p.report.Migrations {
			if m.Ran && m.State == report.Undone {
				p.gap()
				p.linef("Migration %s is undone. `run` leaves it alone until: upgrade mark pending %d", title(m), m.Version)
			}
		}
	case len(p.report.Route) > 0:
	case p.report.OK && undone > 0:
		p.linef("Nothing to do: %d applied, %d undone.", applied, undone)
	case p.report.OK && len(p.report.Migrations) > 0:
		p.linef("Nothing to do: %d of %s applied.", applied, fault.Count(len(p.report.Migrations), "migration"))
	case p.report.OK:
		p.linef("Nothing to do.")
	}
}

// plan prints what work does, and says that it is only a plan.
func (p *printer) plan() {
	p.work()
	if len(p.report.Storage)+len(p.report.Restored) > 0 || slices.ContainsFunc(p.report.Migrations, func(m report.Migration) bool { return m.Ran }) {
		p.gap()
		p.linef("This is a plan. Nothing was written.")
	}
}

func title(m report.Migration) string {
	if m.Version == 0 {
		return m.Name
	}
	return fmt.Sprintf("%d %s", m.Version, m.Name)
}

func (p *printer) changes(heading string, s report.Step) {
	const shown = 5
	if len(s.Changes) == 0 {
		return
	}
	p.gap()
	p.colorf(bold, "%s", heading)
	for i, change := range s.Changes {
		if i == shown && !p.verbose {
			p.linef("  and %s; -v shows them", fault.Count(len(s.Changes)-shown, "other change"))
			break
		}
		names := change.Objects[:min(len(change.Objects), 3)]
		more := ""
		if change.Count > len(names) {
			more = fmt.Sprintf(" and %d more", change.Count-len(names))
		}
		p.linef("  %s %s%s", change.Action, strings.Join(names, ", "), more)
		p.diff("    ", change.Diff)
	}
	if len(s.Removed) > 0 {
		p.colorf(yellow, "  removes %s", strings.Join(s.Removed, ", "))
	}
}

// history prints where each migration stands.
func (p *printer) history() {
	if len(p.report.Migrations) > 0 {
		rows := [][]string{{"VERSION", "NAME", "PHASE", "STATE", "CHANGED", "FINISHED", "DESCRIPTION"}}
		for _, m := range p.report.Migrations {
			changed, finished := 0, "-"
			for _, s := range m.Steps {
				changed += s.Changed
			}
			if !m.FinishedAt.IsZero() {
				finished = m.FinishedAt.Format(time.RFC3339)
			}
			rows = append(rows, []string{strconv.FormatUint(m.Version, 10), m.Name, m.Phase, string(m.State), strconv.Itoa(changed), finished, fault.Cut(m.Description, 60)})
		}
		p.table(rows)
	} else if p.report.OK {
		p.linef("The ledger is empty.")
	}
	for _, m := range p.report.Migrations {
		if m.Error != "" {
			p.gap()
			p.colorf(red, "Migration %s failed:", title(m))
			p.indented(m.Error)
		}
	}
	if lock := p.report.Lock; lock != nil {
		p.gap()
		p.linef("The lock is held by %s since %s.", lock.Holder, lock.Since.Format(time.RFC3339))
	}
}
