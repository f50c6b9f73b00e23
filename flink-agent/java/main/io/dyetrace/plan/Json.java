package io.dyetrace.plan;

import com.google.gson.Gson;
import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import java.util.function.Function;

/** Shorthand for writing the graph, whose shape {@code trace/src/graph} defines. */
final class Json {
    private static final Gson GSON = new Gson();

    private Json() {}

    /** Takes names and values in turn, and leaves out the nulls. */
    static JsonObject object(Object... entries) {
        return with(new JsonObject(), entries);
    }

    /** One variant of an enum. */
    static JsonObject kind(String kind, Object... entries) {
        return with(object("kind", kind), entries);
    }

    static JsonObject with(JsonObject object, Object... entries) {
        for (int i = 0; i < entries.length; i += 2) {
            Object value = entries[i + 1];
            if (value != null) {
                JsonElement element = value instanceof JsonElement ? (JsonElement) value : GSON.toJsonTree(value);
                object.add((String) entries[i], element);
            }
        }
        return object;
    }

    static <T> JsonArray array(Iterable<T> items, Function<T, JsonElement> convert) {
        JsonArray array = new JsonArray();
        items.forEach(item -> array.add(convert.apply(item)));
        return array;
    }

    static String kindOf(JsonObject object) {
        return object.get("kind").getAsString();
    }
}
