import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.reflect.InvocationTargetException;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Base64;

/**
 * Runs many command lines of Kafka's tools in one JVM. A request is a line with the main class and
 * its arguments between tabs. The answer is a line with the exit status, and stdout and stderr in base64.
 */
public class ToolServer {
    private static final PrintStream DISCARD = new PrintStream(PrintStream.nullOutputStream());
    private static Integer status;

    public static void main(String[] unused) throws Exception {
        PrintStream answers = System.out;
        System.setErr(DISCARD);
        BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        org.apache.kafka.common.utils.internals.Exit.setExitProcedure(ToolServer::exit);
        for (String line; (line = requests.readLine()) != null; ) {
            answers.println(run(line.split("\t", -1)));
            answers.flush();
        }
    }

    /** A real exit would end the output here, whatever the tool's catch blocks go on to print. */
    private static void exit(int code, String message) {
        if (status == null) {
            status = code;
        }
        System.setOut(DISCARD);
        System.setErr(DISCARD);
        throw new Error("exit");
    }

    private static String run(String[] words) throws ReflectiveOperationException {
        ByteArrayOutputStream out = new ByteArrayOutputStream();
        System.setOut(new PrintStream(out, true, StandardCharsets.UTF_8));
        ByteArrayOutputStream err = new ByteArrayOutputStream();
        System.setErr(new PrintStream(err, true, StandardCharsets.UTF_8));
        status = null;
        int ending = 0;
        try {
            Class.forName(words[0]).getMethod("main", String[].class).invoke(null, (Object) Arrays.copyOfRange(words, 1, words.length));
        } catch (InvocationTargetException uncaught) {
            ending = 1;
        }
        Base64.Encoder base64 = Base64.getEncoder();
        return (status == null ? ending : status) + " " + base64.encodeToString(out.toByteArray()) + " " + base64.encodeToString(err.toByteArray());
    }
}
