// Package yamlfile reads YAML and JSON manifests as kubectl does, and rewrites them so that only what changed
// shows in a diff. It knows no migration and no cluster.
//
// No error quotes a value, as it may be a Secret's.
package yamlfile

import (
	"bytes"
	"cmp"
	"errors"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/yamlfile/text"
)

// Found is an object, and where it starts.
type Found struct {
	Object object.Object
	// Position is "file:line".
	Position string
	// Source is the file of a chart that `helm template` says it came from, or "".
	Source string
	// Comment is the first line of its document, if that is a comment.
	Comment string
	// Place is where it is in its File.
	Place Place
}

// Skipped is a file, a folder or one document that was left alone.
type Skipped struct {
	// Path is "file:line" for one document of a file that has objects in others.
	Path   string
	Reason string
	// Opaque means that it may well describe objects, which cannot be read or safely edited.
	Opaque bool
}

// File is a parsed file.
type File struct {
	// Path is the name to show, and Data the bytes that were read.
	Path string
	Data []byte
	// Objects are in the order of the file. The items of a List count one by one.
	Objects []Found
	// Skipped has the file itself if it has no Objects, and otherwise each document that is no object.
	Skipped []Skipped

	text string
	form text.Form
	json bool
	docs []*doc
	// inParts says that its documents are let go once they are read, and count how many objects they hold.
	inParts bool
	count   int
	// isSigned says that SOPS has encrypted it.
	isSigned bool
	// lines finds the lines in the document linesOf. A syntax tree takes 30 times its text, so only one is kept.
	lines   func(object.Path) int
	linesOf *doc
}

// doc is a stretch of the file's text with at most one value. The stretches, joined, are the whole text.
type doc struct {
	// marker is the "---" line, if there is one, and tail starts at a "..." line. In JSON they are white space.
	marker, body, tail string
	// line is that of the body's start, from 1, and start that of its value.
	line, start int
	value       any
	// first and count say which of the file's Objects are here.
	first, count int
}

func (d *doc) text() string { return d.marker + d.body + d.tail }

// load parses the body.
func (d *doc) load(isJSON bool) error {
	if isJSON {
		return d.loadJSON()
	}
	return d.loadYAML()
}

func (d *doc) isEncrypted() bool { return object.Of(d.value).IsEncrypted() }

// unparsable is the error of a file that parse failed on.
func unparsable(name string, broken *text.Error) error {
	return fault.Usagef("%s:%d: %s", name, broken.Line, broken.Reason)
}

// ParseObjects reads data that must hold objects and nothing else. It may hold none.
func ParseObjects(name string, data []byte) ([]Found, error) {
	file, err := parse(name, data, false)
	if broken, ok := errors.AsType[*text.Error](err); ok {
		return nil, unparsable(name, broken)
	}
	if len(file.Skipped) > 0 {
		return nil, fault.Usagef("%s: %s", file.Skipped[0].Path, file.Skipped[0].Reason)
	}
	return file.Objects, nil
}

var (
	apiVersionKey = regexp.MustCompile(`(?im)(^|[{,\r])[^\w#\n]*apiVersion\W{0,3}[:=]`)
	kindKey       = regexp.MustCompile(`(?im)(^|[{,\r])[^\w#\n]*kind\W{0,3}[:=]`)
	metadataKey   = regexp.MustCompile(`(?m)^metadata:`)
	templateSign  = regexp.MustCompile(`(?m)\{\{[^}\n]*\.(Values|Release|Chart)\b|^\s*\{%`)
	helmSource    = regexp.MustCompile(`^\s*# Source: (\S+)`)
	yttSign       = regexp.MustCompile(`(?m)^#@ ?(load\(|overlay/|data/)`)
)

const templateReason = "a template, not a manifest"

// IsTemplate reports a file that was skipped as one.
func (f *File) IsTemplate() bool { return len(f.Skipped) > 0 && f.Skipped[0].Reason == templateReason }

// Parse reads a file that may or may not be a manifest. One that is broken is an error only if it plainly is one.
func Parse(name string, data []byte) (*File, error) { return classify(name, data, false) }

func classify(name string, data []byte, inParts bool) (*File, error) {
	if name != Stdin && bytes.Contains(data, []byte("{{")) && inChart(name) {
		return skippedFile(name, data, templateReason, kindKey.Match(data)), nil
	}
	file, err := parse(name, data, inParts)
	if broken, ok := errors.AsType[*text.Error](err); ok {
		narrow := strings.ReplaceAll(string(data), "\x00", "")
		versioned, kinded := apiVersionKey.MatchString(narrow), kindKey.MatchString(narrow)
		manifest := versioned && kinded || (versioned || kinded) && metadataKey.MatchString(narrow)
		switch {
		// Standard input is the whole of what a pipeline checks, so it never passes as skipped.
		case isTemplate(file.text, broken.Line) && (name != Stdin || !manifest):
			return skippedFile(name, data, templateReason, manifest), nil
		// Without its kustomization, a patch would be taken for an object.
		case !manifest && !IsKustomization(name):
			return skippedFile(name, data, "not a manifest ("+broken.Error()+")", false), nil
		}
		return nil, unparsable(name, broken)
	}
	switch {
	// Flux's own Kustomizations are often saved under that name.
	case IsKustomization(name) && file.count == 0:
		file.Objects, file.Skipped = nil, []Skipped{{Path: name, Reason: kustomizationReason, Opaque: true}}
	case yttSign.MatchString(file.text):
		return skippedFile(name, data, templateReason, true), nil
	case file.count == 0 && len(file.Skipped) == 0:
		file.Skipped = []Skipped{{Path: name, Reason: "holds no object"}}
	case file.count == 0:
		file.Skipped = file.Skipped[:1]
		file.Skipped[0].Path = name
	}
	return file, nil
}

func skippedFile(name string, data []byte, reason string, opaque bool) *File {
	return &File{Path: name, Data: data, Skipped: []Skipped{{Path: name, Reason: reason, Opaque: opaque}}}
}

// isTemplate tells a template from a broken manifest that has "{{" in some string, as alerting rules do.
func isTemplate(content string, brokenLine int) bool {
	lines := strings.Split(content, "\n")
	near := lines[min(max(brokenLine-2, 0), len(lines)):min(brokenLine, len(lines))]
	return templateSign.MatchString(content) || strings.Contains(strings.Join(near, "\n"), "{{")
}

// IsKustomization reports whether a file is named as kustomize wants its own to be, whatever the case.
func IsKustomization(name string) bool {
	base := strings.ToLower(filepath.Base(name))
	return strings.TrimSuffix(base, filepath.Ext(base)) == "kustomization"
}

const (
	kustomizationReason = "a kustomization, not a manifest"
	encryptedReason     = "encrypted with SOPS: decrypt it, migrate it and encrypt it again"
	namelessReason      = "not a whole object: it has no metadata.name"
)

// parse returns a file even with an error, which is a *text.Error.
func parse(name string, data []byte, inParts bool) (*File, error) {
	file, err := cut(name, data)
	file.inParts = inParts
	isEncrypted, source := false, ""
	var notWhole error
	for n := 0; err == nil && n < len(file.docs); n++ {
		d := file.docs[n]
		// A file of crds/ has one such line, however many documents it holds.
		if match := helmSource.FindStringSubmatch(d.body); match != nil {
			source = match[1]
		}
		if err = d.load(file.json); err == nil {
			isEncrypted, notWhole = isEncrypted || d.isEncrypted(), cmp.Or(notWhole, file.collectDocument(n, source))
		}
		if file.count += d.count; inParts {
			d.value, file.Objects = nil, nil
		}
	}
	// SOPS signs the whole file, so no part of it may change. A stream is many files, joined.
	if file.lines, file.linesOf = nil, nil; err == nil && isEncrypted && name != Stdin {
		file.Objects, file.count, file.isSigned, file.Skipped = nil, 0, true, []Skipped{{Path: name, Reason: encryptedReason, Opaque: true}}
		return file, nil
	}
	return file, cmp.Or(file.explain(err), notWhole)
}

func (f *File) explain(err error) error {
	if start := strings.TrimSpace(f.text); err != nil && (strings.HasPrefix(start, "//") || strings.HasPrefix(start, "/*")) {
		return text.Errorf(1, "a comment in the style of JavaScript, which neither JSON nor YAML has. Remove it")
	}
	return err
}

// collectDocument adds the objects of a document that is loaded.
func (f *File) collectDocument(n int, source string) error {
	d := f.docs[n]
	d.first = len(f.Objects)
	err := f.collect(Place{Document: n}, d.value, nil)
	d.count = len(f.Objects) - d.first
	for i := range d.count {
		f.Objects[d.first+i].Source = source
		if line, _, _ := strings.Cut(d.body, "\n"); strings.HasPrefix(line, "#") {
			f.Objects[d.first+i].Comment = strings.TrimSpace(line)
		}
	}
	return err
}

// cut returns a file with docs that are not loaded. Text that starts with a bracket is JSON if it parses as such,
// and may otherwise be flow-style YAML.
func cut(name string, data []byte) (file *File, err error) {
	file = &File{Path: name, Data: data}
	if file.text, file.form, err = text.Decode(data); err != nil {
		return file, err
	}
	if start := strings.TrimSpace(file.text); strings.HasPrefix(start, "{") || strings.HasPrefix(start, "[") {
		file.docs, err = splitJSON(file.text)
		if file.json = err == nil; file.json || strings.EqualFold(filepath.Ext(name), ".json") {
			return file, err
		}
	}
	file.docs, err = splitYAML(file.text)
	return file, err
}

// collect adds the objects in a value, which is an item of list unless that is nil.
func (f *File) collect(at Place, value any, list object.Object) error {
	o := asItem(value, list)
	if isList(o) {
		for i, item := range o.List("items") {
			if err := f.collect(Place{at.Document, at.Path.Key("items").Index(i)}, item, o); err != nil {
				return err
			}
		}
		return nil
	}
	switch reason, broken := whyNoObject(o); {
	case value == nil && list == nil:
	case list == nil && f.docs[at.Document].isEncrypted():
		f.Skipped = append(f.Skipped, Skipped{f.Position(at), encryptedReason, true})
	case broken:
		return text.Errorf(f.Line(at), "%s", reason)
	case reason != "":
		f.Skipped = append(f.Skipped, Skipped{f.Position(at), reason, reason == namelessReason})
	default:
		f.Objects = append(f.Objects, Found{Object: o, Position: f.Position(at), Place: at})
	}
	return nil
}

// whyNoObject returns "" for an object. What is broken was plainly meant as one.
func whyNoObject(o object.Object) (reason string, broken bool) {
	typed := o.APIVersion() != "" && o.Kind() != ""
	name := o.Map("metadata")["name"]
	namespace := o.Map("metadata")["namespace"]
	switch {
	case object.Group(o.APIVersion()) == "kustomize.config.k8s.io":
		return kustomizationReason, false
	case !typed && name != nil && o.Kind() != "":
		return "the object has no apiVersion. Add it, or check its spelling and indentation", true
	case !typed && name != nil && o.APIVersion() != "":
		return "the object has no kind. Add it, or check its spelling and indentation", true
	case !typed:
		return "not a manifest: it has no apiVersion and kind at the top", false
	case !object.IsEmpty(name, object.Unset) && o.Name() == "", !object.IsEmpty(namespace, object.Unset) && o.Namespace() == "":
		return "metadata.name or metadata.namespace is not a string. Put it in quotes", true
	case o.Name() == "" && o.Text("metadata", "generateName") == "":
		return namelessReason, false
	}
	return "", false
}

func isList(o object.Object) bool {
	items, has := o["items"]
	_, listed := items.([]any)
	return has && (listed || items == nil) && strings.HasSuffix(o.Kind(), "List") && o.Name() == ""
}

// asItem returns the value as an object. The items of a typed list, such as a ConfigMapList, may leave out their type.
func asItem(value any, list object.Object) object.Object {
	content, _ := value.(map[string]any)
	o := object.Object(content)
	if kind := itemKind(list); kind != "" && o != nil && o.Kind() == "" && o.APIVersion() == "" {
		return o.With(object.Keys("apiVersion"), list.APIVersion()).With(object.Keys("kind"), kind)
	}
	return o
}

// itemKind is "" for a List, which holds any kind.
func itemKind(list object.Object) string { return strings.TrimSuffix(list.Kind(), "List") }
