package io.dyetrace.agent;

import java.net.URLDecoder;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;

/**
 * What follows {@code -javaagent:JAR=}: {@code KEY=VALUE} pairs between commas. {@code trace}, {@code operators} and
 * {@code mask} may repeat. In a value, {@code %2C} is a comma, {@code %20} a space and {@code %25} a percent sign.
 */
public final class Options {
    private String collector = "127.0.0.1:7447";
    private String name = "";
    private String token = "";
    private String maskKeyFile = "";
    private boolean blocks;
    private final List<String> rules = new ArrayList<>();
    private final List<String> operators = new ArrayList<>();
    private final List<String> masks = new ArrayList<>();

    private Options() {}

    /** Throws {@link IllegalArgumentException} naming the option that is wrong. */
    public static Options parse(String arguments) {
        Options options = new Options();
        for (String pair : arguments == null ? new String[0] : arguments.split(",")) {
            int equals = pair.indexOf('=');
            if (equals > 0) {
                options.set(pair.substring(0, equals).trim(), unescape(pair.substring(equals + 1)));
            } else if (!pair.isBlank()) {
                throw new IllegalArgumentException("the option '" + pair + "' is not KEY=VALUE");
            }
        }
        if (!options.masks.isEmpty() && options.maskKeyFile.isEmpty()) {
            throw new IllegalArgumentException("the option mask needs mask-key-file");
        }
        return options;
    }

    private void set(String key, String value) {
        switch (key) {
            case "collector":
                collector = value;
                break;
            case "name":
                name = value;
                break;
            case "token":
                token = value;
                break;
            case "trace":
                rules.add(value);
                break;
            case "operators":
                operators.addAll(List.of(value.split(",")));
                break;
            case "mask":
                if (value.indexOf('.') < 1) {
                    throw new IllegalArgumentException("mask is TABLE.FIELD, not '" + value + "'");
                }
                masks.add(value);
                break;
            case "mask-key-file":
                maskKeyFile = value;
                break;
            case "on-pressure":
                if (!value.equals("block") && !value.equals("shed")) {
                    throw new IllegalArgumentException("on-pressure is block or shed, not '" + value + "'");
                }
                blocks = value.equals("block");
                break;
            default:
                throw new IllegalArgumentException("there is no option '" + key + "'; there are collector, name, token,"
                        + " trace, operators, mask, mask-key-file and on-pressure");
        }
    }

    /** A percent sign that starts no escape stands for itself, so that {@code trace=5%} needs none. */
    private static String unescape(String value) {
        String strict = value.replaceAll("%(?!\\p{XDigit}{2})", "%25").replace("+", "%2B");
        return URLDecoder.decode(strict, StandardCharsets.UTF_8);
    }

    public String collector() {
        return collector;
    }

    /** The run's name; empty for the job's own. */
    public String name() {
        return name;
    }

    public String token() {
        return token;
    }

    public String maskKeyFile() {
        return maskKeyFile;
    }

    /** Whether a job waits for the collector, rather than shed events. */
    public boolean blocks() {
        return blocks;
    }

    public List<String> rules() {
        return rules;
    }

    public List<String> operators() {
        return operators;
    }

    public List<String> masks() {
        return masks;
    }
}
