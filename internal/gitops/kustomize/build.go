package kustomize

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/provider"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/kustomize/kyaml/kio"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/gitops/repo"
	"github.com/upgrade/upgrade/internal/yamlfile"
)

// Source is an object as a file has it. It is zero for one that was generated, or is of a kind that is not traced.
type Source struct {
	File string
	Key  object.Key
}

// Rendered is an object of a build.
type Rendered struct {
	Object object.Object
	Source Source
}

// sourceKey is the annotation that carries a Source through a build. kustomize keeps those with this prefix
// even from a patch that replaces all the annotations.
const sourceKey = "internal.config.kubernetes.io/upgrade-source"

const crdKind = "CustomResourceDefinition"

// Builder builds the kustomizations of a Tree.
type Builder struct {
	*Tree
	// Traced are the kinds whose objects get a Source. Unless CRDs are among them, they lose their schemas, which
	// take most of a build's time and memory.
	Traced []string
	// Spool, if set, keeps large files as they were prepared.
	Spool    *repo.Spool
	prepared map[[sha256.Size]byte]repo.Blob
}

// Read returns the content of a file.
type Read func(path string) ([]byte, error)

// Build returns the objects of a kustomization. The error holds no value of theirs.
func (b *Builder) Build(k *Kustomization, read Read) ([]Rendered, error) {
	if k.Err != nil {
		return nil, k.Err
	}
	view := &view{FileSystem: filesys.MakeFsOnDisk(), builder: b, top: k, files: b.Files(k), read: read, slim: !slices.Contains(b.Traced, crdKind)}
	objects, err := view.build()
	if err != nil && view.slimmed { // A patch may go into a schema.
		view.slim = false
		objects, err = view.build()
	}
	return objects, err
}

// Objects returns those of a file, as a build would read them.
func (b *Builder) Objects(file string, read Read) (objects []Rendered) {
	data, _ := read(file) // The build says what is wrong with it.
	if !b.mentionsTraced(data) {
		return nil
	}
	nodes, _ := readNodes(data)
	for _, node := range nodes {
		if !slices.Contains(b.Traced, node.GetKind()) {
			continue
		}
		if r, err := rendered(node); err == nil {
			objects = append(objects, Rendered{r.Object, Source{file, r.Object.Key()}})
		}
	}
	return objects
}

func (b *Builder) mentionsTraced(data []byte) bool {
	return slices.ContainsFunc(b.Traced, func(kind string) bool { return bytes.Contains(data, []byte(kind)) })
}

func readNodes(data []byte) ([]*kyaml.RNode, error) {
	return provider.NewDefaultDepProvider().GetResourceFactory().RNodesFromBytes(data)
}

// rendered takes the Source off an object.
func rendered(node *kyaml.RNode) (r Rendered, err error) {
	data, err := node.MarshalJSON()
	if err != nil {
		return r, err
	}
	if r.Object, err = object.Decode(data); err != nil {
		return r, err
	}
	annotations := object.Keys("metadata", "annotations")
	if source := r.Object.Text("metadata", "annotations", sourceKey); source != "" {
		r.Object, err = r.Object.Without(annotations.Key(sourceKey)), json.Unmarshal([]byte(source), &r.Source)
	}
	if len(r.Object.Map("metadata", "annotations")) == 0 {
		r.Object = r.Object.Without(annotations)
	}
	return r, err
}

// view is the disk as one build is to see it.
type view struct {
	filesys.FileSystem
	builder       *Builder
	top           *Kustomization
	files         map[string]Role
	read          Read
	slim, slimmed bool
}

// fluxDir is a folder that no disk has, for the kustomization that stands for one of Flux.
func (v *view) fluxDir() string {
	return filepath.VolumeName(v.top.Dir) + string(filepath.Separator) + ".flux-kustomization"
}

// building serialises builds. kustomize keeps its schema in a global, and prints its warnings by itself.
var building sync.Mutex

func (v *view) build() (objects []Rendered, err error) {
	building.Lock()
	stderr, logged := os.Stderr, log.Writer()
	os.Stderr = nil
	log.SetOutput(io.Discard)
	defer func() {
		os.Stderr = stderr
		log.SetOutput(logged)
		building.Unlock()
		if cause := recover(); cause != nil { // It panics on some malformed objects.
			err = fmt.Errorf("%v", cause)
		}
		err = brief(err)
	}()
	dir, options := v.top.Dir, krusty.MakeDefaultOptions()
	if v.top.IsFlux() {
		dir = v.fluxDir()
	}
	options.LoadRestrictions = types.LoadRestrictionsNone // As Flux builds.
	result, err := krusty.MakeKustomizer(options).Run(v, dir)
	if err != nil {
		return nil, err
	}
	for _, resource := range result.Resources() {
		r, err := rendered(&resource.RNode)
		if err != nil {
			return nil, err
		}
		objects = append(objects, r)
	}
	return objects, nil
}

var (
	// quoted matches what kustomize quotes of a patch, an object or a generator's source.
	quoted   = regexp.MustCompile(`(?s)\[patch: .*\]|\n.*|\bmap\[.*|\{.*\}|(literal sources |for value |env source files: \[[^\]]*\]|anchor ).*|\x60.*\x60`)
	wrapping = regexp.MustCompile(`^.*(?:accumulating resources from '[^']*'|recursed accumulation of path '[^']*'|accumulateDirectory): (?:.*must resolve to a file': )?`)
)

// brief keeps the innermost of kustomize's errors.
func brief(err error) error {
	if err == nil {
		return nil
	}
	const most = 300
	return errors.New(fault.Cut(wrapping.ReplaceAllString(quoted.ReplaceAllString(err.Error(), "${1}..."), ""), most))
}

func (v *view) CleanedAbs(path string) (filesys.ConfirmedDir, string, error) {
	if path == v.fluxDir() {
		return filesys.ConfirmedDir(path), "", nil
	}
	return v.FileSystem.CleanedAbs(path)
}

func (v *view) ReadFile(path string) ([]byte, error) {
	dir, name := filepath.Dir(path), filepath.Base(path)
	if dir == v.fluxDir() && name == konfig.DefaultKustomizationFileName() {
		return v.top.fluxFile(dir)
	}
	file := yamlfile.RealPath(path)
	data, err := v.read(file)
	switch {
	case err != nil:
		return nil, err
	case slices.Contains(konfig.RecognizedKustomizationFileNames(), name) && v.files[file] != AsResource:
		local, _, err := localOnly(dir, data)
		if err != nil {
			// kustomize takes an error for a file that is not there. This one names the cause when it is parsed.
			return object.JSON(map[string]bool{brief(err).Error(): true}), nil
		}
		return json.Marshal(local)
	case bytes.Contains(data, []byte(konfig.BuiltinPluginApiVersion)) && holdsURL(data):
		return nil, errRemote
	case v.files[file] == AsResource:
		return v.prepare(file, data), nil
	}
	return data, nil
}

func holdsURL(data []byte) bool {
	nodes, _ := readNodes(data)
	return slices.ContainsFunc(nodes, func(node *kyaml.RNode) bool {
		r, _ := rendered(node)
		return readsURL(r.Object)
	})
}

// prepare gives the objects of a file their Source. If it cannot, kustomize fails on the file too.
func (v *view) prepare(file string, data []byte) []byte {
	const large = 32 << 10
	b := v.builder
	slim := v.slim && len(data) > large && bytes.Contains(data, []byte("openAPIV3Schema"))
	if v.slimmed = v.slimmed || slim; !slim && !b.mentionsTraced(data) {
		return data
	}
	id := sha256.Sum256(fmt.Append(nil, file, slim, sha256.Sum256(data)))
	if blob, known := b.prepared[id]; known {
		return b.Spool.Get(blob)
	}
	nodes, err := readNodes(data)
	if err != nil {
		return data
	}
	for _, node := range nodes {
		if slices.Contains(b.Traced, node.GetKind()) {
			key := object.Object{"apiVersion": node.GetApiVersion(), "kind": node.GetKind()}.GroupKind()
			source := Source{file, object.Key{GroupKind: key, Namespace: node.GetNamespace(), Name: node.GetName()}}
			annotations := node.GetAnnotations()
			annotations[sourceKey] = string(object.JSON(source))
			_ = node.SetAnnotations(annotations) // It has metadata, or it would not have been read.
		} else if slim && node.GetKind() == crdKind {
			dropSchemas(node)
		}
	}
	text, err := kio.StringAll(nodes)
	if err != nil {
		return data
	}
	if b.Spool != nil && len(data) > large {
		if b.prepared == nil {
			b.prepared = map[[sha256.Size]byte]repo.Blob{}
		}
		b.prepared[id] = b.Spool.Put([]byte(text))
	}
	return []byte(text)
}

func dropSchemas(crd *kyaml.RNode) {
	versions, err := crd.Pipe(kyaml.Lookup("spec", "versions"))
	if err == nil && versions != nil {
		_ = versions.VisitElements(func(version *kyaml.RNode) error { return version.PipeE(kyaml.Clear("schema")) }) // It may keep them.
	}
}
