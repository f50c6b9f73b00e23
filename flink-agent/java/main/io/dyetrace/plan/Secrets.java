package io.dyetrace.plan;

import java.util.Map;
import java.util.TreeMap;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Keeps credentials out of a trace. */
public final class Secrets {
    private static final String HIDDEN = "******";
    private static final Pattern SECRET_KEY = Pattern.compile("(?i)passw|pwd|secret|token|credential|jaas|auth.?params"
            + "|basic.?auth|authorization|user.?info|(api|access|account|private|service|keystore).?key|http.?headers");
    /** The password of {@code scheme://user:password@host}, or of a parameter in a URL. */
    private static final Pattern IN_URL =
            Pattern.compile("(?i)(://[^/:@\\s']*:)[^/\\s']*(?=@)|([?&;][\\w.-]*(?:passw|pwd|secret|token|key|sig)\\w*=)[^&;\\s']*");
    private static final Pattern ASSIGNMENT =
            Pattern.compile("(?i)(?:'([^'\\s]*)'|\\bSET\\s+([^\\s=']+))\\s*=\\s*(?:'([^']*(?:''[^']*)*)'|([^\\s;',)]+))");

    private Secrets() {}

    static Map<String, String> hide(Map<String, String> options) {
        Map<String, String> safe = new TreeMap<>();
        options.forEach((key, value) -> safe.put(key, SECRET_KEY.matcher(key).find() ? HIDDEN : hideInUrls(value)));
        return safe;
    }

    /** Also in comments, where an old password is often left. */
    public static String hideInSql(String sql) {
        StringBuilder safe = new StringBuilder();
        int copied = 0;
        for (Matcher found = ASSIGNMENT.matcher(sql); found.find(); ) {
            int value = found.group(3) == null ? 4 : 3;
            if (SECRET_KEY.matcher(found.group(found.group(1) == null ? 2 : 1)).find()) {
                safe.append(sql, copied, found.start(value)).append(HIDDEN);
                copied = found.end(value);
            }
        }
        return hideInUrls(safe.append(sql, copied, sql.length()).toString());
    }

    private static String hideInUrls(String text) {
        return IN_URL.matcher(text).replaceAll("$1$2" + HIDDEN);
    }
}
