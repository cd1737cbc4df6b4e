import java.lang.reflect.Method;
import java.util.Arrays;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.storage.internals.log.LogConfig;

/** Prints whether a controller with tiered storage takes each argument, given as "key=value;key=value". */
public class Tiered {
    public static void main(String[] args) throws Exception {
        // Its parameters differ between releases.
        Method validate = Arrays.stream(LogConfig.class.getMethods())
            .filter(m -> m.getName().equals("validate") && m.getParameterCount() >= 4).findFirst().get();
        for (String arg : args) {
            Properties configs = new Properties();
            for (String pair : arg.split(";")) {
                configs.put(pair.split("=", 2)[0], pair.split("=", 2)[1]);
            }
            Object[] parameters = {Map.of(), configs, Map.of("retention.ms", "604800000"), true, false};
            try {
                validate.invoke(null, Arrays.copyOf(parameters, validate.getParameterCount()));
                System.out.println("accepted");
            } catch (java.lang.reflect.InvocationTargetException refusal) {
                System.out.println(refusal.getCause());
            }
        }
    }
}
