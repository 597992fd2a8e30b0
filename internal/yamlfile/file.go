// Package yamlfile reads YAML and JSON manifests as kubectl does, and rewrites them so that only what changed
// shows in a diff. It knows no migration and no cluster.
//
// No error quotes a value, as it may be a Secret's.
package yamlfile

import (
	"errors"
	"fmt"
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
}

// Skipped is a file, a folder or one document that was left alone.
type Skipped struct {
	// Path is "file:line" for one document of a file that has objects in others.
	Path   string
	Reason string
	// Opaque means that it may well describe objects, which cannot be read or safely edited.
	Opaque bool
	// Text is that of the document, if the rest of its file was read.
	Text string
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
}

// doc is a stretch of the file's text with at most one value. The stretches, joined, are the whole text.
type doc struct {
	// marker is the "---" line, if there is one, and tail starts at a "..." line. In JSON they are white space.
	marker, body, tail string
	// line is that of the body's start, from 1.
	line  int
	value any
	// lineOf returns the line in the body, from 0, on which the map at a path starts.
	lineOf func(object.Path) int
	// first and count say which of the file's Objects are here.
	first, count int
}

func (d *doc) text() string { return d.marker + d.body + d.tail }

func (d *doc) isEncrypted() bool { return asItem(d.value, nil).Map("sops")["mac"] != nil }

// unparsable is the error of a file that parse failed on.
func unparsable(name string, broken *text.Error) error {
	return fault.Usagef("%s:%d: %s", name, broken.Line, broken.Reason)
}

// ParseObjects reads data that must hold objects and nothing else. It may hold none.
func ParseObjects(name string, data []byte) ([]Found, error) {
	file, err := parse(name, data)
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

const templateReason = "a template, not a manifest: change it by hand"

// Parse reads a file that may or may not be a manifest. One that is broken is an error only if it plainly is one.
func Parse(name string, data []byte) (*File, error) {
	file, err := parse(name, data)
	if broken, ok := errors.AsType[*text.Error](err); ok {
		narrow := strings.ReplaceAll(string(data), "\x00", "")
		versioned, kinded := apiVersionKey.MatchString(narrow), kindKey.MatchString(narrow)
		manifest := versioned && kinded || (versioned || kinded) && metadataKey.MatchString(narrow)
		switch {
		// Standard input is the whole of what a pipeline checks, so it never passes as skipped.
		case isTemplate(file.text, broken.Line) && (name != Stdin || !manifest):
			return skippedFile(name, data, templateReason, manifest), nil
		// Without its kustomization, a patch would be taken for an object.
		case !manifest && !isKustomization(name):
			return skippedFile(name, data, "not a manifest ("+broken.Error()+")", false), nil
		}
		return nil, unparsable(name, broken)
	}
	switch {
	case isKustomization(name):
		file.Objects, file.Skipped = nil, []Skipped{{Path: name, Reason: kustomizationReason, Opaque: true}}
	case yttSign.MatchString(file.text):
		return skippedFile(name, data, templateReason, true), nil
	case len(file.Objects) == 0 && len(file.Skipped) == 0:
		file.Skipped = []Skipped{{Path: name, Reason: "holds no object"}}
	case len(file.Objects) == 0:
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

func isKustomization(name string) bool {
	base := strings.ToLower(filepath.Base(name))
	return strings.TrimSuffix(base, filepath.Ext(base)) == "kustomization"
}

const (
	kustomizationReason = "a kustomization, not a manifest"
	encryptedReason     = "encrypted with SOPS: decrypt it, migrate it and encrypt it again"
	namelessReason      = "not a whole object: it has no metadata.name"
)

// parse returns a file even with an error, which is a *text.Error.
func parse(name string, data []byte) (*File, error) {
	file := &File{Path: name, Data: data}
	var err error
	file.text, file.form, err = text.Decode(data)
	if err != nil {
		return file, err
	}
	if err := file.split(); err != nil {
		return file, err
	}
	for _, d := range file.docs {
		// SOPS signs the whole file, so no part of it may change. A stream is many files, joined.
		if d.isEncrypted() && name != Stdin {
			file.Skipped = []Skipped{{Path: name, Reason: encryptedReason, Opaque: true}}
			return file, nil
		}
	}
	source := ""
	for _, d := range file.docs {
		// A file of crds/ has one such line, however many documents it holds.
		if match := helmSource.FindStringSubmatch(d.body); match != nil {
			source = match[1]
		}
		d.first = len(file.Objects)
		if d.isEncrypted() {
			file.Skipped = append(file.Skipped, Skipped{fmt.Sprintf("%s:%d", name, d.line+d.lineOf(nil)), encryptedReason, true, d.body})
		} else if d.value != nil {
			if err := file.collect(d, nil, d.value, nil); err != nil {
				return file, err
			}
		}
		d.count = len(file.Objects) - d.first
		for i := range d.count {
			file.Objects[d.first+i].Source = source
			if line, _, _ := strings.Cut(d.body, "\n"); strings.HasPrefix(line, "#") {
				file.Objects[d.first+i].Comment = strings.TrimSpace(line)
			}
		}
	}
	return file, nil
}

// split fills in docs. Text that starts with "{" is JSON if it parses as such, and may otherwise be flow-style YAML.
func (f *File) split() error {
	var jsonErr, err error
	if strings.HasPrefix(strings.TrimSpace(f.text), "{") {
		if f.docs, jsonErr = splitJSON(f.text); jsonErr == nil {
			f.json = true
			return nil
		}
		if strings.EqualFold(filepath.Ext(f.Path), ".json") {
			return jsonErr
		}
	}
	f.docs, err = splitYAML(f.text)
	if start := strings.TrimSpace(f.text); err != nil && (strings.HasPrefix(start, "//") || strings.HasPrefix(start, "/*")) {
		return text.Errorf(1, "a comment in the style of JavaScript, which neither JSON nor YAML has. Remove it")
	}
	return err
}

// collect adds the objects in a value, which is an item of list unless that is nil.
func (f *File) collect(d *doc, path object.Path, value any, list object.Object) error {
	line := d.line + d.lineOf(path)
	position := fmt.Sprintf("%s:%d", f.Path, line)
	o := asItem(value, list)
	if isList(o) {
		for i, item := range o.List("items") {
			if err := f.collect(d, path.Key("items").Index(i), item, o); err != nil {
				return err
			}
		}
		return nil
	}
	reason, broken := whyNoObject(o)
	switch {
	case broken:
		return text.Errorf(line, "%s", reason)
	case reason != "":
		f.Skipped = append(f.Skipped, Skipped{position, reason, reason == namelessReason, d.body})
	default:
		f.Objects = append(f.Objects, Found{Object: o, Position: position})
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
