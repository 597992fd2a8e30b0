// Command embedded is the whole command line of upgrade, over migrations that are compiled in and an edit written in Go.
//
//	go run ./examples/embedded test
//	go run ./examples/embedded run -n widgets-system
package main

import (
	"context"
	"embed"
	"fmt"
	"os"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/upgrade/upgrade/pkg/cli"
	"github.com/upgrade/upgrade/pkg/upgrade"
)

//go:embed migrations
var migrations embed.FS

func main() {
	os.Exit(cli.Main(cli.Options{
		Name:       "widgets",
		Migrations: migrations,
		Funcs:      map[string]upgrade.Func{"quotaInBytes": quotaInBytes},
	}))
}

// quotaInBytes turns a quantity such as "10Gi", which jq cannot read, into a number.
// It takes the old field away, so it leaves its own result alone, as every edit must.
func quotaInBytes(_ context.Context, widget map[string]any) error {
	text, found, err := unstructured.NestedString(widget, "spec", "config", "quota")
	if err != nil || !found {
		return err
	}
	quantity, err := resource.ParseQuantity(text)
	if err != nil {
		return fmt.Errorf(".spec.config.quota is %q. Write it like 10Gi", text)
	}
	unstructured.RemoveNestedField(widget, "spec", "config", "quota")
	return unstructured.SetNestedField(widget, quantity.Value(), "spec", "quota")
}
