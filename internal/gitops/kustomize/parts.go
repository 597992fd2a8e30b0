package kustomize

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/yamlfile"
)

// This file finds the parts of a kustomization that speak of other objects. Each has what it says now, and what
// it is to say. One that several kustomizations share exists once.

// Place is a value in a file. With no File, it is inside a text, and cannot be changed.
type Place struct {
	File string
	yamlfile.Place
}

func (p Place) key(name string) Place { return Place{p.File, p.Below(object.Keys(name))} }
func (p Place) index(i int) Place     { return Place{p.File, p.Below(object.Path{}.Index(i))} }

// Selector is the target of a patch, or the like of a replacement or a var.
type Selector struct {
	At       Place
	Old, New object.Object
}

// Body holds the documents of a patch. Each is a map to merge, or a list of JSON 6902 operations.
type Body struct {
	// At is the text that holds it, or if InFile, the file.
	At       Place
	InFile   bool
	Old, New []any
	text     string
}

// Patch is an entry of patches, or the like. Target may be nil.
type Patch struct {
	Target *Selector
	Body   *Body
	// Applied holds the documents of Body that have been seen to apply to an object.
	Applied map[int]bool
}

// FieldPath is one in kustomize's own syntax, such as spec.ports.[name=web].port.
type FieldPath struct {
	At       Place
	Old, New string
}

// Reference is a replacement's source or one of its targets, or a var.
type Reference struct {
	Selector *Selector
	Paths    []*FieldPath
	// IsApplied says that it has been seen to select an object.
	IsApplied bool
}

// parts holds them by where they are.
type parts struct {
	selectors map[string]*Selector
	bodies    map[string]*Body
	paths     map[string]*FieldPath
	// edits has, for each file, what changes the values of its documents.
	edits map[string][]func(values []any)
	// flux holds the patches of Flux by their content. The same one may come to an object from a patch of that.
	flux map[string]*Patch
	// patches holds all, by the file that is their body, or else under "".
	patches map[string][]*Patch
}

// once returns the part at a place, which it makes at first.
func once[T any](p *parts, known *map[string]*T, at Place, part *T, edit func() (value any, changed bool)) *T {
	if at.File == "" {
		return part
	}
	id := at.File + "\x00" + strconv.Itoa(at.Document) + at.Path.String()
	if (*known)[id] != nil {
		return (*known)[id]
	}
	if *known == nil {
		*known = map[string]*T{}
	}
	if p.edits == nil {
		p.edits = map[string][]func([]any){}
	}
	(*known)[id] = part
	p.edits[at.File] = append(p.edits[at.File], func(values []any) {
		if value, changed := edit(); changed && at.Document < len(values) {
			values[at.Document] = object.Object{"": values[at.Document]}.With(append(object.Keys(""), at.Path...), value)[""]
		}
	})
	return part
}

func (p *parts) selector(content object.Object, at Place) *Selector {
	if content == nil {
		return nil
	}
	s := &Selector{at, content, content}
	return once(p, &p.selectors, at, s, func() (any, bool) { return s.New, !object.Equal(s.Old, s.New) })
}

func (p *parts) fieldPath(text string, at Place) *FieldPath {
	path := &FieldPath{at, text, text}
	return once(p, &p.paths, at, path, func() (any, bool) { return path.New, path.Old != path.New })
}

func (p *parts) inline(text string, at Place) *Body {
	values, _ := parseValues("", text) // The build says what is wrong with it.
	b := &Body{At: at, Old: values, New: slices.Clone(values), text: text}
	return once(p, &p.bodies, at, b, func() (any, bool) { return b.Text(), b.IsChanged() })
}

// IsChanged reports whether it is to say something else.
func (b *Body) IsChanged() bool { return !object.Equal(b.Old, b.New) }

// OldText returns that of an inline patch.
func (b *Body) OldText() string { return b.text }

// Text returns the new text of an inline patch, with its layout and comments.
func (b *Body) Text() string { return withValues(b.text, b.New) }

// withValues returns a text as it is if it cannot be rewritten. The build then shows that.
func withValues(text string, values []any) string {
	file, err := yamlfile.ParseValues("", []byte(text))
	if err != nil || object.Equal(file.Values(), values) {
		return text
	}
	rewritten, err := file.RewriteValues(values, yamlfile.Hints{})
	if err != nil {
		return text
	}
	return string(rewritten.Data)
}

func (t *Tree) patchFile(k *Kustomization, name string) *Body {
	p, file := &t.parts, k.resolve(name)
	t.use(k, file, AsPatch)
	if p.bodies == nil {
		p.bodies = map[string]*Body{}
	}
	if p.bodies[file] == nil {
		values, _ := readValues(file) // The build says what is wrong with it.
		p.bodies[file] = &Body{At: Place{File: file}, InFile: true, Old: values, New: slices.Clone(values)}
	}
	return p.bodies[file]
}

// addPatch takes an entry with a target, and a path or a text under textKey.
func (t *Tree) addPatch(k *Kustomization, entry object.Object, at Place, textKey string) {
	target := t.parts.selector(entry.Map("target"), at.key("target"))
	if name := entry.Text("path"); name != "" {
		k.Patches = append(k.Patches, t.parts.patch(target, t.patchFile(k, name)))
	} else {
		k.Patches = append(k.Patches, t.parts.patch(target, t.parts.inline(entry.Text(textKey), at.key(textKey))))
	}
}

func (p *parts) patch(target *Selector, body *Body) *Patch {
	if p.patches == nil {
		p.patches = map[string][]*Patch{}
	}
	patch, file := &Patch{target, body, map[int]bool{}}, ""
	if body.InFile {
		file = body.At.File
	}
	p.patches[file] = append(p.patches[file], patch)
	return patch
}

// addMerges takes a list of which each item names a file, or is a patch.
func (t *Tree) addMerges(k *Kustomization, items []any, at Place) {
	for i, item := range items {
		if text, isText := item.(string); isInline(text) {
			k.Patches = append(k.Patches, t.parts.patch(nil, t.parts.inline(text, at.index(i))))
		} else if isText {
			k.Patches = append(k.Patches, t.parts.patch(nil, t.patchFile(k, text)))
		}
	}
}

func (t *Tree) readParts(k *Kustomization, content object.Object, at Place) {
	each := func(key string, visit func(object.Object, Place)) {
		for i, item := range content.List(key) {
			if entry := object.Of(item); entry != nil {
				visit(entry, at.key(key).index(i))
			}
		}
	}
	t.addMerges(k, content.List("patchesStrategicMerge"), at.key("patchesStrategicMerge"))
	t.addMerges(k, content.List("patches"), at.key("patches")) // Their form up to kustomize 4.
	for _, key := range []string{"patches", "patchesJson6902"} {
		each(key, func(entry object.Object, at Place) { t.addPatch(k, entry, at, "patch") })
	}
	t.addReplacements(k, content.List("replacements"), at.key("replacements"))
	each("vars", func(entry object.Object, at Place) {
		for _, key := range []string{"fieldpath", "fieldPath"} {
			if text := entry.Text("fieldref", key); text != "" {
				t.addReference(k, entry.Map("objref"), at.key("objref"), t.parts.fieldPath(text, at.key("fieldref").key(key)))
			}
		}
		t.addReference(k, entry.Map("objref"), at.key("objref"))
	})
	for key, kind := range map[string]string{"configMapGenerator": "ConfigMap", "secretGenerator": "Secret"} {
		each(key, func(entry object.Object, at Place) {
			k.Generators = append(k.Generators, Generator{kind, entry.Text("name"), at})
		})
	}
	for _, item := range slices.Concat(content.List("generators"), content.List("transformers")) {
		if entry, _ := item.(string); isInline(entry) {
			for _, config := range configsIn(k.Dir, entry) {
				t.addConfig(k, config, Place{})
			}
		} else {
			t.addConfigs(k, t.useEither(k, entry, AsConfig))
		}
	}
}

// addConfigs takes a file that configures generators or transformers, or a folder whose resources do.
func (t *Tree) addConfigs(k *Kustomization, path string) {
	files := []string{path}
	if folder := t.byDir[path]; folder != nil {
		files = nil
		for file, role := range t.Files(folder) {
			if role&AsResource != 0 {
				files = append(files, file)
			}
		}
		slices.Sort(files)
	}
	for _, file := range files {
		t.use(k, file, AsConfig)
		values, _ := readValues(file) // The build says what is wrong with it.
		for i, value := range values {
			t.addConfig(k, object.Of(value), Place{file, yamlfile.Place{Document: i}})
		}
	}
}

func (t *Tree) addConfig(k *Kustomization, config object.Object, at Place) {
	if !isBuiltIn(config) {
		return
	}
	switch config.Kind() {
	case "PatchTransformer":
		t.addPatch(k, config, at, "patch")
	case "PatchJson6902Transformer":
		t.addPatch(k, config, at, "jsonOp")
	case "PatchStrategicMergeTransformer":
		t.addMerges(k, config.List("paths"), at.key("paths"))
		t.addPatch(k, config, at, "patches")
	case "ReplacementTransformer":
		t.addReplacements(k, config.List("replacements"), at.key("replacements"))
	case "ConfigMapGenerator", "SecretGenerator":
		k.Generators = append(k.Generators, Generator{strings.TrimSuffix(config.Kind(), "Generator"), config.Name(), Place{cmp.Or(at.File, k.File), at.Place}})
		for _, item := range slices.Concat(config.List("files"), config.List("envs")) {
			name, _ := item.(string)
			t.use(k, k.resolve(fileOfSource(name)), AsInput)
		}
	}
}

func (t *Tree) addReplacements(k *Kustomization, items []any, at Place) {
	for i, item := range items {
		name := object.Of(item).Text("path")
		if name == "" {
			t.addReplacement(k, object.Of(item), at.index(i))
			continue
		}
		file := k.resolve(name)
		t.use(k, file, AsConfig)
		values, _ := readValues(file) // The build says what is wrong with it.
		for n, value := range values {
			in := Place{file, yamlfile.Place{Document: n}}
			t.addReplacement(k, object.Of(value), in)
			list, _ := value.([]any)
			for j, item := range list {
				t.addReplacement(k, object.Of(item), in.index(j))
			}
		}
	}
}

func (t *Tree) addReplacement(k *Kustomization, replacement object.Object, at Place) {
	// The source's own path is one of its keys, so the selector comes first and the path changes what that leaves.
	source, from := replacement.Map("source"), at.key("source")
	t.parts.selector(source, from)
	if text := source.Text("fieldPath"); text != "" {
		t.addReference(k, source, from, t.parts.fieldPath(text, from.key("fieldPath")))
	} else {
		t.addReference(k, source, from)
	}
	for i, item := range replacement.List("targets") {
		target, to := object.Of(item), at.key("targets").index(i)
		var paths []*FieldPath
		for j, item := range target.List("fieldPaths") {
			text, _ := item.(string)
			paths = append(paths, t.parts.fieldPath(text, to.key("fieldPaths").index(j)))
		}
		t.addReference(k, target.Map("select"), to.key("select"), paths...)
		for j, item := range target.List("reject") {
			t.addReference(k, object.Of(item), to.key("reject").index(j))
		}
	}
}

func (t *Tree) addReference(k *Kustomization, selector object.Object, at Place, paths ...*FieldPath) {
	if selector != nil {
		k.References = append(k.References, &Reference{Selector: t.parts.selector(selector, at), Paths: paths})
	}
}

// Edited returns the values of a file's documents with all that its parts are to say.
func (t *Tree) Edited(file string, values []any) []any {
	if body := t.parts.bodies[file]; body != nil && object.Equal(body.Old, values) {
		values = body.New
	}
	values = slices.Clone(values)
	for _, edit := range t.parts.edits[file] {
		edit(values)
	}
	for i, value := range values {
		values[i] = t.withFluxPatches(value, t.roles[file]&AsConfig == 0)
	}
	return values
}
