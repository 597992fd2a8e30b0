package spec

import (
	"fmt"
	"path"
	"regexp"

	"k8s.io/apimachinery/pkg/util/validation"
)

// This file checks the values that a key of a migration, a flag and an option of the library have in common.

var (
	crdForm     = regexp.MustCompile(`^[-a-z0-9.*?\[\]^]+$`)
	versionForm = regexp.MustCompile(`^[a-z](?:[-a-z0-9]*[a-z0-9])?$`)
	// classOrEscape matches the parts of a glob that may hold any character.
	classOrEscape = regexp.MustCompile(`\\[-a-z0-9.]|\[[^\]/]+\]`)
)

func checkCRD(text string) error { return checkCRDForm(text, text) }

// CheckCRDArgument refuses what is neither the name of a CRD nor a glob.
// Unlike the key crd, it lets a glob have escapes and any class, as in [A-Za-z]*\.example\.com.
func CheckCRDArgument(text string) error {
	return checkCRDForm(text, classOrEscape.ReplaceAllString(text, "?"))
}

func checkCRDForm(text, form string) error {
	if _, err := path.Match(text, ""); err != nil || !crdForm.MatchString(form) {
		return fmt.Errorf(`%.100q is not a name such as widgets.example.com, or a glob such as "*.example.com"`, text)
	}
	return nil
}

// CheckStorageVersion refuses what no CRD could have as a version.
func CheckStorageVersion(text string) error {
	if !versionForm.MatchString(text) {
		return fmt.Errorf("%.100q is not a version such as v2, with no group", text)
	}
	return nil
}

// CheckNamespace refuses what no namespace could have as its name.
func CheckNamespace(text string) error {
	if len(validation.IsDNS1123Label(text)) > 0 {
		return fmt.Errorf("%.100q is not the name of a namespace, "+
			"which has at most 63 lower-case letters, digits and dashes", text)
	}
	return nil
}

// CheckParamName refuses what no migration could declare as a param.
func CheckParamName(text string) error {
	if !paramName.MatchString(text) {
		return fmt.Errorf("%.60q cannot name a param; "+
			"use letters, digits, underscores and dashes, and start with a letter", text)
	}
	return nil
}
