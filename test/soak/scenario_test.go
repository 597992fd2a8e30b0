package soak

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
)

const (
	// There are more Widgets than a first page holds, so that lists have a continue token to expire.
	widgets = 20
	gadgets = 4
	frozen  = 3
	junk    = 3
	// owner applies every object, and must own its fields at the end.
	owner = "gitops"
)

// scenario is one seed: its objects, what has been done to them, and what went wrong.
type scenario struct {
	seed   int
	binary string
	env    *testenv.Env
	w      *testenv.Widgets
	set    *testenv.Set
	proxy  *testenv.Proxy
	// uids holds the first uid of each object, by name. Names are unique across kinds.
	uids map[string]string

	mu         sync.Mutex
	random     *rand.Rand
	requests   int
	alarms     []alarm
	injected   map[string]int
	violations []string
	runs       []string

	rival rival
}

func newScenario(env *testenv.Env, binary string, seed int) *scenario {
	s := &scenario{seed: seed, binary: binary, env: env, w: env.Widgets(testenv.WidgetOptions{}), proxy: env.Proxy(),
		uids: map[string]string{}, random: rand.New(rand.NewPCG(uint64(seed), 1)), injected: map[string]int{}}
	s.rival = rival{scenario: s, notes: map[string][]string{}, deleted: map[string]bool{}, reborn: map[string]string{}}

	s.set = s.w.Set(nil)
	s.set.Kubeconfig = s.proxy.Kubeconfig
	files, _ := filepath.Glob("testdata/*.yaml")
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			env.T.Fatal(err)
		}
		s.set.Write(filepath.Base(file), string(text))
	}
	env.ApplyCRD(gadgetCRD("old." + s.w.Group))
	env.ApplyCRD(gadgetCRD("new." + s.w.Group))
	s.fill()
	s.w.AddV2()
	return s
}

func gadgetCRD(group string) *testenv.CRD {
	crd := &testenv.CRD{Spec: apiextensionsv1.CustomResourceDefinitionSpec{
		Group: group, Scope: apiextensionsv1.NamespaceScoped,
		Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: "Gadget", Plural: "gadgets"},
		Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
			Name: "v1", Served: true, Storage: true,
			Subresources: &apiextensionsv1.CustomResourceSubresources{Status: &apiextensionsv1.CustomResourceSubresourceStatus{}},
			Schema:       &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)}},
		}},
	}}
	crd.Name = "gadgets." + group
	return crd
}

// apply creates an object from the inside of a YAML flow map for its metadata, and one for the rest.
func (s *scenario) apply(apiVersion, kind, name, metadata, rest string) object.Object {
	created := s.env.Apply(owner, s.env.Object(fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s, namespace: %s, %s}, %s}",
		apiVersion, kind, name, s.w.Namespace, metadata, rest)))
	s.uids[name] = created.UID()
	return created
}

func ownedBy(parent object.Object) string {
	return fmt.Sprintf("ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %s}]", parent.APIVersion(), parent.Kind(), parent.Name(), parent.UID())
}

// The first object of each kind has a child and a finalizer. The rival deletes only the others.
func (s *scenario) fill() {
	for i := range widgets {
		metadata := "labels: {app: shop}"
		if i < 2 {
			metadata = `labels: {app: shop, configured: "yes"}, finalizers: [example.com/old, example.com/keep]`
		}
		widget := s.apply(s.w.V1, "Widget", fmt.Sprint("widget-", i), metadata, fmt.Sprintf("spec: {size: %d, colour: red}", i+1))
		if i == 0 {
			s.apply("v1", "ServiceAccount", "widget-child", ownedBy(widget), "")
		}
	}
	for i := range gadgets {
		gadget := s.apply("old."+s.w.Group+"/v1", "Gadget", fmt.Sprint("gadget-", i), "labels: {app: shop}, "+finalizerOf(i), fmt.Sprintf("spec: {before: %d}", i))
		s.env.PatchStatus(gadget, "status: {ready: true}")
		if i == 0 {
			s.apply("v1", "Secret", "gadget-child", ownedBy(gadget), "")
		}
	}
	for i := range frozen {
		config := s.apply("v1", "ConfigMap", fmt.Sprint("frozen-", i), `labels: {app: shop, frozen: "yes"}, `+finalizerOf(i), "immutable: true, data: {mode: old}")
		if i == 0 {
			s.apply("v1", "Secret", "frozen-child", ownedBy(config), "")
		}
	}
	for i := range junk {
		s.apply("v1", "ConfigMap", fmt.Sprint("junk-", i), `labels: {junk: "yes"}`, "")
	}
}

func finalizerOf(i int) string {
	if i == 0 {
		return "finalizers: [example.com/keep]"
	}
	return ""
}

func (s *scenario) violate(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.violations = append(s.violations, fmt.Sprintf(format, args...))
}

func (s *scenario) count(fault string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.injected[fault]++
}

func (s *scenario) roll(n int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.random.IntN(n)
}

func (s *scenario) requestCount() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests
}
