import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.util.*;
import kafka.server.KafkaConfig;
import org.apache.kafka.common.utils.Utils;

/**
 * Validates DIR/0.properties up to DIR/(COUNT-1).properties as a starting node does before it opens a log,
 * and prints a line for each: "takes", or "refuses" and the reason.
 *
 * The classes and members have moved between releases, hence the reflection.
 */
public class ValidateConfigs {
    public static void main(String[] args) throws Exception {
        for (int i = 0; i < Integer.parseInt(args[1]); i++) {
            try {
                validate(Utils.loadProps(args[0] + "/" + i + ".properties"));
                System.out.println("takes");
            } catch (InvocationTargetException | RuntimeException e) {
                System.out.println("refuses " + String.valueOf(e instanceof InvocationTargetException ? e.getCause() : e).replace('\n', ' '));
            }
        }
    }

    static void validate(Properties props) throws Exception {
        KafkaConfig config = KafkaConfig.fromProps(props, false);
        List<String> roles = config.getList("process.roles");
        if (roles.isEmpty() && !config.values().containsKey("zookeeper.connect")) {
            throw new IllegalArgumentException("4.0 and 4.1 take an empty process.roles, and then run neither broker nor controller");
        }
        if (!roles.isEmpty() || Boolean.TRUE.equals(config.values().get("zookeeper.metadata.migration.enable"))) {
            Class<?> quorum = type("org.apache.kafka.raft.QuorumConfig", "org.apache.kafka.raft.RaftConfig");
            quorum.getMethod("parseVoterConnections", List.class).invoke(null, config.getList("controller.quorum.voters"));
        }
        if (roles.isEmpty() || roles.contains("broker")) {
            validateLogDefaults(config);
        }
    }

    /** Does what LogManager does with the defaults of topics. */
    static void validateLogDefaults(KafkaConfig config) throws Exception {
        Class<?> log = type("org.apache.kafka.storage.internals.log.LogConfig", "kafka.log.LogConfig");
        Method extract = method(KafkaConfig.class, "extractLogConfigMap", 0);
        Object defaults = extract != null ? extract.invoke(config) : method(log, "extractLogConfigMap", 1).invoke(null, config);
        Method validate = method(log, "validateBrokerLogConfigValues", 2);
        if (validate != null) {
            validate.invoke(null, defaults, config.getBoolean("remote.log.storage.system.enable"));
        } else {
            method(log, "validateValues", 1).invoke(null, defaults);
        }
        log.getConstructor(Map.class, extract != null ? Set.class : scala.collection.immutable.Set.class)
            .newInstance(defaults, extract != null ? Set.of() : scala.collection.immutable.Set$.MODULE$.empty());
    }

    static Method method(Class<?> type, String name, int parameters) {
        return Arrays.stream(type.getMethods()).filter(m -> m.getName().equals(name) && m.getParameterCount() == parameters).findFirst().orElse(null);
    }

    static Class<?> type(String name, String olderName) throws ClassNotFoundException {
        try {
            return Class.forName(name);
        } catch (ClassNotFoundException e) {
            return Class.forName(olderName);
        }
    }
}
