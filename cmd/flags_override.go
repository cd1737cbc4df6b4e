package cmd

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"kdir/pkg/core/config"
	"kdir/store/secret"
)

// overridesFlag is the broker's --override: a value runs to the end of its word, and a key's last one wins.
type overridesFlag map[string]string

var laterPair = regexp.MustCompile(`[,;\s]([a-z.]+)=`)

func (overridesFlag) Type() string { return "KEY=VALUE" }

func (f overridesFlag) String() string { return strings.Join(f.GetSlice(), " ") }

// Set quotes no value in an error, since it may be a password.
func (f overridesFlag) Set(text string) error {
	key, value, isPair := strings.Cut(text, "=")
	if !isPair || key == "" {
		return errors.New("write KEY=VALUE, as in log.retention.ms=-1")
	}
	for _, later := range laterPair.FindAllStringSubmatch(value, -1) {
		if config.IsKnown(later[1]) && !config.IsSecret(key) {
			return fmt.Errorf(
				"%s would be part of the value of %s; give each its own --override, or its own line in a variable",
				later[1],
				key,
			)
		}
	}
	f[key] = value
	return nil
}

// GetSlice is what suggested commands repeat. They need no secret.
func (f overridesFlag) GetSlice() (pairs []string) {
	for _, key := range slices.Sorted(maps.Keys(f)) {
		if !config.IsSecret(key) && secret.HideInValue(f[key]) == f[key] {
			pairs = append(pairs, key+"="+f[key])
		}
	}
	return pairs
}

// addWeaker takes the pairs of a variable or of kdir.toml. To drop them all for one typed
// --override would hide a setting that keeps data.
func (f overridesFlag) addWeaker(pairs []string, source string) error {
	stronger := maps.Clone(f)
	for _, pair := range pairs {
		if err := f.Set(pair); err != nil {
			return fmt.Errorf("%s: %w", source, err)
		}
	}
	maps.Copy(f, stronger)
	return nil
}
