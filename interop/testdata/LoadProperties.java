import java.io.File;
import java.util.HexFormat;
import java.util.TreeSet;
import java.nio.charset.StandardCharsets;
import org.apache.kafka.common.utils.Utils;

/** Loads each file of a directory as a broker does, and prints "name key=value ..." in hex, or "name !". */
public class LoadProperties {
    public static void main(String[] args) throws Exception {
        for (File file : new File(args[0]).listFiles()) {
            StringBuilder line = new StringBuilder(file.getName());
            try {
                java.util.Properties loaded = Utils.loadProps(file.getPath());
                for (String key : new TreeSet<>(loaded.stringPropertyNames())) {
                    line.append(' ').append(hex(key)).append('=').append(hex(loaded.getProperty(key)));
                }
            } catch (IllegalArgumentException malformed) {
                line.append(" !");
            }
            System.out.println(line);
        }
    }

    private static String hex(String text) {
        return HexFormat.of().formatHex(text.getBytes(StandardCharsets.UTF_8));
    }
}
