package io.dyetrace.launch;

import com.google.gson.JsonObject;
import io.dyetrace.plan.Retranslations;
import io.dyetrace.plan.Secrets;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.core.execution.JobClient;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;
import org.apache.flink.types.Row;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Runs one script's statements in order, each job to its end. */
final class ScriptRun {
    private static final Logger LOG = LoggerFactory.getLogger(Launcher.class);
    private static final String WORD = "(?:'([^']*(?:''[^']*)*)'|([^\\s=']+))";
    private static final Pattern SET = Pattern.compile("(?i)SET\\s+" + WORD + "\\s*=\\s*" + WORD + "\\s*");
    private static final Pattern RESET = Pattern.compile("(?i)RESET(?:\\s+" + WORD + ")?\\s*");
    private static final Pattern INSERTS = Pattern.compile("(?i)(INSERT|EXECUTE|COMPILE|CREATE|REPLACE)\\b");
    private static final Pattern REPORTS = Pattern.compile("(?i)(SHOW|DESC|DESCRIBE|EXPLAIN)\\b");

    private final Request request;
    private final Channel channel;
    private final Submitter submitter;
    private final Path file;
    /** What the script has SET so far. */
    private final Map<String, String> set = new LinkedHashMap<>();
    private Set<String> applied = Collections.emptySet();
    private String script;
    private Streams streams;
    private TableEnvironment tables;

    ScriptRun(Request request, LocalCluster cluster, Channel channel) {
        this.request = request;
        this.channel = channel;
        this.submitter = new Submitter(cluster, channel, request.planOnly, this::addScript);
        this.file = Paths.get(request.script).toAbsolutePath();
    }

    void run() throws ScriptFailure {
        try {
            script = request.text == null ? Files.readString(file) : request.text;
        } catch (IOException e) {
            throw ScriptFailure.unreadable(e);
        }
        List<Statement> statements = Script.split(script);
        for (int i = 0; i < statements.size() && !channel.stopped().isDone(); i++) {
            if (!configure(statements.get(i).text()) && !execute(statements.get(i))) {
                return;
            }
        }
    }

    /** SET and RESET are the SQL client's, and unknown to a table environment. */
    private boolean configure(String statement) {
        Matcher assignment = SET.matcher(statement);
        Matcher reset = RESET.matcher(statement);
        if (assignment.matches()) {
            set.put(word(assignment, 1), word(assignment, 3));
        } else if (!reset.matches()) {
            return false;
        } else if (word(reset, 1) == null) {
            set.clear();
        } else {
            set.remove(word(reset, 1));
        }
        return true;
    }

    private static String word(Matcher matcher, int group) {
        return matcher.group(group) == null ? matcher.group(group + 1) : matcher.group(group).replace("''", "'");
    }

    private Configuration settings() {
        Map<String, String> settings = new LinkedHashMap<>(set);
        settings.putAll(request.settings);
        return Configuration.fromMap(settings);
    }

    private TableEnvironment tables() {
        if (tables == null) {
            streams = new Streams(submitter);
            tables = StreamTableEnvironment.create(
                    streams, EnvironmentSettings.newInstance().withConfiguration(settings()).build());
            tables.createTemporarySystemFunction("PAUSE", Pause.class);
        }
        Configuration current = tables.getConfig().getConfiguration();
        applied.forEach(current::removeKey);
        streams.reset(applied);
        applied = settings().keySet();
        current.addAll(settings());
        return tables;
    }

    /** Says whether the script goes on. */
    private boolean execute(Statement statement) throws ScriptFailure {
        try {
            statement.resolvePaths(file.getParent());
            Retranslations.keepNextStatement();
            TableResult result = tables().executeSql(statement.text());
            if (result.getJobClient().isPresent()) {
                follow(result, INSERTS.matcher(statement.text()).lookingAt());
            } else if (REPORTS.matcher(statement.text()).lookingAt()) {
                result.collect().forEachRemaining(row -> System.out.println(report(row)));
            }
        } catch (Exception | AssertionError | LinkageError e) {
            if (ScriptFailure.causes(e).stream().anyMatch(Submitter.Skipped.class::isInstance)) {
                return request.planOnly;
            }
            LOG.debug("The statement failed", e);
            if (!submitter.takeStarted()) {
                throw ScriptFailure.refused(statement, e);
            }
            if (channel.stopped().isDone()) {
                channel.ended(null);
                return false;
            }
            ScriptFailure failure = ScriptFailure.failed(statement, e);
            channel.ended(failure.getMessage());
            throw failure;
        }
        if (submitter.takeStarted()) {
            channel.ended(null);
        }
        return true;
    }

    private void follow(TableResult result, boolean inserts) throws InterruptedException, ExecutionException {
        JobClient job = result.getJobClient().get();
        CompletableFuture<?> over = job.getJobExecutionResult();
        CompletableFuture.anyOf(channel.stopped(), over).thenRun(() -> {
            if (!over.isDone()) {
                job.cancel();
            }
        });
        if (!inserts) {
            result.collect().forEachRemaining(System.out::println);
        }
        over.get();
    }

    private static Object report(Row row) {
        return row.getArity() == 1 ? row.getField(0) : row;
    }

    private void addScript(JsonObject graph) {
        graph.addProperty("sql", Secrets.hideInSql(script));
        graph.addProperty("directory", file.getParent().toString());
    }
}
