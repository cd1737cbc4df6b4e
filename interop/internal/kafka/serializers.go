package kafka

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
)

const avroVersion, protobufVersion Version = "1.12.1", "4.33.0"

// WithSerializers prepares a Java source file that uses Apache Avro, Protobuf and Kafka's client.
func WithSerializers(t testing.TB, source string, args ...string) *exec.Cmd {
	t.Helper()
	jars, err := cachedJars(
		"avro-"+string(avroVersion)+"-protobuf-"+string(protobufVersion),
		dependency("org.apache.avro", "avro", avroVersion, "")+
			dependency("com.google.protobuf", "protobuf-java-util", protobufVersion, "")+
			dependency("org.apache.kafka", "kafka-clients", V3, "")+dependency("org.slf4j", "slf4j-nop", "2.0.17", ""),
	)
	must(t, err)
	options := []string{"-Djava.io.tmpdir=" + t.TempDir(), "-cp", filepath.Join(jars, "*")}
	if !FullSpeed {
		options = append(options, "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")
	}
	return command(t, "java", append(append(options, source), args...)...)
}

// WriteSchema writes an .avsc or a .proto file. Java cannot read the latter, so its descriptor goes beside it, as PATH.bin.
func WriteSchema(t testing.TB, path, text string) {
	t.Helper()
	must(t, os.WriteFile(path, []byte(text), 0o600))
	if filepath.Ext(path) != ".proto" {
		return
	}
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(&protocompile.SourceResolver{})}
	files, err := compiler.Compile(t.Context(), path)
	must(t, err)
	descriptor, err := proto.Marshal(protodesc.ToFileDescriptorProto(files[0]))
	must(t, err)
	must(t, os.WriteFile(path+".bin", descriptor, 0o600))
}
