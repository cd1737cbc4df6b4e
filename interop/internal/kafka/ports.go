package kafka

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
)

const loopback = "127.0.0.1"

var loopbackPort = regexp.MustCompile(`(?:127\.0\.0\.1|localhost):(\d+)`)

// FreePort returns a loopback port that is the test's alone until it ends.
func FreePort(t testing.TB) int {
	t.Helper()
	var port int
	Eventually(t, "a free port", func() error {
		port = 15000 + rand.IntN(15000) // below the range that outgoing connections draw from
		return reserve(t, port)
	})
	return port
}

// reserve claims a TCP port by holding the UDP port of the same number: a lock
// that every test process honours, and that lasts while the broker is down.
func reserve(t testing.TB, port int) error {
	claim, err := net.ListenPacket("udp", address(port))
	if err != nil {
		return err
	}
	probe, err := net.Listen("tcp", address(port))
	if err != nil {
		_ = claim.Close()
		return err
	}
	t.Cleanup(func() { _ = claim.Close() })
	return probe.Close()
}

func address(port int) string { return fmt.Sprint(loopback, ":", port) }

// portsIn lists the loopback ports that text mentions.
func portsIn(text string) []int {
	var ports []int
	for _, match := range loopbackPort.FindAllStringSubmatch(text, -1) {
		port, _ := strconv.Atoi(match[1]) // only digits match
		ports = append(ports, port)
	}
	return ports
}

// portMoves maps the ports that a directory was written with to free ones.
type portMoves map[int]int

// inText moves every port in text, choosing a new one where it has none yet.
func (m portMoves) inText(t testing.TB, text string) string {
	return loopbackPort.ReplaceAllStringFunc(text, func(old string) string {
		port := portsIn(old)[0]
		if m[port] == 0 {
			m[port] = FreePort(t)
		}
		return address(m[port])
	})
}

// inMetadata moves the endpoints of voters and brokers in a metadata log and
// its snapshots. Otherwise the node would dial ports that now belong to others.
func (m portMoves) inMetadata(t testing.TB, dir string) {
	t.Helper()
	entries, _ := os.ReadDir(dir) // a test may have removed it
	for _, entry := range entries {
		if ext := filepath.Ext(entry.Name()); ext != ".log" && ext != ".checkpoint" {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		info, err := entry.Info()
		must(t, err)
		data, err := os.ReadFile(path)
		must(t, err)
		if m.inBatches(data) {
			must(t, os.Chmod(path, 0o600)) // snapshots are read-only
			must(t, os.WriteFile(path, data, 0))
			must(t, os.Chmod(path, info.Mode()))
			must(t, os.Chtimes(path, info.ModTime(), info.ModTime()))
		}
	}
}

// inBatches edits intact batches in place, and leaves damage as it finds it.
func (m portMoves) inBatches(data []byte) (changed bool) {
	const lengthAt, lengthEnd, crcAt, crcEnd = 8, 12, 17, 21
	castagnoli := crc32.MakeTable(crc32.Castagnoli)
	for len(data) > crcEnd {
		size := lengthEnd + int(binary.BigEndian.Uint32(data[lengthAt:]))
		if size < crcEnd || size > len(data) {
			break
		}
		crc, body := data[crcAt:crcEnd], data[crcEnd:size]
		if binary.BigEndian.Uint32(crc) == crc32.Checksum(body, castagnoli) && m.inEndpoints(body) {
			binary.BigEndian.PutUint32(crc, crc32.Checksum(body, castagnoli))
			changed = true
		}
		data = data[size:]
	}
	return changed
}

// inEndpoints finds endpoints by their encoding: the host, then a 16-bit port.
func (m portMoves) inEndpoints(body []byte) (changed bool) {
	for {
		_, body, _ = bytes.Cut(body, []byte(loopback))
		if len(body) < 2 {
			return changed
		}
		if port, moved := m[int(binary.BigEndian.Uint16(body))]; moved {
			binary.BigEndian.PutUint16(body, uint16(port))
			changed = true
		}
	}
}
