import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.core.json.JsonWriteFeature;
import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.databind.json.JsonMapper;
import com.fasterxml.jackson.databind.util.RawValue;
import com.google.protobuf.*;
import com.google.protobuf.Descriptors.*;
import com.google.protobuf.Descriptors.FileDescriptor;
import com.google.protobuf.util.*;
import java.io.*;
import java.math.*;
import java.nio.ByteBuffer;
import java.nio.file.*;
import java.time.*;
import java.time.format.*;
import java.time.temporal.*;
import java.util.*;
import org.apache.avro.*;
import org.apache.avro.data.TimeConversions.*;
import org.apache.avro.generic.*;
import org.apache.avro.io.*;
import org.apache.avro.message.BinaryMessageEncoder;

/**
 * DrawValues SEED COUNT SCHEMA... draws COUNT values of each .avsc or .proto file. For each it prints a line of
 * JSON with the bytes that the format's own library writes, and with what that library reads back from them.
 */
public class DrawValues {
    static final int DEPTH = 4;
    static final long YEAR_1 = -62135596800L, YEAR_10000 = 253402300800L;
    static final GenericData AVRO = new GenericData();
    static final ObjectMapper JSON = JsonMapper.builder()
        .enable(JsonWriteFeature.ESCAPE_NON_ASCII).enable(JsonGenerator.Feature.WRITE_BIGDECIMAL_AS_PLAIN).build();
    static final DateTimeFormatter CLOCK = new DateTimeFormatterBuilder()
        .appendPattern("HH:mm:ss").appendFraction(ChronoField.NANO_OF_SECOND, 0, 9, true).toFormatter();
    static Random random;

    public static void main(String[] args) throws Exception {
        random = new Random(Long.parseLong(args[0]));
        List.of(new Conversions.DecimalConversion(), new Conversions.BigDecimalConversion(), new Conversions.UUIDConversion(),
            new DateConversion(), new TimeMillisConversion(), new TimeMicrosConversion(), new TimestampMillisConversion(),
            new TimestampMicrosConversion(), new TimestampNanosConversion(), new LocalTimestampMillisConversion(),
            new LocalTimestampMicrosConversion()).forEach(AVRO::addLogicalTypeConversion);
        try (var out = new PrintStream(new BufferedOutputStream(System.out), false, "UTF-8")) {
            for (String file : List.of(args).subList(2, args.length)) {
                Drawing drawing = file.endsWith(".proto") ? protobuf(file) : avro(file);
                for (int i = Integer.parseInt(args[1]); i > 0; i--) {
                    Map<String, Object> line = new HashMap<>(Map.of("schema", file));
                    drawing.addTo(line);
                    out.println(JSON.writeValueAsString(line));
                }
            }
        }
    }

    interface Drawing {
        void addTo(Map<String, Object> line) throws IOException;
    }

    static Drawing avro(String file) throws IOException {
        Schema schema = new Schema.Parser(NameValidator.NO_VALIDATION).parse(new File(file));
        GenericData plain = new GenericData();
        return line -> {
            Object value = draw(schema, DEPTH);
            var bytes = new ByteArrayOutputStream();
            // The blocking encoder gives the blocks of arrays and maps their sizes.
            var encoder = random.nextBoolean() ? EncoderFactory.get().binaryEncoder(bytes, null)
                : new EncoderFactory().configureBlockSize(64).blockingBinaryEncoder(bytes, null);
            new GenericDatumWriter<Object>(schema, plain).write(value, encoder);
            encoder.flush();
            line.put("bare", bytes.toByteArray());
            line.put("single", bytesOf(new BinaryMessageEncoder<Object>(plain, schema).encode(value)));
            var decoder = DecoderFactory.get().binaryDecoder(bytes.toByteArray(), null);
            line.put("value", shown(new GenericDatumReader<Object>(schema, schema, AVRO).read(null, decoder)));
        };
    }

    /** Draws a logical type as the type beneath it. */
    static Object draw(Schema schema, int depth) {
        String logical = schema.getLogicalType() == null ? "" : schema.getLogicalType().getName();
        switch (logical) {
            case "date": return (int) (second() / 86400);
            case "time-millis": return random.nextInt(86_400_000);
            case "time-micros": return random.nextLong(86_400_000_000L);
            case "timestamp-millis", "local-timestamp-millis": return second() * 1000 + random.nextInt(2) * random.nextInt(1000);
            case "timestamp-micros", "local-timestamp-micros": return second() * 1000_000 + random.nextInt(1000_000);
            case "timestamp-nanos": return anyLong() >>> 1;
            case "big-decimal":
                return new Conversions.BigDecimalConversion().toBytes(new BigDecimal(unscaled(), random.nextInt(-5, 30)), schema, null);
            case "decimal":
                if (schema.getType() == Schema.Type.BYTES) return ByteBuffer.wrap(unscaled().toByteArray());
                break;
            case "uuid":
                if (schema.getType() == Schema.Type.STRING) return new UUID(random.nextLong(), random.nextLong()).toString();
        }
        int count = depth > 0 ? random.nextInt(4) : 0;
        switch (schema.getType()) {
            case BOOLEAN: return random.nextBoolean();
            case INT: return (int) anyLong();
            case LONG: return anyLong();
            case FLOAT: return (float) anyDouble();
            case DOUBLE: return anyDouble();
            case STRING: return text();
            case BYTES: return ByteBuffer.wrap(bytes(random.nextInt(9)));
            case FIXED: return new GenericData.Fixed(schema, bytes(schema.getFixedSize()));
            case ENUM: return new GenericData.EnumSymbol(schema, pick(schema.getEnumSymbols()));
            case UNION: return draw(depth > 0 ? pick(schema.getTypes()) : schema.getTypes().get(0), depth);
            case ARRAY:
                List<Object> items = new ArrayList<>();
                while (count-- > 0) items.add(draw(schema.getElementType(), depth - 1));
                return items;
            case MAP:
                Map<String, Object> entries = new HashMap<>();
                while (count-- > 0) entries.put(text(), draw(schema.getValueType(), depth - 1));
                return entries;
            case RECORD:
                var record = new GenericData.Record(schema);
                schema.getFields().forEach(field -> record.put(field.pos(), draw(field.schema(), depth - 1)));
                return record;
            default: return null;
        }
    }

    /** Gives what Avro has read the form that kdir's manual describes. */
    static Object shown(Object value) {
        Map<String, Object> object = new HashMap<>();
        if (value instanceof GenericRecord record) {
            record.getSchema().getFields().forEach(field -> object.put(field.name(), shown(record.get(field.pos()))));
            return object;
        }
        if (value instanceof Map<?, ?> map) {
            map.forEach((key, entry) -> object.put(key.toString(), shown(entry)));
            return object;
        }
        if (value instanceof List<?> list) return list.stream().map(DrawValues::shown).toList();
        if (value instanceof ByteBuffer buffer) return bytesOf(buffer);
        if (value instanceof GenericFixed fixed) return fixed.bytes();
        if (value instanceof LocalTime time) return CLOCK.format(time);
        if (value instanceof LocalDateTime time) return time.toLocalDate() + "T" + CLOCK.format(time);
        if (value instanceof Instant time) return shown(LocalDateTime.ofInstant(time, ZoneOffset.UTC)) + "Z";
        return value == null || value instanceof Number || value instanceof Boolean ? value : value.toString();
    }

    static Drawing protobuf(String file) throws Exception {
        var proto = DescriptorProtos.FileDescriptorProto.parseFrom(Files.readAllBytes(Path.of(file + ".bin")));
        FileDescriptor[] imports = {TimestampProto.getDescriptor(), DurationProto.getDescriptor(), WrappersProto.getDescriptor()};
        Descriptor type = FileDescriptor.buildFrom(proto, imports).getMessageTypes().get(0);
        var printer = JsonFormat.printer().preservingProtoFieldNames().alwaysPrintFieldsWithNoPresence().omittingInsignificantWhitespace();
        return line -> {
            byte[] bytes = draw(type, DEPTH).toByteArray();
            line.put("bare", bytes);
            line.put("value", new RawValue(printer.print(DynamicMessage.parseFrom(type, bytes))));
        };
    }

    static Message draw(Descriptor type, int depth) {
        switch (type.getFullName()) {
            case "google.protobuf.Timestamp":
                int nanos = random.nextInt(1000) * pick(List.of(0, 1, 1000, 1000_000));
                return Timestamp.newBuilder().setSeconds(second()).setNanos(nanos).build();
            case "google.protobuf.Duration": return Durations.fromNanos(anyLong());
        }
        var builder = DynamicMessage.newBuilder(type);
        for (FieldDescriptor field : type.getFields()) {
            if (field.isRepeated()) {
                for (int i = depth > 0 ? random.nextInt(4) : 0; i > 0; i--) builder.addRepeatedField(field, draw(field, depth));
            } else if (type.getOptions().getMapEntry() || depth > 0 && random.nextInt(4) > 0) {
                builder.setField(field, draw(field, depth));
            }
        }
        return builder.build();
    }

    static Object draw(FieldDescriptor field, int depth) {
        return switch (field.getJavaType()) {
            case BOOLEAN -> (Object) random.nextBoolean();
            case INT -> (Object) (int) anyLong();
            case LONG -> (Object) anyLong();
            case FLOAT -> (Object) (float) anyDouble();
            case DOUBLE -> (Object) anyDouble();
            case STRING -> text();
            case BYTE_STRING -> ByteString.copyFrom(bytes(random.nextInt(9)));
            case ENUM -> field.getEnumType().findValueByNumberCreatingIfUnknown(random.nextInt(-1, 4));
            case MESSAGE -> draw(field.getMessageType(), depth - 1);
        };
    }

    /** Is often zero, since that is how a bare payload comes to look framed. */
    static long anyLong() {
        return pick(List.of(0L, 0L, random.nextLong(-100, 100), random.nextLong(), random.nextLong() >> 20, Long.MIN_VALUE, Long.MAX_VALUE));
    }

    static double anyDouble() {
        return pick(List.of(0.0, Double.NaN, Double.NEGATIVE_INFINITY, random.nextInt(100_000) / 100.0,
            random.nextGaussian() * Math.pow(10, random.nextInt(-30, 30)), Double.longBitsToDouble(random.nextLong())));
    }

    static BigInteger unscaled() {
        return BigInteger.valueOf(anyLong()).multiply(BigInteger.TEN.pow(random.nextInt(3) * random.nextInt(5)));
    }

    static long second() {
        return random.nextBoolean() ? random.nextLong(YEAR_1, YEAR_10000) : random.nextLong(-100_000, 2_000_000_000L);
    }

    static String text() {
        var text = new StringBuilder();
        for (int i = random.nextInt(5); i > 0; i--) {
            text.append(pick(List.of("a", "some words", "12", "NaN", "\uc11c\uc6b8 ", "\ud83d\ude00", "\"", "\\", "\0", "\r\n", "\u007f\u0085")));
        }
        return text.toString();
    }

    static byte[] bytes(int count) {
        byte[] bytes = new byte[count];
        random.nextBytes(bytes);
        return bytes;
    }

    static byte[] bytesOf(ByteBuffer buffer) {
        byte[] bytes = new byte[buffer.remaining()];
        buffer.get(bytes);
        return bytes;
    }

    static <T> T pick(List<T> choices) {
        return choices.get(random.nextInt(choices.size()));
    }
}
