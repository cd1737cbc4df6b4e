import java.lang.reflect.*;
import java.nio.ByteBuffer;
import java.util.*;
import org.apache.kafka.common.Uuid;
import org.apache.kafka.common.protocol.*;
import org.apache.kafka.coordinator.group.generated.CoordinatorRecordType;

/**
 * Prints a record of every type and version that __consumer_offsets can hold, with every field set:
 * a JSON line with Kafka's encoding of the key and the value, and Kafka's own JSON for both.
 */
public class CoordinatorRecords {
    static int counter = 1;

    public static void main(String[] args) throws Exception {
        for (CoordinatorRecordType type : CoordinatorRecordType.values()) {
            for (short version = type.lowestSupportedVersion(); version <= type.highestSupportedVersion(); version++) {
                ApiMessage key = fill(type.newRecordKey()), value = fill(type.newRecordValue());
                System.out.printf("{\"type\":\"%s\",\"key\":\"%s\",\"value\":\"%s\",\"keyJSON\":%s,\"valueJSON\":%s}%n", type,
                    encode(type.id(), key, (short) 0), encode(version, value, version), json(key, (short) 0), json(value, version));
            }
        }
    }

    static <T> T fill(T message) throws Exception {
        for (Method setter : message.getClass().getMethods()) {
            if (setter.getName().startsWith("set") && setter.getReturnType() == message.getClass()) {
                setter.invoke(message, sample(setter.getGenericParameterTypes()[0]));
            }
        }
        return message;
    }

    static Object sample(Type type) throws Exception {
        if (type instanceof ParameterizedType list) {
            Type item = list.getActualTypeArguments()[0];
            return List.of(sample(item), sample(item));
        }
        int n = 1 + counter++ % 100;
        if (type == byte.class) return (byte) n;
        if (type == short.class || type == Short.class) return (short) n;
        if (type == int.class || type == Integer.class) return n;
        if (type == long.class) return (long) n;
        if (type == String.class) return "text " + n;
        if (type == byte[].class) return new byte[] {(byte) n, 0, -1};
        if (type == Uuid.class) return new Uuid(n, -n);
        return fill(((Class<?>) type).getConstructor().newInstance());
    }

    static String encode(short prefix, ApiMessage message, short version) {
        ByteBuffer body = MessageUtil.toByteBufferAccessor(message, version).buffer();
        return Base64.getEncoder().encodeToString(ByteBuffer.allocate(2 + body.remaining()).putShort(prefix).put(body).array());
    }

    static Object json(ApiMessage message, short version) throws Exception {
        return Class.forName(message.getClass().getName() + "JsonConverter")
            .getMethod("write", message.getClass(), short.class).invoke(null, message, version);
    }
}
