package ui

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// Suggester writes kdir commands that the user can paste. The zero value adds no flags.
type Suggester struct {
	// NodeFlags are the words with which the user named the node, such as --log-dir DIR.
	NodeFlags []string
}

// Command returns "kdir", the words and the node flags, quoted for a shell.
func (s Suggester) Command(words ...string) string {
	return ShellLine(slices.Concat([]string{"kdir"}, words, s.NodeFlags)...)
}

// StartCommand starts a broker, from any working directory, on a server.properties that kdir made inside a log dir.
func StartCommand(serverProperties string) string {
	return ShellLine("kafka-server-start.sh", serverProperties, "--override", "log.dirs="+filepath.Dir(serverProperties))
}

// ShellLine joins words into a line that a shell splits into the same words.
func ShellLine(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = shellQuote(word)
	}
	return strings.Join(quoted, " ")
}

func shellQuote(word string) string {
	const safe = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=%@:,./"
	if word != "" && word[0] != '=' && strings.Trim(word, safe) == "" {
		return word
	}
	if Escape(word) == word {
		return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	// Only $'...' can spell a control character without printing it.
	var spelt strings.Builder
	for _, b := range []byte(word) {
		if strings.IndexByte(safe, b) >= 0 {
			spelt.WriteByte(b)
		} else {
			fmt.Fprintf(&spelt, `\%03o`, b)
		}
	}
	return "$'" + spelt.String() + "'"
}

// Suggesters write commands for the node's files, for the running cluster, and for both at once.
type Suggesters struct{ Node, Cluster, Both Suggester }
