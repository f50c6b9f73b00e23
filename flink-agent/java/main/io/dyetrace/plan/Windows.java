package io.dyetrace.plan;

import static io.dyetrace.plan.Json.kind;

import com.google.gson.JsonArray;
import com.google.gson.JsonObject;
import com.google.gson.JsonPrimitive;
import java.time.Duration;
import java.util.Optional;
import org.apache.flink.table.expressions.FieldReferenceExpression;
import org.apache.flink.table.expressions.ValueLiteralExpression;
import org.apache.flink.table.types.logical.utils.LogicalTypeChecks;

/** Windows, from the planner's two descriptions of them. */
final class Windows {
    private Windows() {}

    /** Of a window table function. */
    static JsonObject ofStrategy(Mirror strategy) {
        Mirror window = strategy.field("window");
        long offset = window.has("offset") && !window.field("offset").isNull() ? millis(window, "offset") : 0;
        return Json.object("shape", shape(window), "time", time(strategy), "offset_ms", offset);
    }

    private static JsonObject shape(Mirror window) {
        switch (window.className()) {
            case "TumblingWindowSpec":
                return kind("tumble", "size_ms", millis(window, "size"));
            case "HoppingWindowSpec":
                return kind("hop", "size_ms", millis(window, "size"), "slide_ms", millis(window, "slide"));
            case "CumulativeWindowSpec":
                return kind("cumulate", "size_ms", millis(window, "maxSize"), "step_ms", millis(window, "step"));
            case "SessionWindowSpec":
                return kind("session", "gap_ms", millis(window, "gap"));
            default:
                return kind("unknown");
        }
    }

    private static JsonObject time(Mirror strategy) {
        if (strategy.is("WindowAttachedWindowingStrategy")) {
            return kind("attached", "end_column", strategy.field("windowEnd").asInt());
        }
        if (!strategy.is("TimeAttributeWindowingStrategy")) {
            return kind("recorded");
        }
        return time(strategy.field("isRowtime").isTrue(), strategy.field("timeAttributeIndex").asInt());
    }

    private static JsonObject time(boolean eventTime, int column) {
        return eventTime ? kind("event", "column", column) : kind("processing");
    }

    /** Of {@code GROUP BY TUMBLE(…)} and its kin. */
    static JsonObject ofGroupWindow(Mirror window) {
        FieldReferenceExpression time = window.call("timeAttribute").as(FieldReferenceExpression.class);
        boolean eventTime = LogicalTypeChecks.isRowtimeAttribute(time.getOutputDataType().getLogicalType());
        JsonObject shape;
        if (window.is("SessionGroupWindow")) {
            shape = kind("session", "gap_ms", literalMillis(window, "gap"));
        } else if (literalMillis(window, "size") == null) {
            shape = kind("unknown");
        } else if (window.is("SlidingGroupWindow")) {
            shape = kind("hop", "size_ms", literalMillis(window, "size"), "slide_ms", literalMillis(window, "slide"));
        } else {
            shape = kind("tumble", "size_ms", literalMillis(window, "size"));
        }
        return Json.object("shape", shape, "time", time(eventTime, time.getFieldIndex()));
    }

    static JsonArray properties(Mirror namedProperties) {
        return Json.array(namedProperties.items(), named -> {
            Mirror property = named.call("getProperty");
            return new JsonPrimitive(property.is("WindowStart") ? "start" : property.is("WindowEnd") ? "end" : "time");
        });
    }

    private static long millis(Mirror window, String field) {
        return window.field(field).as(Duration.class).toMillis();
    }

    /** Null for a window that counts rows. */
    private static Long literalMillis(Mirror window, String accessor) {
        Optional<Duration> length = window.call(accessor).as(ValueLiteralExpression.class).getValueAs(Duration.class);
        return length.map(Duration::toMillis).orElse(null);
    }
}
