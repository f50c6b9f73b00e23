package io.dyetrace.plan;

import static io.dyetrace.plan.Json.kind;

import com.google.gson.JsonArray;
import com.google.gson.JsonObject;
import java.math.BigDecimal;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.function.IntUnaryOperator;

/** Calcite's {@code RexNode}s as the graph's expressions. */
final class Expressions {
    /** For expressions over an operator's input as it is. */
    static final Expressions PLAIN = new Expressions(index -> index);

    private final IntUnaryOperator columnOf;

    Expressions(IntUnaryOperator columnOf) {
        this.columnOf = columnOf;
    }

    /** Null for a condition that is absent or always holds. */
    JsonObject condition(Mirror node) {
        return node.isNull() || node.call("isAlwaysTrue").isTrue() ? null : of(node);
    }

    JsonArray list(Mirror nodes) {
        return Json.array(nodes.items(), this::of);
    }

    JsonObject of(Mirror node) {
        JsonObject type = Types.ofExpression(node);
        if (node.is("RexInputRef")) {
            return column(columnOf.applyAsInt(node.call("getIndex").asInt()), type);
        }
        if (node.is("RexLiteral")) {
            return literal(node.field("value"), type);
        }
        if (node.is("RexFieldAccess")) {
            Mirror row = node.call("getReferenceExpr");
            Mirror index = node.call("getField").call("getIndex");
            return row.is("RexCorrelVariable")
                    ? column(columnOf.applyAsInt(index.asInt()), type)
                    : call("FIELD", type, of(row), literal(index, kind("int")));
        }
        if (!node.is("RexCall")) {
            return call(node.call("getKind").toString(), type);
        }
        String function = node.call("getOperator").call("getName").toString().toUpperCase(Locale.ROOT);
        List<Mirror> operands = node.call("getOperands").items();
        if (function.equals("SEARCH")) {
            return search(of(operands.get(0)), operands.get(1));
        }
        JsonObject[] args = operands.stream().map(this::of).toArray(JsonObject[]::new);
        // The planner casts to tell a time attribute from the plain timestamp that it also is.
        boolean casts = function.equals("REINTERPRET")
                || (function.equals("CAST") && Json.kindOf(type).startsWith("timestamp"));
        return casts && args[0].get("type").equals(type) ? args[0] : call(function, type, args);
    }

    static JsonObject column(int index, JsonObject type) {
        return kind("column", "index", index, "type", type);
    }

    /** The planner folds IN, BETWEEN and comparisons of one value into a set of ranges; this spells them out again. */
    private static JsonObject search(JsonObject value, Mirror argument) {
        Mirror sarg = argument.field("value");
        JsonObject type = Types.ofExpression(argument);
        Mirror ranges = sarg.field("rangeSet");
        boolean excludes = sarg.call("isComplementedPoints").isTrue();
        List<JsonObject> terms = new ArrayList<>();
        for (Mirror range : (excludes ? ranges.call("complement") : ranges).call("asRanges").items()) {
            if (excludes || sarg.call("isPoints").isTrue()) {
                terms.add(test(excludes ? "<>" : "=", value, literal(range.call("lowerEndpoint"), type)));
            } else {
                List<JsonObject> bounds = new ArrayList<>();
                addBound(bounds, value, range, "Lower", ">", type);
                addBound(bounds, value, range, "Upper", "<", type);
                terms.add(connect("AND", bounds));
            }
        }
        // Without a term, comparing the value with itself keeps NULL unknown.
        JsonObject found =
                terms.isEmpty() ? test(excludes ? "=" : "<>", value, value) : connect(excludes ? "AND" : "OR", terms);
        switch (sarg.field("nullAs").toString()) {
            case "TRUE":
                return test("OR", test("IS NULL", value), found);
            case "FALSE":
                return test("AND", test("IS NOT NULL", value), found);
            default:
                return found;
        }
    }

    private static void addBound(
            List<JsonObject> bounds, JsonObject value, Mirror range, String side, String comparison, JsonObject type) {
        if (range.call("has" + side + "Bound").isTrue()) {
            String prefix = side.toLowerCase(Locale.ROOT);
            boolean closed = range.call(prefix + "BoundType").toString().equals("CLOSED");
            JsonObject bound = literal(range.call(prefix + "Endpoint"), type);
            bounds.add(test(closed ? comparison + "=" : comparison, value, bound));
        }
    }

    private static JsonObject connect(String connective, List<JsonObject> terms) {
        return terms.size() == 1 ? terms.get(0) : test(connective, terms.toArray(new JsonObject[0]));
    }

    private static JsonObject test(String function, JsonObject... args) {
        return call(function, kind("boolean"), args);
    }

    private static JsonObject call(String function, JsonObject type, JsonObject... args) {
        return kind("call", "function", function, "args", args, "type", type);
    }

    private static JsonObject literal(Mirror value, JsonObject type) {
        // In a set of ranges, strings of several lengths share one CHAR type, unpadded.
        JsonObject exact = Json.kindOf(type).equals("char") ? kind("string") : type;
        return kind("literal", "text", value.isNull() ? null : text(value, Json.kindOf(type)), "type", exact);
    }

    private static String text(Mirror value, String kind) {
        if (value.is("NlsString")) {
            return value.call("getValue").toString();
        }
        if (value.is("ByteString")) {
            return Arrays.toString(value.call("getBytes").as(byte[].class));
        }
        if (value.is("BigDecimal")) {
            BigDecimal number = value.as(BigDecimal.class);
            return (kind.equals("decimal") ? number : number.stripTrailingZeros()).toPlainString();
        }
        return value.is("Enum") ? value.call("name").toString() : value.toString();
    }
}
