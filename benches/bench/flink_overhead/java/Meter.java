import com.sun.management.OperatingSystemMXBean;
import com.sun.management.ThreadMXBean;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.TableEnvironment;

/**
 * Runs jobs a turn at a time, so that several JVMs can take turns with a job that stays warm.
 *
 * <p>In: {@code TURN_BYTES<tab>SCRIPT} starts a job, and an empty line gives it another turn. Out: {@code paused} with
 * the CPU nanoseconds and the allocated bytes of all Java threads in the turn, or {@code done} with the result's
 * digest.
 */
public final class Meter {
    /** Longer than Flink holds back a network buffer, so that a turn's rows have reached the sink. */
    private static final long SETTLE_MS = 120;

    private static final long IDLE_NANOS = 10_000_000;

    private static final BufferedReader COMMANDS =
            new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));

    private static final ThreadMXBean THREADS = (ThreadMXBean) ManagementFactory.getThreadMXBean();

    private static long nanosBefore;
    private static long bytesBefore;

    private Meter() {}

    public static void main(String[] args) throws Exception {
        for (String command = COMMANDS.readLine(); command != null; command = COMMANDS.readLine()) {
            String[] words = command.split("\t");
            PacedFiles.turnBytes = Long.parseLong(words[0]);
            run(Files.readString(Path.of(words[1])));
            System.out.println("done " + Digest.take());
        }
        System.exit(0);
    }

    private static void run(String script) throws Exception {
        TableEnvironment tables = TableEnvironment.create(EnvironmentSettings.inStreamingMode());
        for (String statement : script.replaceAll("(?m)^--.*", "").strip().split(";\\s*")) {
            if (statement.startsWith("SET")) {
                String[] quoted = statement.split("'");
                tables.getConfig().set(quoted[1], quoted[3]);
            } else {
                tables.executeSql(statement).await();
            }
        }
    }

    /** Reports, and waits for the next turn. */
    static void pause() throws IOException {
        settle();
        System.out.println("paused " + (nanos() - nanosBefore) + " " + (bytes() - bytesBefore));
        if (COMMANDS.readLine() == null) {
            Runtime.getRuntime().halt(1);
        }
        nanosBefore = nanos();
        bytesBefore = bytes();
    }

    private static long nanos() {
        return Arrays.stream(THREADS.getThreadCpuTime(THREADS.getAllThreadIds())).sum();
    }

    private static long bytes() {
        return Arrays.stream(THREADS.getThreadAllocatedBytes(THREADS.getAllThreadIds())).sum();
    }

    /** Waits for all that the turn has set off, the compiler's work too. */
    private static void settle() throws IOException {
        OperatingSystemMXBean system = (OperatingSystemMXBean) ManagementFactory.getOperatingSystemMXBean();
        try {
            long before;
            do {
                before = system.getProcessCpuTime();
                Thread.sleep(SETTLE_MS);
            } while (system.getProcessCpuTime() - before > IDLE_NANOS);
        } catch (InterruptedException cancelled) {
            throw new IOException(cancelled);
        }
    }
}
