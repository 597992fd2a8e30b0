package verify

import (
	"fmt"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/generate"
	"github.com/upgrade/upgrade/internal/conversion/verdict"
	"github.com/upgrade/upgrade/pkg/report"
)

// compareSchemas checks a CRD whose conversion only changes apiVersion, and reports whether its schemas differ.
func (c *checker) compareSchemas() (differ bool) {
	for _, way := range c.pairs() {
		for _, path := range c.def.Schema(way.from).Dropped(c.def.Schema(way.to)) {
			change := verdict.Trip{Def: c.def, From: way.from, To: way.to}.Pruned(path)
			if differ = true; path.Under(c.opts.Ignore) || c.opts.Accept.Covers(change) {
				continue
			}
			const cure = "If the operator has a webhook, put it back in the CRD's spec.conversion; if not, make the schemas agree"
			p := problem{severity: report.Error, code: schemasDiffer, direction: way, path: path,
				message: fmt.Sprintf("%s has no conversion webhook, and the schema of %s cannot hold %s of %s, so a write at %[2]s loses it. %[5]s",
					c.kind(), way.to, path, way.from, cure),
				together: fmt.Sprintf("%s has no conversion webhook, and one version cannot hold these fields of another, so a write there loses them. %s",
					c.kind(), cure)}
			c.record(p.about(change, path, false), subject{})
		}
	}
	return differ
}

// lintMetadata warns of templates whose labels never reach the webhook.
func (c *checker) lintMetadata() {
	for _, version := range c.def.Served() {
		for _, path := range generate.PrunedMetadata(c.def.Schema(version)) {
			if !path.Under(c.opts.Ignore) {
				c.record(c.prunedMetadata(report.Warning, version, path), subject{})
			}
		}
	}
}

func (c *checker) prunedMetadata(severity report.Severity, version string, path object.Path) problem {
	const cure = "Describe its fields there; controller-gen does so with crd:generateEmbeddedObjectMeta=true"
	return problem{severity: severity, code: metadataPruned, path: path,
		message:  fmt.Sprintf("the schema of %s %s prunes what %s holds, before any conversion. %s", c.kind(), version, path, cure),
		together: fmt.Sprintf("the schema of %s prunes this embedded metadata, before any conversion. %s", c.kind(), cure),
		line:     report.PathChange{Path: path.String(), Message: "it is pruned at " + version}}
}
