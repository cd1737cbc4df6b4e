package assertion

import (
	"encoding/xml"
	"fmt"

	"kdir/pkg/base/ui"
)

type (
	junitSuites struct {
		XMLName xml.Name   `xml:"testsuites"`
		Suite   junitSuite `xml:"testsuite"`
	}
	junitSuite struct {
		Name     string      `xml:"name,attr"`
		Tests    int         `xml:"tests,attr"`
		Failures int         `xml:"failures,attr"`
		Errors   int         `xml:"errors,attr"`
		Cases    []junitCase `xml:"testcase"`
	}
	junitCase struct {
		Class   string        `xml:"classname,attr"`
		Name    string        `xml:"name,attr"`
		Failure *junitMessage `xml:"failure"`
		Error   *junitMessage `xml:"error"`
	}
	junitMessage struct {
		Message string `xml:"message,attr"`
		Text    string `xml:",chardata"`
	}
)

// JUnit returns the report as JUnit XML: a test case for each rule and subject. A problem
// is why the run failed, or "". It is a case of its own if no other case shows a failure.
func (r *Report) JUnit(problem string) ([]byte, error) {
	suite := junitSuite{Name: "kdir assert", Tests: len(r.Outcomes), Failures: r.Failed, Errors: r.Unknown}
	for _, o := range r.Outcomes {
		test := junitCase{Class: ui.Escape(o.Subject), Name: ui.Escape(o.Rule)}
		text := ui.Escape(fmt.Sprintf("expected %s, found %s", o.Rule, o.Actual))
		switch o.Status {
		case Failed:
			test.Failure = &junitMessage{text, text}
		case Unknown:
			test.Error = &junitMessage{text, text}
		case Passed:
		}
		suite.Cases = append(suite.Cases, test)
	}
	if problem != "" && r.Failed+r.Unknown == 0 {
		text := ui.Escape(problem)
		suite.Cases = append(suite.Cases, junitCase{Class: "kdir", Name: "assert", Error: &junitMessage{text, text}})
		suite.Tests, suite.Errors = suite.Tests+1, 1
	}
	text, err := xml.MarshalIndent(junitSuites{Suite: suite}, "", "  ")
	return fmt.Appendf(nil, "%s%s\n", xml.Header, text), err
}
