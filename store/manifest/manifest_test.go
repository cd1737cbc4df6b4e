package manifest_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"kdir/store/manifest"
)

const body = `{"generation":1,"topics":[{"name":"t","partitions":[{"partition":0,"segments":[{"log":{"name":"0.log"}}]}]}],"added_later":1}`

func sealed(body []byte) []byte {
	return fmt.Appendf(nil, `{"version":1,"sha256":"%x","backup":%s}`, sha256.Sum256(body), body)
}

func TestALaterVersionIsRefusedAndALaterFieldIsNot(t *testing.T) {
	if _, err := manifest.Parse(sealed([]byte(body))); err != nil {
		t.Error(err)
	}
	_, err := manifest.Parse(bytes.Replace(sealed([]byte(body)), []byte(`"version":1`), []byte(`"version":2`), 1))
	if err == nil || !strings.Contains(err.Error(), "version 2") {
		t.Errorf("version 2 gave %v", err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(body))
	f.Add([]byte(strings.Replace(body, "0.log", "../../0.log", 1)))
	f.Add([]byte(strings.Replace(body, `"t"`, `"../t"`, 1)))
	f.Fuzz(func(t *testing.T, body []byte) {
		m, err := manifest.Parse(sealed(body))
		if err != nil {
			return
		}
		for _, topic := range m.Topics {
			for _, p := range topic.Partitions {
				for _, file := range p.AllFiles() {
					if path := fmt.Sprintf("%s-%d/%s", topic.Name, p.Number, file.Name); !filepath.IsLocal(path) ||
						strings.Count(path, "/") != 1 {
						t.Errorf("%q leaves its directory", path)
					}
				}
			}
		}
	})
}
