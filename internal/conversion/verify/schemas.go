package verify

import (
	"fmt"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/generate"
	"github.com/upgrade/upgrade/pkg/report"
)

// compareSchemas checks a CRD whose conversion only changes apiVersion, and reports whether its schemas differ.
func (c *checker) compareSchemas() (differ bool) {
	for _, way := range c.pairs() {
		for _, path := range c.def.Schema(way.from).Dropped(c.def.Schema(way.to)) {
			if differ = true; path.Under(c.opts.Ignore) {
				continue
			}
			c.record(problem{severity: report.Error, code: schemasDiffer, direction: way, path: path, message: fmt.Sprintf(
				"%s has no conversion webhook, and the schema of %s cannot hold %s of %s, so a write at %[2]s loses it. "+
					"If the operator has a webhook, put it back in the CRD's spec.conversion; if not, make the schemas agree",
				c.kind(), way.to, path, way.from)}, subject{})
		}
	}
	return differ
}

// lintMetadata warns of templates whose labels never reach the webhook.
func (c *checker) lintMetadata() {
	for _, version := range c.def.Served() {
		for _, path := range generate.PrunedMetadata(c.def.Schema(version)) {
			if !path.Under(c.opts.Ignore) {
				c.record(problem{severity: report.Warning, code: metadataPruned, path: path, message: c.metadataAdvice(version, path)}, subject{})
			}
		}
	}
}

func (c *checker) metadataAdvice(version string, path object.Path) string {
	return fmt.Sprintf("the schema of %s %s prunes what %s holds, before any conversion. "+
		"Describe its fields there; controller-gen does so with crd:generateEmbeddedObjectMeta=true", c.kind(), version, path)
}
