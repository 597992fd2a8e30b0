// Package render writes the ServiceAccount, RBAC, ConfigMap and Job that run a set of migrations: as plain
// YAML, as a Helm template or as Argo CD hooks. It knows no cluster, and is told which permissions a run needs.
package render

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	_ "embed" // for the template
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"text/template"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/api/rbac"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/job/sidecar"
	"github.com/upgrade/upgrade/internal/migrate/spec"
)

// Format is who applies the manifests.
type Format string

// The formats.
const (
	Plain  Format = "plain"
	Helm   Format = "helm"
	ArgoCD Format = "argocd"
)

// What the Job gets, unless a chart's values say otherwise.
const (
	cpuRequest = "100m"
	// cpuLimit is there because a quota on limits admits no pod that has none.
	cpuLimit      = "1"
	memoryRequest = "128Mi"
	memoryLimit   = "512Mi"
	goMemoryLimit = "400MiB"
	backoffLimit  = 4

	// helmTimeout ends a run while Helm, which waits 300 s for a hook, can still show why.
	helmTimeout = 240 * time.Second
	// deadlineMargin is how much longer the Job may last than one run, so that no retry outlives Helm's wait.
	// The pod's start and its sidecar's exit must fit in too: at the deadline the pod is deleted, with its logs.
	deadlineMargin = 50 * time.Second

	mountPath = "/migrations"
	// The CRDs are one file, in a ConfigMap of their own, or else a folder beside the migrations in the image.
	crdsPath, crdsKey = "/crds", "crds.yaml"
	// imageAnnotation is on an object that is no hook. Argo CD compares no hook, so it would not sync for a new image alone.
	imageAnnotation = "upgrade.github.io/upgrade-image"
	// longestName leaves room for "-upgrade-pre-" and a hash of 8 in a Job's name, which is also a label's value.
	longestName = validation.LabelValueMaxLength - len("-upgrade-pre-") - hashLength
	hashLength  = 8
)

// The variables that tell the container which Job it is, for Events.
const (
	EnvJobName = "JOB_NAME"
	EnvJobUID  = "JOB_UID"
)

// Options describe a run. Under Helm, any string here may hold placeholders from Expressions.
type Options struct {
	Format Format
	// Name is the set's. Namespace is the Job's and the ledger's.
	Name, Namespace string
	Image           string

	// Set is as loaded, with no params bound.
	Set    spec.Set
	Params map[string]string
	// InImage says that the image holds the migrations: at ImageDir, or without that in its program.
	InImage  bool
	ImageDir string

	// CRDs, if there are any, are for the Jobs to apply. A chart's are read from its crds/ at each render.
	CRDs []object.Object

	// Phase, if set, asks for that phase's Job alone.
	Phase spec.Phase
	// Flags are for every Job, and PostFlags only for the one that runs after the release is applied.
	Flags, PostFlags []string
	// Timeout is that of one run. Zero means none, or under Helm the default.
	Timeout time.Duration

	// Permissions returns what a run of one phase needs.
	Permissions func(set spec.Set, params map[string]string, phase spec.Phase) ([]rbac.Permission, error)

	// ValuesKey is the chart's value that holds the Job's settings, and ChartDir its folder of migrations.
	ValuesKey, ChartDir string
	Expressions         *Expressions
}

// page is what the template prints.
type page struct {
	Options
	Helm, ArgoCD bool
	// Base begins the name of every namespaced object.
	Base  string
	Jobs  []job
	Files files
	// CRDMap names the ConfigMap of the CRDs, if there is one, and CRDText is its content where that is known now.
	CRDMap, CRDText string
	Chart           chart
	Limits          limits
}

type limits struct {
	CPURequest, CPULimit, MemoryRequest, MemoryLimit, GoMemoryLimit string
	CRDsPath, CRDsKey, ImageAnnotation                              string
	BackoffLimit, Refused, Usage, Size                              int
	PodInfoDir, MountPath, LinkerdShutdown                          string
	EnvJobName, EnvJobUID                                           string
}

// job is one Job and what it needs.
type job struct {
	// Hook says that the release has yet to be applied, so that what the Job needs must be hooks too.
	Hook                     bool
	Account, Name, ConfigMap string
	Args                     []string
	Roles                    []role
}

type role struct {
	Kind, Namespace, Name string
	Rules                 []rbac.Rule
}

//go:embed manifest.tmpl
var layout string

var valuesKey = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// Render returns the manifests. The same options give the same bytes.
func Render(o Options, findings *fault.Findings) ([]byte, error) {
	o.Expressions = cmp.Or(o.Expressions, &Expressions{})
	if err := o.check(); err != nil {
		return nil, err
	}
	p := page{Options: o, Helm: o.Format == Helm, ArgoCD: o.Format == ArgoCD, Limits: limits{
		CPURequest: cpuRequest, MemoryRequest: memoryRequest, MemoryLimit: memoryLimit, GoMemoryLimit: goMemoryLimit,
		BackoffLimit: backoffLimit, Refused: fault.ExitRefused, Usage: fault.ExitUsage, Size: configMapLimit,
		PodInfoDir: sidecar.PodInfoDir, MountPath: mountPath, LinkerdShutdown: sidecar.LinkerdShutdown,
		EnvJobName: EnvJobName, EnvJobUID: EnvJobUID,
		CPULimit: cpuLimit, CRDsPath: crdsPath, CRDsKey: crdsKey, ImageAnnotation: imageAnnotation,
	}}
	var err error
	if !o.InImage {
		if p.Files, err = pack(o.Set, o.Format, findings); err != nil {
			return nil, err
		}
	}
	p.Base = o.shortName() + "-upgrade"
	if len(o.CRDs) > 0 && o.ImageDir == "" {
		if p.CRDText, err = packCRDs(o.CRDs, o.Format, findings); err != nil {
			return nil, err
		}
		if p.CRDMap = p.Base + "-crds"; o.Format == Plain {
			p.CRDMap += "-" + hash([]byte(p.CRDText))
		}
	}
	for _, phase := range o.phases() {
		j, err := p.job(phase)
		if err != nil {
			return nil, err
		}
		p.Jobs = append(p.Jobs, j)
		o.warnOfAbsentNamespaces(j.Roles, findings)
	}
	if p.Helm {
		p.Chart = newChart(o)
		for _, name := range p.Chart.Required {
			findings.Info("required-value", "", "", fmt.Sprintf("the chart renders only with the value %s.params.%s. --param %[2]s=VALUE would give it a default", o.ValuesKey, name))
		}
	}

	var out bytes.Buffer
	err = template.Must(template.New("manifests").Delims("<<", ">>").Funcs(template.FuncMap{
		"text": o.scalar, "arg": o.argument, "list": o.list, "expression": o.Expressions.expression,
		"of": func(j job, name, namespace string) map[string]any {
			return map[string]any{"Page": p, "Job": j, "Name": name, "Namespace": namespace}
		},
	}).Parse(layout)).Execute(&out, p)
	return bytes.TrimLeft(out.Bytes(), "\n"), err
}

func (o Options) check() error {
	switch {
	case strings.Contains(o.Image, "{{"):
		return fault.Usagef("--image takes no template. Give a default here; a chart's value %s.image overrides it", o.ValuesKey)
	case o.Image == "" || strings.ContainsAny(o.Image, " \t\r\n"):
		return fault.Usagef("--image must name the image that the Job runs, as in --image NAME:TAG. `make image` builds one")
	case len(validation.IsDNS1123Subdomain(o.Name)) > 0:
		return fault.Usagef("--name must name the set of migrations, in lower-case letters, digits and dashes, as in --name widgets")
	case len(validation.IsDNS1123Label(o.Namespace)) > 0:
		return fault.Usagef("--namespace must name the namespace of the Job and its ledger, as in --namespace widgets")
	case o.Format == Helm && !valuesKey.MatchString(o.ValuesKey):
		return fault.Usagef("--values-key %q must be one word of letters, digits and underscores", o.ValuesKey)
	case o.Format == Helm && (o.ChartDir == "" || strings.ContainsAny(o.ChartDir, "*?[]{}\\\n") || strings.HasPrefix(o.ChartDir, "/") ||
		slices.Contains([]string{"templates", "charts", "crds", ".."}, strings.Split(o.ChartDir, "/")[0])):
		return fault.Usagef("--chart-dir %q cannot hold the migrations. Name a folder inside the chart, "+
			"other than templates, charts and crds, as in --chart-dir migrations", o.ChartDir)
	}
	return o.Set.CheckParams(o.Params)
}

// warnOfAbsentNamespaces reports a Role in a namespace that the set itself expects some clusters to lack.
// A ClusterRole in its place would reach every namespace, so that is the author's to choose.
func (o Options) warnOfAbsentNamespaces(roles []role, findings *fault.Findings) {
	for _, m := range o.Set {
		for _, s := range m.Steps {
			namespace := s.Match.Namespace
			if s.Delete != nil && s.Match.Kind == "Namespace" {
				namespace = s.Match.Name
			} else if !s.Match.Optional {
				continue
			}
			always := slices.Contains([]string{"", o.Namespace, "default", "kube-system"}, namespace)
			if !always && slices.ContainsFunc(roles, func(r role) bool { return r.Namespace == namespace }) {
				findings.Warn("role-needs-namespace", s.Position, "", fmt.Sprintf("the Job gets a Role in %s, so the manifests cannot be applied where that "+
					"namespace is absent. If it may be, select it with `where` and not with `namespace`, and delete it `withContents`: those take a ClusterRole", namespace))
			}
		}
	}
}

func (o Options) hasPre() bool {
	return len(o.CRDs) > 0 || slices.ContainsFunc(o.Set, func(m *spec.Migration) bool { return m.Phase == spec.Pre })
}

// phases says which Jobs there are. Plain YAML has no order, so it has one.
func (o Options) phases() []spec.Phase {
	if o.Phase == "" && o.Format != Plain && o.hasPre() {
		return []spec.Phase{spec.Pre, spec.Post}
	}
	return []spec.Phase{cmp.Or(o.Phase, spec.Post)}
}

// shortName is the set's name, cut so that two long names still differ.
func (o Options) shortName() string {
	const kept = longestName - hashLength - 1
	switch {
	case hasPlaceholder(o.Name):
		name := o.Expressions.expression(o.Name)
		return o.Expressions.variable("name", fmt.Sprintf(`ternary (printf "%%s-%%s" (trunc %d %s | trimAll "-.") (sha256sum %[2]s | trunc %d)) %[2]s (gt (len %[2]s) %[4]d)`,
			kept, name, hashLength, longestName))
	case len(o.Name) > longestName:
		return strings.TrimRight(o.Name[:kept], "-.") + "-" + hash([]byte(o.Name))
	}
	return o.Name
}

func hash(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data))[:hashLength] }

func (p page) job(phase spec.Phase) (job, error) {
	suffix := ""
	if phase == spec.Pre {
		suffix = "-pre"
	}
	name := p.Base + suffix
	j := job{Hook: phase == spec.Pre && p.Format != Plain, Account: name, Name: name, Args: p.args(phase)}
	if p.Files.Count > 0 {
		j.ConfigMap = name
	}
	needed, err := p.permissions(phase)
	if err != nil {
		return j, err
	}
	if j.Roles, err = p.roles(name, suffix, needed); err != nil {
		return j, err
	}
	// A Job's template cannot change, and a finished Job does not run again. Hooks are deleted first; a plain Job
	// needs a new name.
	if p.Format == Plain {
		j.Name += "-" + hash(object.JSON([]any{layout, p.Limits, p.Image, j.Args, p.Files.YAML, p.CRDText}))
		if j.ConfigMap != "" {
			j.ConfigMap += "-" + hash([]byte(p.Files.YAML))
		}
	}
	return j, nil
}

// args has no --namespace. In a pod that defaults to the pod's own, which stays right when kustomize moves it.
func (p page) args(phase spec.Phase) []string {
	args := []string{"run", "--name=" + p.Name}
	if p.Files.Count > 0 {
		args = append(args, "--dir="+mountPath)
	} else if p.ImageDir != "" {
		args = append(args, "--dir="+p.ImageDir)
	}
	if p.CRDMap != "" {
		args = append(args, "--apply-crds="+path.Join(crdsPath, crdsKey))
	} else if len(p.CRDs) > 0 {
		args = append(args, "--apply-crds="+path.Join(p.ImageDir, crdsPath))
	}
	args = append(args, p.Flags...)
	if phase == spec.Pre {
		args = append(args, "--phase=pre")
	} else {
		args = append(args, p.PostFlags...)
	}
	if p.Helm {
		return args // The template adds the rest from the chart's values.
	}
	if p.Timeout > 0 {
		args = append(args, "--timeout="+p.Timeout.String())
	}
	for _, key := range slices.Sorted(maps.Keys(p.Params)) {
		args = append(args, "--param="+key+"="+p.Params[key])
	}
	return args
}

func (p page) roles(account, suffix string, needed []rbac.Permission) ([]role, error) {
	var roles []role
	for _, rule := range rbac.Rules(needed) {
		if strings.ContainsAny(rule.APIGroups[0]+rule.Resources[0], "*?[") {
			return nil, fault.Usagef("%s.%s is a pattern, and RBAC would need a wildcard for it. Give the CRDs that it stands for with --crds PATH",
				rule.Resources[0], rule.APIGroups[0])
		}
		if len(roles) == 0 || roles[len(roles)-1].Namespace != rule.Namespace {
			// Outside our namespace, a name must tell two installs apart. No namespace or name has a colon.
			r := role{Kind: "Role", Namespace: rule.Namespace, Name: p.Base + suffix + ":" + p.Namespace}
			switch {
			case rule.Namespace == "":
				r.Kind = "ClusterRole"
			case rule.Namespace == p.Namespace:
				r.Name = account
			case hasPlaceholder(rule.Namespace): // Two expressions may turn out to be one namespace.
				r.Name += fmt.Sprint(":", len(roles))
			}
			roles = append(roles, r)
		}
		last := &roles[len(roles)-1]
		last.Rules = append(last.Rules, rule)
	}
	return roles, nil
}
