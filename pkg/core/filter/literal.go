package filter

import (
	"slices"
	"strings"
)

// IsPattern reports whether a name has a wildcard.
func IsPattern(name string) bool { return strings.Contains(name, "*") }

// IsLiteral reports whether the filter spells out every topic that it selects.
func (f Filter) IsLiteral() bool {
	return len(f.Topics) > 0 && !slices.ContainsFunc(f.Topics, IsPattern)
}
