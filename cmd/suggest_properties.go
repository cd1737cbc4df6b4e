package cmd

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/policy"
	"kdir/pkg/core/settings"
)

// suggestServerProperties gives the line to run after a command failed for want of the broker's file.
// kdir never takes a file that it has only found: the broker may have started on another.
func (a *app) suggestServerProperties(err error) {
	if recap, found := errors.AsType[ui.Recap](err); found {
		err = recap.Cause
	}
	if !errors.Is(err, policy.ErrNoServerProperties) {
		return
	}
	file, lead := "FILE", "Run this, with the file that the broker starts on:"
	if found := serverPropertiesNaming(a.logDirs, a.getenv("KAFKA_HOME")); len(found) == 1 {
		file, lead = found[0], found[0]+" names this directory. If the broker starts on that file, run:"
	}
	// Consent to one plan is not consent to the plan that the file leads to.
	words := slices.DeleteFunc(slices.Clone(a.args), func(word string) bool {
		return strings.HasPrefix(word, "--yes") || word == "-y"
	})
	a.ui.Note("%s\n%s", lead, ui.ShellLine(slices.Concat([]string{"kdir"}, words, []string{"--server-properties", file})...))
}

// explainMissingServerProperties says where the path of a missing file came from, if it is not on the command line.
func (a *app) explainMissingServerProperties(err error) {
	missing, _ := errors.AsType[*os.PathError](err)
	if missing == nil || !os.IsNotExist(missing) || missing.Path != a.serverProperties || a.typed["server-properties"] {
		return
	}
	source := variableOf("server-properties")
	if strings.TrimSpace(a.getenv(source)) != missing.Path {
		source = a.settings.Path
	}
	a.ui.Note("That path is from %s. Set it to the file that the broker starts on.", source)
}

// serverPropertiesNaming returns the files in the usual places that name one of the log dirs.
func serverPropertiesNaming(logDirs []string, kafkaHome string) (found []string) {
	homes := []string{".", kafkaHome, "/opt/kafka", "/opt/bitnami/kafka", "/usr/local/kafka"}
	for _, dir := range logDirs {
		homes = append(homes, filepath.Join(dir, ".."))
	}
	places := []string{"/etc/kafka", "/usr/local/etc/kafka", "/opt/homebrew/etc/kafka"}
	for _, home := range homes {
		places = append(places, home, filepath.Join(home, "config"))
	}
	for _, place := range places {
		for _, name := range []string{"server.properties", "kraft/server.properties", "broker.properties", "kafka.properties"} {
			file := filepath.Join(place, name)
			if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() || shareFile([]string{file}, found) {
				continue
			}
			if shareFile(logDirs, flagSource{values: settings.Flags{"server-properties": {file}}}.dirs()) {
				found = append(found, file)
			}
		}
	}
	return found
}
