package kube

import (
	"strings"
	"testing"
)

func TestNamed(t *testing.T) {
	t.Parallel()
	kinds := []Resource{
		{APIVersion: "v1", Plural: "services", aliases: "service svc"},
		{APIVersion: "serving.knative.dev/v1", Plural: "services", aliases: "service ksvc"},
		{APIVersion: "db.example.com/v1", Plural: "clusters", aliases: "cluster"},
		{APIVersion: "db.example.com.au/v1", Plural: "clusters", aliases: "cluster"},
		{APIVersion: "db.example.com.au/v1", Plural: "backups", aliases: "backup"},
	}
	for name, want := range map[string]string{
		"svc":                        "services",
		"services":                   "services services.serving.knative.dev",
		"services.v1.":               "services",
		"service.serving":            "services.serving.knative.dev",
		"clusters.db":                "clusters.db.example.com clusters.db.example.com.au",
		"clusters.v1.db.example.com": "clusters.db.example.com",
		"backups.db.example.com":     "",
	} {
		if got := strings.Join(Named(kinds, name), " "); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}
