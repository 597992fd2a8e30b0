package offline

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"

	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/gitops/kustomize"
	"github.com/upgrade/upgrade/internal/gitops/overlay"
	"github.com/upgrade/upgrade/internal/gitops/repo"
)

// This file builds the kustomizations as they are, and migrates their patches.

// build is a kustomization before the migration.
type build struct {
	*kustomize.Kustomization
	old repo.Blob
	err error
	// inScope says that it reads a file that was given, and one that a step may concern.
	inScope bool
	// isExcluded says that only --exclude keeps it out of that.
	isExcluded bool
	// source is the object of a build of Flux, and from the build that has rendered that, if any, under key.
	source kustomize.Source
	from   *build
	key    object.Key
}

// builds are those of a run.
type builds struct {
	list  []*build
	byDir map[string]*build
	// identities has the most telling render of each object, and fluxNamespaces the namespace that Flux gives it.
	identities     map[kustomize.Source]identity
	fluxNamespaces map[kustomize.Source]string
	// rendered holds the files whose objects are in some build.
	rendered map[string]bool
	// elsewhere holds the Kustomizations of Flux that patch a kind which is migrated, and whose folder is not known.
	elsewhere []kustomize.Source
}

func (r *filesRun) oldObjects(b *build) (objects []kustomize.Rendered) {
	_ = kjson.Unmarshal(r.spool.Get(b.old), &objects) // The spool tells if it has failed.
	return objects
}

// buildAll renders each kustomization that the migrations may concern, and each that has Kustomizations of Flux.
func (r *filesRun) buildAll(ctx context.Context) {
	r.builds = builds{byDir: map[string]*build{}, identities: map[kustomize.Source]identity{}, fluxNamespaces: map[kustomize.Source]string{}, rendered: map[string]bool{}}
	kinds := kindNames(r.migrator.matched, r.migrator.held)
	r.builder = &kustomize.Builder{Tree: &r.tree, Traced: append(slices.Clip(kinds), "Kustomization"), Spool: &r.spool}
	isFluxFile, seen := map[string]bool{}, map[string]bool{}
	var queue []*build
	addFlux := func(found kustomize.Rendered, from *build) {
		settings := kustomize.FluxSettings(found.Object)
		id := found.Source.File + string(object.JSON(settings))
		if !kustomize.IsFlux(found.Object) || found.Source.File == "" || settings == nil || seen[id] || from.descendsFrom(found.Source) {
			return
		}
		if k := r.tree.Flux(settings, found.Source.File, r.topFor(found.Source.File)); k != nil {
			seen[id], queue = true, append(queue, &build{Kustomization: k, source: found.Source, from: from, key: found.Object.Key()})
		} else if mentionsAny(object.JSON(settings["patches"]), kinds) && !slices.Contains(r.builds.elsewhere, found.Source) {
			r.builds.elsewhere = append(r.builds.elsewhere, found.Source)
		}
	}
	for _, k := range r.tree.All() {
		if !k.IsComponent {
			queue = append(queue, &build{Kustomization: k})
		}
	}
	for _, found := range r.flux {
		if role := r.tree.RoleOf(found.Source.File); kustomize.IsFlux(found.Object) && role&^kustomize.AsResource == 0 {
			isFluxFile[found.Source.File] = true
			addFlux(found, nil)
		}
	}
	mentions := r.mentioning(kinds)
	for i := 0; i < len(queue) && ctx.Err() == nil; i++ {
		b, isGiven, isConcerned, hasFlux := queue[i], false, r.generates(queue[i].Kustomization, kinds), false
		for file, role := range r.tree.Files(b.Kustomization) {
			isGiven, hasFlux = isGiven || r.names[file] != "", hasFlux || role&kustomize.AsResource != 0 && isFluxFile[file]
			isConcerned = isConcerned || role != kustomize.AsInput && mentions(file) // A patch may change a kind.
		}
		b.isExcluded = isGiven && isConcerned && r.excluded.Match(b.File, false)
		if b.inScope = isGiven && isConcerned && !b.isExcluded; !isConcerned && !hasFlux || !isGiven && !hasFlux {
			continue
		}
		var objects []kustomize.Rendered
		objects, b.err = r.builder.Build(b.Kustomization, os.ReadFile)
		b.old, r.builds.list = r.spool.Put(object.JSON(objects)), append(r.builds.list, b)
		if !b.IsFlux() {
			r.builds.byDir[b.Dir] = b
		}
		for _, found := range objects {
			if addFlux(found, b); b.inScope && r.migrator.concerns(found.Object) {
				r.noteRender(b, found)
			}
		}
	}
}

// descendsFrom reports a build that an object of Flux has led to, so that one which builds itself comes to an end.
func (b *build) descendsFrom(source kustomize.Source) bool {
	return b != nil && (b.source == source || b.from.descendsFrom(source))
}

// mentioning returns a test for the files that name any of some kinds.
func (r *filesRun) mentioning(kinds []string) func(file string) bool {
	known := map[string]bool{}
	return func(file string) bool {
		if _, has := known[file]; !has {
			data, _ := os.ReadFile(file) // The build says what is wrong with it.
			known[file] = mentionsAny(data, kinds)
		}
		return known[file]
	}
}

func mentionsAny(data []byte, words []string) bool {
	data = bytes.ReplaceAll(data, []byte{0}, nil) // As UTF-16 has them.
	return slices.ContainsFunc(words, func(word string) bool { return bytes.Contains(data, []byte(word)) })
}

func (r *filesRun) generates(k *kustomize.Kustomization, kinds []string) bool {
	return slices.ContainsFunc(r.tree.Under(k), func(k *kustomize.Kustomization) bool {
		return slices.ContainsFunc(k.Generators, func(g kustomize.Generator) bool { return slices.Contains(kinds, g.Kind) })
	})
}

func (r *filesRun) noteRender(b *build, found kustomize.Rendered) {
	r.builds.rendered[found.Source.File] = true
	if id := identityOf(found.Object, found.Source.Key, r.migrator.steps); id.rank > r.builds.identities[found.Source].rank {
		r.builds.identities[found.Source] = id
	}
	if b.IsFlux() && b.Namespace != "" && found.Source.Key.Namespace == "" {
		r.builds.fluxNamespaces[found.Source] = found.Object.Namespace()
	}
}

// isMigrated reports an object of a build whose source this run changes.
func (r *filesRun) isMigrated(found kustomize.Rendered) bool {
	return r.isManifest(found.Source.File) && !found.Object.IsEncrypted()
}

// name is that of a build in messages.
func (r *filesRun) name(b *build) string {
	if b.IsFlux() {
		return "Flux's " + object.Name("Kustomization", b.source.Key.Namespace, b.source.Key.Name)
	}
	return r.shown(filepath.Dir(b.File))
}

// migrateOverlays works out what the patches and selectors of the builds are to say.
func (r *filesRun) migrateOverlays(ctx context.Context) {
	r.overlays = overlay.Migrator{Tree: &r.tree,
		Inputs: func(path string) ([]kustomize.Rendered, bool) {
			var objects []kustomize.Rendered
			if b := r.builds.byDir[path]; b != nil && b.err == nil {
				objects = r.oldObjects(b)
			} else if r.tree.At(path) != nil {
				return nil, false
			} else {
				objects = r.builder.Objects(path, os.ReadFile)
			}
			return slices.DeleteFunc(objects, func(found kustomize.Rendered) bool { return !r.migrator.concerns(found.Object) || !r.isMigrated(found) }), true
		},
		Migrate: func(found kustomize.Rendered) (object.Object, []object.Rename) {
			own, id := found.Object, r.builds.identities[found.Source]
			found.Object = id.on(own)
			record, renames := r.migrator.one(ctx, found)
			if record.Refusal != nil {
				return nil, nil
			}
			return id.off(record.Object, own), renames
		},
	}
	for _, b := range r.builds.list {
		if b.inScope && ctx.Err() == nil {
			r.overlays.Kustomization(b.Kustomization)
		}
	}
}
