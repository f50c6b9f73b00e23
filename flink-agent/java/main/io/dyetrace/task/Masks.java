package io.dyetrace.task;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import io.dyetrace.agent.Faults;
import io.dyetrace.agent.Level;
import io.dyetrace.agent.Options;
import io.dyetrace.plan.Types;
import io.dyetrace.row.Mask;
import io.dyetrace.row.MaskKey;
import io.dyetrace.row.SqlValues;
import io.dyetrace.wire.Rule;
import io.dyetrace.wire.RuleSet;
import java.util.BitSet;
import java.util.Collection;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.IntPredicate;
import org.apache.flink.table.types.logical.LogicalType;

/** Follows masked columns through the graph. Wherever it cannot tell a column's origin, the column is masked. */
final class Masks {
    /** More columns than a row has, for an operator whose columns the graph does not count. */
    private static final int EVERY_COLUMN = 1 << 14;

    private final List<String> names;
    private final MaskKey key;
    private final Map<Integer, Spec> operators = new HashMap<>();
    /** Per planned operator, the masked columns of the rows that it sends downstream. */
    private final Map<Integer, BitSet> emitted = new HashMap<>();
    /** The planned operators at or after DataStream code that sees masked columns, and may take times from them. */
    private final Set<Integer> untimed = new HashSet<>();

    /** Takes the planner's operators, inputs first. Refuses a mask with an {@link IllegalArgumentException}. */
    Masks(Options options, Collection<JsonObject> planned) {
        names = options.masks();
        key = names.isEmpty() ? null : MaskKey.read(options.maskKeyFile());
        for (JsonObject json : names.isEmpty() ? List.<JsonObject>of() : planned) {
            Spec operator = new Spec(json);
            operators.put(operator.id, operator);
            emitted.put(operator.id, derive(operator));
            refuseMaskedTime(operator);
            boolean opaque = operator.at("spec", "data_stream") != null && !anything(operator).isEmpty();
            boolean follows = !where(operator.sides(), side -> operator.integers("inputs", side, "from").stream()
                            .anyMatch(untimed::contains))
                    .isEmpty();
            if (follows || (opaque && !operator.is("sink"))) {
                untimed.add(operator.id);
            }
        }
    }

    /** Watermarks, window ends and timers would give an event time away, and are of no use as hashes. */
    private void refuseMaskedTime(Spec operator) {
        boolean source = operator.is("source");
        JsonElement clause =
                source ? operator.at("spec", "watermark") : operator.is("watermark") ? operator.at("spec") : null;
        if (clause == null) {
            return;
        }
        JsonObject watermark = clause.getAsJsonObject();
        BitSet columns = source ? declared(operator) : arriving(operator, 0);
        for (String part : List.of("time", "expression")) {
            if (watermark.get(part) instanceof JsonObject && reads(watermark.get(part), columns)) {
                throw new IllegalArgumentException("cannot mask what the time attribute "
                        + watermark.get("column_name").getAsString() + " is computed from");
            }
        }
    }

    /** Whether the operator's times could come from a masked column, by a way that the graph does not show. */
    boolean hidesTimes(Spec operator) {
        boolean hides = operators.isEmpty() ? !names.isEmpty() : untimed.contains(operator.id);
        if (hides) {
            Faults.note("event times could come from a masked column, so times, windows and watermarks are left out");
        }
        return hides;
    }

    /** The rules as the trace shows them: a dye of a masked column has a hash for its value. */
    RuleSet shown(RuleSet rules) {
        RuleSet.Builder shown = RuleSet.newBuilder();
        for (Rule rule : rules.getRulesList()) {
            try {
                Level level = Level.parse(rule.getText());
                boolean hidden = key != null && level.form == Level.Form.DYE && !isInTheClear(level);
                shown.addRules(hidden ? rule.toBuilder().setText(hashed(level)).build() : rule);
            } catch (IllegalArgumentException noRule) {
                shown.addRules(rule);
            }
        }
        return shown.build();
    }

    private boolean isInTheClear(Level dye) {
        Spec source = sourceOf(dye);
        return source != null && !declared(source).get(source.column(dye.field));
    }

    private String hashed(Level dye) {
        Spec source = sourceOf(dye);
        String printed = source == null
                ? dye.value
                : printed(source.at("columns", source.column(dye.field), "type").getAsJsonObject(), dye.value);
        return dye.table + "." + dye.field + "=" + key.show(printed);
    }

    /** Null if the graph does not have the dye's column. */
    private Spec sourceOf(Level dye) {
        return operators.values().stream()
                .filter(source -> source.is("source") && source.isTable(dye.table) && source.column(dye.field) >= 0)
                .findFirst()
                .orElse(null);
    }

    private static String printed(JsonObject declared, String value) {
        try {
            LogicalType type = Types.parse(declared);
            return SqlValues.print(type, SqlValues.parse(type, value));
        } catch (RuntimeException notOfItsType) {
            return value;
        }
    }

    Mask output(Spec operator) {
        return mask(emitted.containsKey(operator.id) ? emitted.get(operator.id) : unplanned(operator));
    }

    /** For a source's whole rows. */
    Mask whole(Spec source) {
        return mask(declared(source));
    }

    Mask input(Spec operator, int side) {
        BitSet columns = arriving(operator, side);
        if (operator.is("sink")) {
            columns.or(declared(operator));
        }
        return mask(columns);
    }

    /** A key's column is masked for every side if it is for one, so that equal keys stay equal. */
    Mask key(Spec operator) {
        return mask(keyColumns(operator));
    }

    /** For state and messages, which may hold any of the operator's inputs. */
    Mask anything(Spec operator) {
        boolean touched = operator.is("source", "sink") && !declared(operator).isEmpty();
        return touched || anyArrives(operator) ? Mask.all(key) : Mask.NONE;
    }

    private Mask mask(BitSet columns) {
        return columns.isEmpty() ? Mask.NONE : Mask.of(key, columns);
    }

    private BitSet unplanned(Spec operator) {
        return operator.is("source") ? declared(operator) : everyColumnIf(!names.isEmpty());
    }

    /** The columns that the masks name. A field that is not among them may be there under a number. */
    private BitSet declared(Spec table) {
        BitSet columns = new BitSet();
        for (String name : names) {
            int dot = name.lastIndexOf('.');
            if (table.isTable(name.substring(0, dot))) {
                String field = name.substring(dot + 1);
                BitSet named = where(table.array("columns").size(), i -> table.text("columns", i, "name")
                        .equalsIgnoreCase(field));
                if (table.array("spec", "unrecorded").asList().stream()
                        .anyMatch(unread -> unread.getAsString().equalsIgnoreCase(field))) {
                    continue;
                }
                if (named.isEmpty()) {
                    Faults.note("the mask " + name + " names no known column, so all of " + table.name + " is masked");
                }
                columns.or(named.isEmpty() ? everyColumnIf(true) : named);
            }
        }
        return columns;
    }

    private BitSet arriving(Spec operator, int side) {
        BitSet columns = new BitSet();
        for (int from : operator.integers("inputs", side, "from")) {
            columns.or(emitted.getOrDefault(from, everyColumnIf(!names.isEmpty())));
        }
        return columns;
    }

    private boolean anyArrives(Spec operator) {
        return !where(operator.sides(), side -> !arriving(operator, side).isEmpty())
                .isEmpty();
    }

    private BitSet keyColumns(Spec operator) {
        BitSet columns = new BitSet();
        for (int side = 0; side < operator.sides(); side++) {
            BitSet input = arriving(operator, side);
            boolean known = operator.at("inputs", side, "key") != null;
            columns.or(
                    known ? picked(input, operator.integers("inputs", side, "key")) : everyColumnIf(!input.isEmpty()));
        }
        return columns;
    }

    private BitSet derive(Spec operator) {
        BitSet input = arriving(operator, 0);
        int projected = operator.array("spec", "projection").size();
        if (operator.is("source")) {
            BitSet whole = declared(operator);
            return operator.at("spec", "emits") == null ? whole : picked(whole, operator.integers("spec", "emits"));
        } else if (!anyArrives(operator)) {
            return new BitSet();
        } else if (operator.is("calc") && projected > 0) {
            return where(projected, i -> reads(operator.at("spec", "projection", i), input));
        } else if (operator.is("watermark", "normalize", "materialize", "sort", "rank")) {
            return input;
        } else if (operator.is("join")) {
            int left = inputWidth(operator);
            arriving(operator, 1).stream().forEach(column -> input.set(left + column));
            return input;
        } else if (operator.is("window_assign", "over_aggregate", "unnest")) {
            int width = inputWidth(operator);
            boolean derived = !operator.is("window_assign") || input.get(Math.max(operator.timeColumn(0), 0));
            input.set(width, width + EVERY_COLUMN, derived);
            return input;
        }
        return operator.is("group_aggregate", "window_aggregate") ? ofAggregate(operator) : everyColumnIf(true);
    }

    private BitSet ofAggregate(Spec operator) {
        // The calls of a global half index the input of its local half.
        boolean global = operator.text("spec", "phase").equals("global");
        Spec first = global ? upstream(operator) : operator;
        if (operator.at("inputs", 0, "key") == null
                || (global && !first.text("spec", "phase").equals("local"))) {
            return everyColumnIf(true);
        }
        BitSet input = arriving(first, 0);
        BitSet calls = where(operator.array("spec", "calls").size(), call -> !picked(
                        input, operator.integers("spec", "calls", call, "args"))
                .isEmpty());
        BitSet columns = keyColumns(operator);
        int keys = operator.integers("inputs", 0, "key").size();
        if (operator.text("spec", "phase").equals("local")) {
            columns.set(keys, EVERY_COLUMN, !calls.isEmpty());
        } else {
            calls.stream().forEach(call -> columns.set(keys + call));
        }
        return columns;
    }

    private Spec upstream(Spec operator) {
        return operators.get(operator.integers("inputs", 0, "from").get(0));
    }

    private int inputWidth(Spec operator) {
        Spec upstream = upstream(operator);
        return (upstream.at("spec", "emits") == null ? upstream.array("columns") : upstream.array("spec", "emits"))
                .size();
    }

    private static boolean reads(JsonElement expression, BitSet columns) {
        JsonObject node = expression.getAsJsonObject();
        if (node.has("index")) {
            return columns.get(node.get("index").getAsInt());
        }
        return node.has("args")
                && node.getAsJsonArray("args").asList().stream().anyMatch(argument -> reads(argument, columns));
    }

    private static BitSet picked(BitSet columns, List<Integer> indices) {
        return where(indices.size(), i -> columns.get(indices.get(i)));
    }

    private static BitSet everyColumnIf(boolean masked) {
        BitSet columns = new BitSet();
        columns.set(0, EVERY_COLUMN, masked);
        return columns;
    }

    private static BitSet where(int count, IntPredicate holds) {
        BitSet set = new BitSet();
        for (int i = 0; i < count; i++) {
            set.set(i, holds.test(i));
        }
        return set;
    }
}
