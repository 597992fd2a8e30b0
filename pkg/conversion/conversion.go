// Package conversion checks a CRD's conversion webhook in a unit test, with no cluster and no network.
//
// It makes objects from the CRD's schemas, sends them to the handler as the API server would, between every two
// versions and back, and reports what is lost and what makes the handler fail:
//
//	func TestConversion(t *testing.T) {
//		if _, err := conversion.CheckFile(t.Context(), "config/crd/bases", handler, conversion.Options{}); err != nil {
//			t.Fatal(err)
//		}
//	}
//
// The checks and the codes of their findings are those of `upgrade verify`. Later releases may add to them.
package conversion

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/verify"
	"github.com/upgrade/upgrade/internal/conversion/webhook"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/yamlfile"
	"github.com/upgrade/upgrade/pkg/report"
)

// Options tune a check. The zero value is ready to use.
type Options struct {
	// Samples names files and folders of manifests to check besides the generated objects.
	// Objects of other kinds in them are left out.
	Samples []string
	// Ignore lists paths at and below which nothing is checked, such as .spec.legacy or .spec.**.name.
	Ignore []string
	// Accept names a file of accepted changes, as `upgrade verify --write-accept` writes one.
	Accept string
	// Seed picks the generated values. The same seed gives the same objects.
	Seed uint64
}

// Check checks the CRDs in a YAML or JSON manifest against the handler of their conversion webhook.
//
// It returns all findings, gravest first. The error is nil only if the check ran and none of them is an error.
// Its text lists those that are, each with the smallest object that shows it.
//
// The handler is also called for a CRD with no spec.conversion, which is how controller-gen writes one.
// Such a CRD needs no webhook if its schemas agree, and the handler may then refuse all its objects.
// If the handler is nil, or the strategy is None, the schemas of the versions are compared.
func Check(ctx context.Context, manifest []byte, handler http.Handler, opts Options) ([]report.Finding, error) {
	found, err := yamlfile.ParseObjects("manifest", manifest)
	if err != nil {
		return nil, err
	}
	return check(ctx, "the manifest", found, handler, opts)
}

// CheckFile is Check for the CRDs in a file or a folder.
func CheckFile(ctx context.Context, path string, handler http.Handler, opts Options) ([]report.Finding, error) {
	found, _, err := yamlfile.ReadObjects([]string{path}, strings.NewReader(""))
	if err != nil {
		return nil, err
	}
	return check(ctx, path, found, handler, opts)
}

func check(ctx context.Context, source string, found []yamlfile.Found, handler http.Handler, opts Options) ([]report.Finding, error) {
	defs, err := definitions(source, found)
	if err != nil {
		return nil, err
	}
	options := verify.Options{Seed: opts.Seed}
	if options.Samples, err = verify.ReadSamples(opts.Samples, strings.NewReader("")); err != nil {
		return nil, err
	}
	if err := verify.MatchSamples(options.Samples, defs); err != nil {
		return nil, err
	}
	for _, text := range opts.Ignore {
		path, err := object.ParsePattern(text)
		if err != nil {
			return nil, fmt.Errorf("in Options.Ignore: %w", err)
		}
		options.Ignore = append(options.Ignore, path)
	}
	if opts.Accept != "" {
		data, err := os.ReadFile(opts.Accept)
		if err == nil {
			options.Accept, err = spec.ParseAccepted(opts.Accept, data)
		}
		if err != nil {
			return nil, fmt.Errorf("in Options.Accept: %w", err)
		}
	}

	var findings fault.Findings
	for _, def := range defs {
		var hook *webhook.Client
		if handler != nil && (def.Spec.Conversion == nil || def.HasWebhook()) {
			hook = webhook.ForHandler(def, handler)
		}
		// A refusal stands for findings, which say more.
		if err := verify.Offline(ctx, hook, def, options, &findings); err != nil && fault.ExitCode(err) != fault.ExitRefused {
			return findings.List(), err
		}
	}
	options.Accept.ReportUnmatched(&findings)
	return findings.List(), describe(findings.List())
}

// definitions returns the CRDs that have something to convert.
func definitions(source string, found []yamlfile.Found) ([]*crd.Definition, error) {
	var defs []*crd.Definition
	for _, item := range found {
		if item.Object.APIVersion() != kube.CRDs.APIVersion || item.Object.Kind() != kube.CRDs.Kind {
			continue
		}
		def, err := crd.Parse(object.JSON(item.Object))
		if err != nil {
			return nil, fmt.Errorf("%s: %s: %w", source, item.Object, err)
		}
		if len(def.Spec.Versions) < 2 {
			continue
		}
		// A manifest does not say what is stored, and any version that it lists may be.
		def.Status.StoredVersions = nil
		for _, version := range def.Spec.Versions {
			def.Status.StoredVersions = append(def.Status.StoredVersions, version.Name)
		}
		if def.Storage() == "" {
			return nil, fmt.Errorf("%s: %s has no version with `storage: true`", source, item.Object)
		}
		defs = append(defs, def)
	}
	if len(defs) == 0 {
		return nil, fmt.Errorf("%s has no %s CustomResourceDefinition with two or more versions, so there is nothing to check", source, kube.CRDs.APIVersion)
	}
	return defs, nil
}

func describe(findings []report.Finding) error {
	var text strings.Builder
	count := 0
	for _, finding := range findings {
		if finding.Severity != report.Error {
			continue
		}
		count++
		fmt.Fprintf(&text, "\n%s: %s: %s", finding.Code, finding.Object, finding.Message)
		for _, line := range fault.PathLines(finding) {
			text.WriteString("\n    " + line)
		}
		if finding.Example != nil {
			fmt.Fprintf(&text, "\n    example: %s", object.JSON(finding.Example))
		}
	}
	if count == 0 {
		return nil
	}
	return errors.New("conversion has " + fault.Count(count, "fault") + ":" + fault.Printable(text.String()))
}
