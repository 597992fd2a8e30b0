package cli

import (
	"errors"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/upgrade/upgrade/internal/conversion/verdict"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/migrate/spec"
)

const acceptFlag = "accept"

func (f *flags) addAccept(set *pflag.FlagSet) {
	set.Var(&repeated{value: value{kind: "FILE", parse: func(text string) (err error) {
		name, data := "--accept", []byte(text)
		// `manifests` gives a Job each entry in this way, so that it needs no file.
		if !strings.HasPrefix(text, "{") {
			name = text
			if data, err = os.ReadFile(text); err != nil {
				return err
			}
		}
		accepted, err := spec.ParseAccepted(name, data)
		f.run.Accept = append(f.run.Accept, accepted...)
		return err
	}}}, acceptFlag, "the changes in conversion that a person has accepted; repeatable")
}

func (f *flags) addWriteAccept(set *pflag.FlagSet) {
	set.Var(single(&f.writeAccept, "FILE", "", func(file string) (string, error) {
		f.run.Draft = &verdict.Draft{}
		_, _, err := appendAccepted(file, f.run.Draft)
		return file, err
	}), "write-accept", "add the entries that would accept what is found to this file, and write nothing to the cluster")
}

func appendAccepted(file string, draft *verdict.Draft) (data []byte, added int, err error) {
	if data, err = os.ReadFile(file); err != nil && (file == "" || !errors.Is(err, fs.ErrNotExist)) {
		return nil, 0, err
	}
	return spec.AppendAccepted(file, data, draft)
}

// concludeAccepting follows a command that has checked conversion, and returns the error that stands.
func (a *app) concludeAccepting(err error) error {
	r, file := a.runner, a.flags.writeAccept
	if r == nil || err != nil && fault.ExitCode(err) != fault.ExitRefused {
		return err
	}
	if r.Worked || len(r.Verify) > 0 {
		r.Accept.ReportUnmatched(&a.findings)
	}
	if file == "" {
		return err
	}
	data, added, failure := appendAccepted(file, r.Draft)
	if failure == nil {
		failure = os.WriteFile(file, data, 0o644) //nolint:gosec // It is meant for Git.
	}
	if failure != nil {
		return fault.Usagef("--write-accept: %w", failure)
	}
	message := "nothing was found that it does not have"
	if added > 0 {
		message = "it now accepts " + fault.Count(added, "more change") + ". Take out each that does harm, and pass the file with --accept"
	}
	a.findings.Info("accept-written", file, "", message)
	return err
}
