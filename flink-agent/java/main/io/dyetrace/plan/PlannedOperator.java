package io.dyetrace.plan;

import com.google.gson.JsonArray;
import com.google.gson.JsonObject;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;

/** What the planner knows of one operator. Its id and its edges come later, from the stream graph. */
final class PlannedOperator {
    final JsonObject spec;
    /** The key and TTL of each input that has either. */
    final List<JsonObject> inputs = new ArrayList<>();
    /** Null where the operator goes by its kind and id. */
    String name;
    String description;
    JsonArray columns;
    String changelog;
    int[] upsertKey;
    Map<String, String> settings = Collections.emptyMap();

    PlannedOperator(JsonObject spec) {
        this.spec = spec;
    }

    /** Adds the next input. A TTL of zero is none. */
    PlannedOperator keyedBy(int[] key, long ttlMs) {
        inputs.add(Json.object("key", key, "ttl_ms", ttlMs > 0 ? ttlMs : null));
        return this;
    }

    boolean is(String kind) {
        return Json.kindOf(spec).equals(kind);
    }
}
