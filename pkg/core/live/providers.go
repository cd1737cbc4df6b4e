package live

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"kdir/pkg/base/textfile"
	"kdir/store/properties"
)

// resolve puts values in the place of ${PROVIDER:[PATH:]KEY}, as Kafka's own three config providers do.
// Under the names env and file they need not be declared.
func (p clientProperties) resolve() (err error) {
	classes := map[string]string{"env": "EnvVarConfigProvider", "file": "FileConfigProvider"}
	for name := range strings.SplitSeq(p.get("config.providers"), ",") {
		name = strings.TrimSpace(name)
		class := p.get("config.providers." + name + ".class")
		classes[name] = cmp.Or(class[strings.LastIndexByte(class, '.')+1:], classes[name], "with no class")
	}
	variable := regexp.MustCompile(`\$\{([^}:]+):(?:([^}]*?):)?([^}]*?)\}`)
	for _, key := range slices.Sorted(maps.Keys(p)) {
		if !strings.HasPrefix(key, "s") && key != "client.id" { // kdir reads only security.*, sasl.* and ssl.*
			continue
		}
		p[key] = variable.ReplaceAllStringFunc(p[key], func(whole string) string {
			parts := variable.FindStringSubmatch(whole)
			if classes[parts[1]] == "" {
				return whole
			}
			value, failed := provide(classes[parts[1]], parts[2], parts[3])
			if failed != nil {
				err = cmp.Or(err, fmt.Errorf("%s: %s: %w", key, whole, failed))
			}
			return value
		})
	}
	return err
}

func provide(class, path, key string) (string, error) {
	switch class {
	case "EnvVarConfigProvider":
		if value, set := os.LookupEnv(key); set {
			return value, nil
		}
		return "", errors.New("that variable is not set")
	case "DirectoryConfigProvider":
		return textfile.Read(filepath.Join(path, key), properties.MaxSize)
	case "FileConfigProvider":
		values, err := readProperties(path)
		if _, set := values[key]; err == nil && !set {
			err = errors.New("that file has no such key")
		}
		return values[key], err
	}
	return "", fmt.Errorf("kdir cannot run the config provider %s; use env or file", class)
}

func readProperties(path string) (map[string]string, error) {
	content, err := textfile.Read(path, properties.MaxSize)
	if err != nil {
		return nil, err
	}
	return properties.Parse([]byte(content))
}
