package diff

import (
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/pkg/report"
)

var advice = map[Code]fault.Advice{
	CRDAdded:           {What: "the CRD is new"},
	CRDRemoved:         {What: "the CRD is removed", Why: "An installer that prunes it deletes all its objects", Fix: "keep it until its objects are moved or deleted"},
	ScopeChanged:       {What: "the scope changes, which the API server refuses", Fix: "give the new CRD another group or kind"},
	NameChanged:        {What: "a name changes", Fix: "keep it. The API server refuses another kind for a CRD in use"},
	VersionAdded:       {What: "a version is added"},
	VersionRemoved:     {What: "a version goes", Why: "Its clients fail, and the server refuses the CRD while objects may be stored in it", Fix: "move its clients, and retire it with a `storage` step"},
	StorageChanged:     {What: "the storage version changes", Why: "A `storage` step rewrites the objects"},
	ConversionChanged:  {What: "the conversion webhook goes", Why: "Objects are then only pruned to fit", Fix: "first store them all at one version, with a `storage` step"},
	SubresourceChanged: {What: "a subresource changes", Fix: "keep it, or change its clients first"},
	SelectableRemoved:  {What: "a field can no longer be selected by", Fix: "keep it, or change its clients first"},
	FieldRemoved:       {What: "fields are removed", Why: "The server drops their values", Fix: "keep each as deprecated, or move its value in a migration"},
	FieldRequired:      {What: "fields become required", Why: "The server refuses manifests that lack them", Fix: "give each a default"},
	FieldNarrowed:      {What: "fields allow less", Why: "The server refuses manifests that it took", Fix: "keep the old values valid, or mend them in a migration"},
	FieldRetyped:       {What: "fields change their type", Fix: "add a new field or a new version instead, or convert the values in a migration"},
	RuleChanged:        {What: "validation changes in a way that may refuse more"},
	DefaultChanged:     {What: "defaults change", Why: "An object that is stored without the field reads with the new default at once"},
	MergeTypeChanged:   {What: "lists or maps merge in another way", Why: "Server-side apply may then keep, drop or refuse items that it did not before"},
}

// Severity is that of a change in `diff`.
func (c Change) Severity() report.Severity {
	return map[Impact]report.Severity{Harmless: report.Info, Doubtful: report.Warning, Breaking: report.Error}[c.Impact]
}

// Report makes one finding of the changes to a CRD that have one code and one severity. note, if set, is added to its message.
func Report(findings *fault.Findings, name string, changes []Change, severity func(Change) report.Severity, note string) {
	var list []*report.Finding
	for _, change := range changes {
		i := slices.IndexFunc(list, func(f *report.Finding) bool { return f.Code == string(change.Code) && f.Severity == severity(change) })
		if i < 0 {
			words := advice[change.Code]
			if severity(change) == report.Info {
				words.Fix = ""
			}
			if change.Impact > Harmless {
				words.Why = strings.Trim(words.Why+". "+note, ". ")
			}
			i, list = len(list), append(list, &report.Finding{Severity: severity(change), Code: string(change.Code),
				Object: object.Name("CustomResourceDefinition", "", name), Path: change.pathText(), Message: words.String()})
		}
		if line := (report.PathChange{Path: change.pathText(), From: change.Version, To: change.To, Message: change.Detail}); change.Code != CRDAdded && change.Code != CRDRemoved {
			list[i].Paths = append(list[i].Paths, line)
		}
	}
	for _, finding := range list {
		findings.Add(*finding)
	}
}

func (c Change) pathText() string {
	if c.Path == nil {
		return ""
	}
	return c.Path.String()
}

// CoveredBy returns the position of a step that deals with a change, or "". A step does so if it names the path;
// whether it does the right thing is for its test cases to show.
func (p Pair) CoveredBy(set spec.Set, change Change) string {
	for _, m := range set {
		for i := range m.Steps {
			if s := &m.Steps[i]; p.covers(s, change) {
				return s.Position
			}
		}
	}
	return ""
}

func (p Pair) covers(s *spec.Step, change Change) bool {
	if p.Old == nil {
		return false
	}
	if s.Storage != nil {
		isOfVersions := change.Code == VersionRemoved || change.Code == StorageChanged || change.Code == ConversionChanged
		return isOfVersions && p.New.Lists(p.Old.Storage()) && s.Storage.Names(p.Name()) && (s.Storage.Version == "" || s.Storage.Version != change.Version)
	}
	versions := s.Match.VersionsOf(p.Old.Spec.Group, p.Old.Spec.Names.Kind)
	switch {
	case len(versions) == 0:
		return false
	case change.Code == CRDRemoved:
		return s.Move != nil || s.Delete != nil
	case len(change.Path) == 0 || !p.Old.HasWebhook() && !slices.ContainsFunc(versions, func(v string) bool { return p.Old.Lists(v) || p.New.Lists(v) }):
		return false
	case p.Old.HasWebhook() && !slices.Contains(versions, change.Version):
		return false
	}
	return s.Mentions(change.Path)
}
