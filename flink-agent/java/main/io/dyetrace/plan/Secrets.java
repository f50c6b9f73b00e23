package io.dyetrace.plan;

import java.util.Map;
import java.util.TreeMap;
import java.util.regex.Pattern;

/** Keeps credentials out of a trace, by the same rules as the embedded engine. */
public final class Secrets {
    private static final String HIDDEN = "******";
    private static final String NAME =
            "(?=[\\w.-]*?(?:password|passwd|secret|token|credential|jaas|auth-params|key\\.pem"
            + "|(?:api|access|private|account|service|keystore)[._-]?key"
            + "|basic[._-]auth|user[._-]info|http-headers))[\\w.-]++";
    private static final String GAP = "(?:\\s++|--[^\\n]*+|/\\*(?s:.*?)\\*/)*+";
    private static final String LITERAL = "(?:'[^']*+')++";

    private static final Pattern SECRET_NAME = anyCase(NAME);
    private static final Pattern OPTION =
            anyCase("('" + NAME + "'" + GAP + "=" + GAP + ")" + LITERAL + "(?:\\s+" + LITERAL + ")*");
    private static final Pattern SETTING = anyCase("(\\bSET\\s+" + NAME + "\\s*=\\s*)(?:" + LITERAL + "|[^;\\n]*)");
    private static final Pattern URL_USER = anyCase("(://[^/\\s:@']*:)[^/\\s']*@");
    private static final Pattern URL_PARAMETER = anyCase("([?&;]" + NAME + "=)[^&;\\s']*");

    private Secrets() {}

    static Map<String, String> hide(Map<String, String> options) {
        Map<String, String> safe = new TreeMap<>();
        options.forEach((key, value) -> safe.put(key, SECRET_NAME.matcher(key).matches() ? HIDDEN : hideInSql(value)));
        return safe;
    }

    /** Also in comments, where an old password is often left. */
    public static String hideInSql(String sql) {
        String safe = OPTION.matcher(sql).replaceAll("$1'" + HIDDEN + "'");
        safe = SETTING.matcher(safe).replaceAll("$1'" + HIDDEN + "'");
        safe = URL_USER.matcher(safe).replaceAll("$1" + HIDDEN + "@");
        return URL_PARAMETER.matcher(safe).replaceAll("$1" + HIDDEN);
    }

    private static Pattern anyCase(String regex) {
        return Pattern.compile(regex, Pattern.CASE_INSENSITIVE);
    }
}
