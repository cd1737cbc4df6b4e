import com.google.protobuf.*;
import com.google.protobuf.Descriptors.FileDescriptor;
import com.google.protobuf.util.JsonFormat;
import java.io.*;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.*;
import java.util.List;
import org.apache.avro.Schema;
import org.apache.avro.generic.*;
import org.apache.avro.io.*;
import org.apache.kafka.common.record.FileRecords;

/**
 * DecodeToJson SCHEMA SEGMENT... decodes each value, which is in Confluent's framing, to a line of JSON that it drops.
 * It prints the count of values and the nanoseconds that they took, which leave out the JVM's start.
 */
public class DecodeToJson {
    interface Converter {
        void convert(ByteBuffer value) throws IOException;
    }

    public static void main(String[] args) throws Exception {
        var sink = OutputStream.nullOutputStream();
        Converter converter = args[0].endsWith(".proto") ? protobuf(args[0], sink) : avro(args[0], sink);
        long start = System.nanoTime(), count = 0;
        for (String segment : List.of(args).subList(1, args.length)) {
            try (var records = FileRecords.open(new File(segment), false)) {
                for (var record : records.records()) {
                    converter.convert(record.value());
                    count++;
                }
            }
        }
        System.out.println(count + " " + (System.nanoTime() - start));
    }

    /** Reuses all that Avro lets it reuse. */
    static Converter avro(String file, OutputStream sink) throws IOException {
        Schema schema = new Schema.Parser().parse(new File(file));
        var reader = new GenericDatumReader<GenericRecord>(schema);
        var writer = new GenericDatumWriter<GenericRecord>(schema);
        var encoder = EncoderFactory.get().jsonEncoder(schema, sink);
        var decoder = DecoderFactory.get().binaryDecoder(new byte[0], null);
        var record = new GenericData.Record(schema);
        return value -> {
            DecoderFactory.get().binaryDecoder(value.array(), value.arrayOffset() + value.position() + 5, value.remaining() - 5, decoder);
            writer.write(reader.read(record, decoder), encoder);
        };
    }

    static Converter protobuf(String file, OutputStream sink) throws Exception {
        var proto = DescriptorProtos.FileDescriptorProto.parseFrom(Files.readAllBytes(Path.of(file + ".bin")));
        var type = FileDescriptor.buildFrom(proto, new FileDescriptor[0]).getMessageTypes().get(0);
        var printer = JsonFormat.printer().preservingProtoFieldNames().alwaysPrintFieldsWithNoPresence().omittingInsignificantWhitespace();
        var line = new StringBuilder();
        return value -> {
            line.setLength(0);
            printer.appendTo(DynamicMessage.parseFrom(type, CodedInputStream.newInstance(value.position(value.position() + 6))), line);
            sink.write(line.append('\n').toString().getBytes(StandardCharsets.UTF_8));
        };
    }
}
