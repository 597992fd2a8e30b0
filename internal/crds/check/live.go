package check

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/upgrade/upgrade/internal/crds/diff"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/pkg/report"
)

// pair is a version at which to read live objects, and the version of the next CRD that they must fit.
type pair struct{ read, version string }

// checkLive looks at the objects of the CRD, and returns what they have shown.
func (u *upgrade) checkLive(ctx context.Context) (*hits, error) {
	found := &hits{}
	if u.route != nil && (u.route.IsCheckedLater || u.route.IsDown && !slices.ContainsFunc(u.changes, needsObjects)) {
		u.unlisted = true
		return found, nil
	}
	if live := u.live; u.route != nil && u.route.Live != nil {
		u.live = u.route.Live
		defer func() { u.live = live }()
	}
	if u.live.Readable() == "" {
		u.unlisted = true
		u.add(report.Warning, Unchecked, u.name(), "", fault.Advice{What: "the CRD serves no version, so its objects could not be checked"})
		return found, nil
	}
	// A webhook is waited for once, and hardly at all if the next CRD does without.
	walker, webhook := u.Walker, u.live.Webhook()
	if u.live.HasWebhook() && (!u.next.HasWebhook() || u.deadWebhooks[webhook] != nil || u.route != nil && u.route.IsDown) {
		walker.Client = u.optional()
	}
	err := u.checkManagers(ctx, walker)
	for _, p := range u.pairs() {
		if err == nil {
			err = u.checkObjects(ctx, walker, p, found)
		}
	}
	if err == nil {
		return found, nil
	}
	u.unlisted = true
	what, fix := "its objects could not be listed", ""
	if u.live.HasWebhook() && (kube.IsConversion(err) || fault.ExitCode(err) == fault.ExitRetry && kube.Code(err) != 0) {
		u.deadWebhooks[webhook] = err
		what, fix = fmt.Sprintf("its objects could not be listed, as the conversion webhook (%s) fails", webhook), u.live.DeadWebhookCure()
		switch {
		case !u.live.SchemasAgree():
			fix += ". The versions have different fields, so the strategy None would prune some"
		case !u.next.HasWebhook() && u.next.SchemasAgree() && !slices.ContainsFunc(u.changes, needsObjects) && u.Pending.isEmpty():
			u.add(report.Info, Unchecked, u.name(), "", fault.Advice{What: what, Why: "The next CRD has the strategy None, and its schemas lose nothing"})
			return found, nil
		}
	}
	if u.cannotCheck(u.name(), what, err, fix) {
		return found, nil
	}
	return found, err
}

// needsObjects reports a change whose harm depends on what objects there are.
func needsObjects(change diff.Change) bool {
	return change.Code == diff.VersionRemoved || change.Path != nil && change.Impact > diff.Harmless
}

// pairs lists the ways in which live objects must be looked at.
func (u *upgrade) pairs() (pairs []pair) {
	add := func(read, version string) {
		if !slices.Contains(pairs, pair{read, version}) {
			pairs = append(pairs, pair{read, version})
		}
	}
	// A write at a version that is served drops what its schema lacks, also where another is stored.
	for _, version := range u.live.Served() {
		before, after := u.live.Schema(version), u.next.Schema(version)
		inUse := u.next.Serves(version) || slices.Contains(u.live.Status.StoredVersions, version)
		differs := after != nil && (before == nil || !reflect.DeepEqual(before.Structural, after.Structural) || !sameScale(u.live, u.next, version))
		if inUse && differs || u.Pending.matches(u.live, version) {
			add(version, version)
		}
	}
	for _, version := range u.live.Status.StoredVersions {
		if !u.live.Serves(version) && u.next.Lists(version) {
			u.add(report.Info, Unchecked, u.name(), "", fault.Advice{
				What: fmt.Sprintf("objects may be stored in %s, which is not served, so they could not be read as stored", version), Fix: u.retiring(version)})
		}
	}
	next := u.next.Storage()
	switch {
	case !u.next.HasWebhook() && (u.live.HasWebhook() || next != u.live.Storage()):
		// From now on each stored version is only pruned to fit, whatever a webhook made of it before.
		for _, version := range u.live.Status.StoredVersions {
			switch {
			case (!u.next.Lists(version) || u.route != nil) && u.live.HasWebhook() && u.live.Serves(next):
				version = next // The webhook will have converted it, before the version can be dropped.
			case !u.live.Serves(version):
				version = u.live.Readable()
			}
			add(version, next)
		}
	case next == u.live.Storage():
	case u.live.Serves(next) && u.live.HasWebhook():
		add(next, next)
	case u.hasObjects && u.route == nil:
		u.add(report.Info, Unchecked, u.name(), "", fault.Advice{What: "only the new webhook can convert objects to " + next,
			Fix: "once it runs, check it: upgrade verify " + u.live.Name})
	}
	return pairs
}

// warnOfChanges reports the changes that no object has shown, which the next manifest or client may still meet.
func (u *upgrade) warnOfChanges(found *hits) {
	both := diff.Pair{Old: u.live, New: u.next}
	var unhit, always []diff.Change
	for _, change := range u.changes {
		switch change.Code {
		case diff.SubresourceChanged, diff.SelectableRemoved, diff.MergeTypeChanged:
			always = append(always, change)
		case diff.FieldRemoved, diff.FieldRequired, diff.FieldNarrowed, diff.FieldRetyped, diff.RuleChanged, diff.DefaultChanged:
			if change.Impact > diff.Harmless && !found.has(change.Path) && !change.Path.Under(u.Ignore) && both.CoveredBy(u.Pending.Set, change) == "" &&
				u.next.Serves(change.Version) {
				unhit = append(unhit, change)
			}
		default:
		}
	}
	diff.Report(u.Findings, u.live.Name, always, func(change diff.Change) report.Severity {
		return map[bool]report.Severity{true: report.Warning, false: report.Info}[change.Impact > diff.Harmless]
	}, "")
	note := "No live object is affected"
	if u.unlisted {
		note = ""
	}
	diff.Report(u.Findings, u.live.Name, unhit, func(change diff.Change) report.Severity {
		return map[bool]report.Severity{true: report.Warning, false: report.Info}[change.Impact == diff.Breaking]
	}, note)
}
