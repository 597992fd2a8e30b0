package cli_test

import (
	"context"
	"os"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/upgrade/upgrade/pkg/cli"
	"github.com/upgrade/upgrade/pkg/upgrade"
)

// This is all of an operator's own main, which passes an embed.FS in place of the folder.
// examples/embedded is a whole program.
func ExampleMain() {
	lowerColor := func(_ context.Context, widget map[string]any) error {
		color, found, err := unstructured.NestedString(widget, "spec", "color")
		if err != nil || !found {
			return err
		}
		return unstructured.SetNestedField(widget, strings.ToLower(color), "spec", "color")
	}
	os.Exit(cli.Main(cli.Options{
		Name:       "widgets",
		Migrations: os.DirFS("migrations"),
		Funcs:      map[string]upgrade.Func{"lowerColor": lowerColor},
	}))
}
