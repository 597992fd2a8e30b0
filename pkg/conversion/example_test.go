package conversion_test

import (
	"context"
	"fmt"

	"github.com/upgrade/upgrade/examples/widget"
	"github.com/upgrade/upgrade/pkg/conversion"
)

// The handler here is controller-runtime's, around a conversion that forgets spec.note.
func ExampleCheckFile() {
	handler := widget.Handler("example.com", widget.DropNote)
	findings, err := conversion.CheckFile(context.Background(), "../../examples/widget/crds/new.yaml", handler, conversion.Options{})

	fmt.Println(err != nil)
	fmt.Println(findings[0].Code, findings[0].Path)
	fmt.Println(findings[0].Message)
	// Output:
	// true
	// field-lost .spec.note
	// converting a Widget from v1 to v2 drops .spec.note, although both versions have a place for the value. Fix the webhook
}

// A loss that is intended is accepted by its path.
func ExampleOptions() {
	handler := widget.Handler("example.com", widget.DropNote)
	opts := conversion.Options{Ignore: []string{".spec.note"}}
	_, err := conversion.CheckFile(context.Background(), "../../examples/widget/crds/new.yaml", handler, opts)

	fmt.Println(err)
	// Output: <nil>
}
