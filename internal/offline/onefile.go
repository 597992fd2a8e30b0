package offline

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/gitops/kustomize"
	"github.com/upgrade/upgrade/internal/gitops/leftover"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/redact"
	"github.com/upgrade/upgrade/internal/store/memory"
	"github.com/upgrade/upgrade/internal/yamlfile"
	"github.com/upgrade/upgrade/internal/yamlfile/text"
	"github.com/upgrade/upgrade/pkg/report"
)

// This file takes one file through a run.

func (r *filesRun) read(entry yamlfile.Entry) ([]byte, error) {
	if entry.Path == "-" {
		return r.piped, nil
	}
	return yamlfile.ReadFile(entry.Path, nil)
}

func (r *filesRun) recordOf(path string, found yamlfile.Found) *memory.Record {
	id := r.builds.identities[kustomize.Source{File: path, Key: found.Object.Key()}]
	return &memory.Record{Object: id.on(found.Object), Position: found.Position}
}

// migrateHeld reads the objects that the migrator holds. What is wrong with a file is told when its turn comes.
func (r *filesRun) migrateHeld(ctx context.Context) {
	var all []placed
	sources, kinds := map[*memory.Record]kustomize.Source{}, kindNames(r.migrator.held)
	for i := 0; i < len(r.entries) && (len(kinds) > 0 || r.migrator.holdsAll) && ctx.Err() == nil; i++ {
		entry := r.entries[i]
		path := yamlfile.RealPath(entry.Path)
		if !entry.IsManifest || !r.isManifest(path) {
			continue
		}
		data, _ := r.read(entry)
		if !r.migrator.holdsAll && !mentionsAny(data, kinds) {
			continue
		}
		file, err := yamlfile.Open(entry.Name(), data)
		if err != nil {
			continue
		}
		n, way := 0, wayTo(entry.Path)
		r.held[path] = map[int]*memory.Record{}
		for part := range file.Parts() {
			for _, found := range part.Objects {
				if n++; r.migrator.holds(found.Object) {
					record := r.recordOf(path, found)
					r.held[path][n], sources[record], all = record, kustomize.Source{File: path, Key: found.Object.Key()}, append(all, placed{record, way})
				}
			}
		}
	}
	r.errs = append(r.errs, r.migrator.runHeld(ctx, all, sources, &r.findings, r.report.Migrations)...)
}

// subject is a file on its way.
type subject struct {
	yamlfile.Entry
	// path is the real one, and data what the file holds, or once it is changed, is to hold.
	path string
	data []byte
	// parsed is nil for a file that is no YAML, and for one that has changed since.
	parsed *yamlfile.File
	// isText says that it is a template, or is no YAML.
	isText bool
	// objects counts those that have had their turn.
	objects int
}

func (r *filesRun) visit(ctx context.Context, entry yamlfile.Entry) {
	if entry.Skip != "" {
		r.skip(entry.Path, entry.Skip)
		return
	}
	if !entry.IsManifest && isBinary(entry.Path) {
		return
	}
	s := &subject{Entry: entry, path: yamlfile.RealPath(entry.Path)}
	var err error
	switch s.data, err = r.read(entry); {
	case err != nil && entry.IsManifest:
		r.fail(s, err)
		return
	case err != nil:
		r.findings.Info("unchecked", entry.Path, "", "it was not searched: "+err.Error())
		return
	case !entry.IsManifest:
		s.isText = true
		r.retype(s, isTemplateName(entry.Path))
	case r.isManifest(s.path):
		err = r.migrateManifests(ctx, s)
	default:
		err = r.migrateParts(s)
	}
	if err != nil {
		r.fail(s, err)
		return
	}
	if entry.Path == "-" && r.Show != nil {
		r.shows = append(r.shows[:0], r.spool.Put(s.data))
	}
	r.scan(s)
}

func isBinary(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	start, _ := io.ReadAll(io.LimitReader(file, 8<<10))
	return bytes.IndexByte(start, 0) >= 0 && !bytes.HasPrefix(start, []byte("\xff\xfe")) && !bytes.HasPrefix(start, []byte("\xfe\xff"))
}

var templateName = regexp.MustCompile(`(?i)\.(tpl|tmpl|gotmpl|template|tftpl|j2|jinja2?|erb|mustache|hbs|envsubst|in)$`)

func isTemplateName(path string) bool {
	return templateName.MatchString(path) && !strings.Contains(strings.ToLower(filepath.Base(path)), ".md")
}

func (r *filesRun) skip(path, reason string) {
	r.report.Files = append(r.report.Files, report.File{Path: path, State: report.Skipped, Message: reason})
}

// fail notes what is wrong with a file. One that cannot be parsed stops the run only if a step may concern it.
func (r *filesRun) fail(s *subject, err error) {
	if fault.ExitCode(err) == fault.ExitUsage && s.Path != "-" && s.data != nil && !r.mayConcern(s) {
		r.findings.Warn("file-broken", s.Path, "", "no step concerns it, so it was passed by. It is broken: "+err.Error())
		r.skip(s.Path, "broken")
		return
	}
	r.errs, r.failed[s.path] = append(r.errs, err), true
}

func (r *filesRun) mayConcern(s *subject) bool {
	kinds := kindNames(r.migrator.matched, r.migrator.held)
	// The patches of a kustomization that cannot be read would be taken for objects.
	if k := r.tree.At(filepath.Dir(s.path)); k != nil && k.File == s.path {
		return mentionsAny(s.data, []string{"atches"}) || mentionsAny(s.data, kinds)
	}
	for i := range kinds {
		kinds[i] = strings.ToLower(kinds[i])
	}
	return r.migrator.holdsAll || mentionsAny(bytes.ToLower(s.data), kinds)
}

func (r *filesRun) change(s *subject, data []byte, diff string) {
	file := report.File{Path: s.Name(), State: report.Changed}
	if r.Show == nil {
		file.Diff = diff
	} else {
		r.shows = append(r.shows, r.spool.Put([]byte(diff)))
	}
	if r.report.Files = append(r.report.Files, file); s.Path != "-" {
		r.drafts.Put(s.Path, s.data, data)
	}
	s.data, s.parsed = data, nil
}

func (r *filesRun) rewritten(s *subject, result yamlfile.Rewritten, hide yamlfile.Hider) {
	diff := ""
	if s.Path != "-" || r.Show == nil {
		diff = result.Diff(hide)
	}
	r.change(s, result.Data, diff)
	for _, position := range result.Reformatted {
		r.findings.Warn("reformatted", position, "", "this document's layout could not be kept. Check its diff for lost comments")
	}
	for _, position := range result.Uncommented {
		r.findings.Warn("reformatted", position, "", "a comment in this document has no place in its new shape. Check its diff, and put the comment back")
	}
}

// retype changes the apiVersion lines of a template, and reports whether it has. What a generator reads is a part of a build.
func (r *filesRun) retype(s *subject, isTemplate bool) bool {
	old, form, err := text.Decode(s.data)
	if err != nil || !isTemplate || r.tree.RoleOf(s.path) != 0 || s.Path == "-" || !r.scanner.MayConcern(old) || r.drafts.Has(s.path) {
		return false
	}
	now := r.scanner.Retype(old)
	if now != old {
		r.change(s, form.Encode(now, nil), yamlfile.DiffText(s.Path, old, now))
	}
	return now != old
}

// migrateManifests takes a file that may hold objects.
func (r *filesRun) migrateManifests(ctx context.Context, s *subject) error {
	file, err := yamlfile.Open(s.Name(), s.data)
	if err != nil {
		return err
	}
	r.hasSources = r.hasSources || file.IsTemplate() || file.Count() > 0
	if s.parsed, s.isText = file, !file.IsParsed(); r.retype(s, file.IsTemplate()) {
		return nil
	}
	defer func() {
		for _, skipped := range file.Skipped {
			r.skip(skipped.Path, skipped.Reason)
		}
	}()
	if file.Count() == 0 {
		return nil
	}
	var secrets redact.Flow
	result, err := file.RewriteParts(func(part *yamlfile.File) map[int]yamlfile.Change { return r.changesOf(ctx, s, part, &secrets) }, r.migrator.hints())
	if delete(r.held, s.path); err != nil {
		return err
	}
	if r.failed[s.path] || bytes.Equal(result.Data, s.data) {
		r.report.Files = append(r.report.Files, report.File{Path: file.Path, State: report.Unchanged})
		return nil
	}
	if r.rewritten(s, result, either(secrets.Hider(), r.migrator.hider())); result.Objects == 0 {
		r.findings.Info("file-emptied", file.Path, "", "no object is left in it. Delete it, and any kustomization's entry for it")
	}
	return nil
}

func either(a, b yamlfile.Hider) yamlfile.Hider {
	if a == nil {
		return b
	}
	return func(o object.Object, scalar any) bool { return a(o, scalar) || b != nil && b(o, scalar) }
}

// changesOf migrates the objects of a part of a file that are not held, and returns what becomes of all.
func (r *filesRun) changesOf(ctx context.Context, s *subject, file *yamlfile.File, secrets *redact.Flow) map[int]yamlfile.Change {
	records, free := make([]*memory.Record, len(file.Objects)), []*memory.Record{}
	for i, found := range file.Objects {
		s.objects++
		if records[i] = r.held[s.path][s.objects]; records[i] == nil {
			records[i] = r.recordOf(s.path, found)
			free = append(free, records[i])
		}
	}
	if len(free) > 0 {
		r.errs = append(r.errs, r.migrator.run(ctx, []*memory.Store{memory.OfManifests(&r.findings, secrets, free)}, r.report.Migrations, nil)...)
	}
	changes := map[int]yamlfile.Change{}
	for i, record := range records {
		found := file.Objects[i]
		id := r.builds.identities[kustomize.Source{File: s.path, Key: found.Object.Key()}]
		change := yamlfile.Change{Object: r.tree.WithFluxPatches(id.off(record.Object, found.Object))}
		for _, made := range record.Descendants() {
			change.After = append(change.After, id.off(made, found.Object))
		}
		if len(change.After) > 0 || change.Object == nil || !object.Equal(change.Object, found.Object) {
			changes[i] = change
		}
		if record.Refusal != nil {
			r.failed[s.path] = true
			continue
		}
		r.warnOfStringData(record)
		for _, obj := range append([]object.Object{change.Object}, change.After...) {
			if !r.builds.rendered[s.path] {
				r.validate(ctx, obj, func(object.Path) string { return found.Position })
			}
		}
	}
	return changes
}

var readsData = regexp.MustCompile(`\.data\b`)

func (r *filesRun) warnOfStringData(record *memory.Record) {
	for i := 0; record.Object.IsSecret() && len(record.Object.Map("stringData")) > 0 && i < len(r.migrator.set); i++ {
		m := r.migrator.set[i]
		if slices.ContainsFunc(m.Steps, func(s spec.Step) bool { return s.Match.Kind == "Secret" }) && readsData.Match(m.Source) && !bytes.Contains(m.Source, []byte("stringData")) {
			r.findings.Warn("string-data", record.String(), ".stringData",
				"a migration works on .data, and does not see these keys, which a server would move there. Check them by hand")
		}
	}
}

// validate holds a result against --crds.
func (r *filesRun) validate(ctx context.Context, obj object.Object, positionOf func(object.Path) string) {
	problems := r.next.problems(ctx, obj)
	for _, problem := range problems {
		r.findings.Error("object-invalid", fmt.Sprintf("%s (%s)", obj, positionOf(problem.path)), problem.path.Pattern().String(),
			fault.Advice{What: "once migrated, the CRD would refuse it: " + problem.text, Fix: "mend the object or the migration"}.String())
	}
	if len(problems) > 0 {
		r.invalid++
	}
}

// migrateParts takes a kustomization, or a file that one uses for something else than objects.
func (r *filesRun) migrateParts(s *subject) error {
	role := r.tree.RoleOf(s.path)
	r.hasSources = true
	file, err := yamlfile.ParseValues(s.Name(), s.data)
	if s.parsed, s.isText = file, err != nil; role == kustomize.AsInput {
		r.skip(s.Path, "the input of a generator")
		return nil
	} else if err != nil {
		return err
	}
	values := r.tree.Edited(s.path, file.Values())
	isEncrypted := slices.ContainsFunc(file.Values(), func(value any) bool { return object.Of(value).IsEncrypted() })
	if isEncrypted || object.Equal(values, file.Values()) {
		r.skip(s.Path, map[bool]string{true: yamlfile.PatchReason, false: "a kustomization or its configuration"}[role&kustomize.AsPatch != 0]+", with nothing to change")
		return nil
	}
	result, err := file.RewriteValues(values, r.migrator.hints())
	if err != nil {
		return err
	}
	// A JSON patch does not say what it is for.
	hide := r.migrator.hider()
	if role&kustomize.AsPatch != 0 && slices.Contains(r.migrator.matched, object.Secret) {
		hide = either(func(o object.Object, _ any) bool { return o == nil || o.IsSecret() }, hide)
	}
	r.rewritten(s, result, hide)
	return nil
}

// scan lists what is left by hand in a file, by the lines that it has once it is migrated.
func (r *filesRun) scan(s *subject) {
	role := r.tree.RoleOf(s.path)
	content, _, err := text.Decode(s.data)
	if err != nil {
		content = strings.ToValidUTF8(string(s.data), "?")
	}
	scanned := leftover.Subject{Text: content, Parsed: s.parsed, Uses: r.tree.UsesOf(s.path)}
	if len(scanned.Uses) == 0 && !r.scanner.MayConcern(content) {
		return
	}
	switch {
	case s.isText && (s.IsManifest || isTemplateName(s.Path) || !yamlfile.HasManifestName(s.Path) && role == 0):
		scanned.Parsed = nil
	case s.parsed != nil:
	case s.IsManifest && r.isManifest(s.path):
		scanned.Parsed, _ = yamlfile.Open(s.Name(), s.data) // It has been read back.
	default:
		scanned.Parsed, _ = yamlfile.ParseValues(s.Name(), s.data) // If it is no YAML, it is scanned as text.
	}
	for _, item := range r.scanner.Scan(scanned) {
		r.left.add(fmt.Sprintf("%s:%d", s.Name(), item.Line), item.Cause)
	}
}
