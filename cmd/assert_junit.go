package cmd

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"kdir/pkg/base/failure"
	"kdir/pkg/jobs/assertion"
)

var errUnfinished = errors.New("kdir assert did not finish")

// addJUnitFlag adds --junit. Even a refused command line replaces the report of an earlier run, which CI would take for the new one.
func addJUnitFlag(a *app, command *cobra.Command, path *string) {
	command.Flags().StringVar(path, "junit", "", "write JUnit XML to this `FILE`; - prints it in place of the table")
	command.SetFlagErrorFunc(func(c *cobra.Command, err error) error {
		err = c.Parent().FlagErrorFunc()(c, err)
		return errors.Join(err, outdateJUnit(junitPathIn(a.args), err))
	})
	resolveFlags := command.PreRunE
	command.PreRunE = func(c *cobra.Command, args []string) error {
		err := resolveFlags(c, args)
		if err == nil {
			return outdateJUnit(*path, errUnfinished) // in case the run is killed
		}
		return errors.Join(err, outdateJUnit(*path, err))
	}
}

// junitPathIn finds the flag past the wrong one at which the real parser has stopped.
func junitPathIn(args []string) string {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	path := flags.String("junit", "", "")
	_ = flags.Parse(args) // the real parser's error is the one to show
	return *path
}

// outdateJUnit replaces a report that exists. It leaves a pipe alone, whose reader expects one document.
func outdateJUnit(path string, why error) error {
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && path != standardStream {
		return writeJUnit(io.Discard, path, &assertion.Report{}, why)
	}
	return nil
}

// writeJUnit shows the error that the run ends with, if the report alone would pass.
func writeJUnit(stdout io.Writer, path string, report *assertion.Report, ending error) error {
	if err := checkReplaceable("--junit", path, "<testsuite"); err != nil {
		return err
	}
	problem := ""
	if ending != nil {
		problem = failure.Text(ending)
	}
	text, err := report.JUnit(problem)
	switch {
	case err != nil, path == "":
	case path == standardStream:
		_, err = stdout.Write(text)
	default:
		if err = os.WriteFile(path, text, 0o644); errors.Is(err, os.ErrPermission) && os.Remove(path) == nil {
			err = os.WriteFile(path, text, 0o644) // the earlier report was another user's
		}
	}
	if err != nil {
		return fmt.Errorf("--junit: %w", err)
	}
	return nil
}
