package jq

import (
	"fmt"
	"regexp"
	"strings"
)

var (
	apiVersionForm = regexp.MustCompile(`^(?:[a-z0-9](?:[-a-z0-9.]*[a-z0-9])?/[a-z](?:[-a-z0-9]*[a-z0-9])?|v[0-9][a-z0-9]*)$`)
	kindForm       = regexp.MustCompile(`^[A-Za-z][-A-Za-z0-9]*$`)
)

// CheckAPIVersion refuses text that no server could have as an apiVersion.
func CheckAPIVersion(text string) error {
	if !apiVersionForm.MatchString(text) {
		return fmt.Errorf("%.100q is not an apiVersion such as v1 or example.com/v1", text)
	}
	return nil
}

// CheckKind refuses text that no server could have as a kind.
func CheckKind(text string) error {
	if !kindForm.MatchString(text) {
		return fmt.Errorf("%.100q is not a kind such as Deployment", text)
	}
	return nil
}

// CheckName refuses text that no object could have as its name. Kinds differ in what more they ask.
func CheckName(text string) error {
	if text == "" || text == "." || text == ".." || strings.ContainsAny(text, "/%") {
		return fmt.Errorf("%.100q is not the name of an object", text)
	}
	return nil
}
