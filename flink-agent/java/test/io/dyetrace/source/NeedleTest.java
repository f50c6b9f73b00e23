package io.dyetrace.source;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;

import java.nio.charset.StandardCharsets;
import java.util.Map;
import org.junit.jupiter.api.Test;

class NeedleTest {
    private static final Map<String, String> NONE = Map.of();

    /** At every alignment, and between neighbours that must not count. */
    private static void assertMayBeIn(boolean expected, Needle needle, String text, boolean asChars) {
        for (int before = 0; before < 20; before++) {
            for (int after : new int[] {0, 3, 30}) {
                String padded = "1" + " ".repeat(before) + text + " ".repeat(after) + "1";
                byte[] bytes = padded.getBytes(StandardCharsets.UTF_8);
                assertEquals(expected, needle.mayBeIn(bytes, 1, bytes.length - 1), padded);
                if (asChars) {
                    assertEquals(expected, needle.mayBeIn(padded.toCharArray(), 1, padded.length() - 1), padded);
                }
            }
        }
    }

    @Test
    void aNumberIsNotPartOfALargerOne() {
        Needle needle = Needle.of(-47L, "csv", NONE);
        for (String text : new String[] {"-47", "x,-0047,y", "147,-47"}) {
            assertMayBeIn(true, needle, text, true);
        }
        for (String text : new String[] {"", "4", "147", "470", "4,7"}) {
            assertMayBeIn(false, needle, text, true);
        }
    }

    @Test
    void anEscapeMayHideAValue() {
        assertMayBeIn(true, Needle.of("é", "json", NONE), "\"é\"", false);
        assertMayBeIn(true, Needle.of("é", "json", NONE), "\"\\u00e9\"", false);
        assertMayBeIn(false, Needle.of("é", "json", NONE), "\"a\\/b\"", false);
        assertMayBeIn(true, Needle.of("a/b", "json", NONE), "\"a\\/b\"", false);
        assertMayBeIn(true, Needle.of("a,b", "csv", Map.of("escape-character", "^")), "a^,b", true);
        assertMayBeIn(false, Needle.of("a,b", "csv", NONE), "a^,b", true);
    }

    @Test
    void aValueWithAQuoteIsNotLookedFor() {
        assertNull(Needle.of("it's", "csv", Map.of("quote-character", "'")));
        assertNull(Needle.of("6\"", "json", NONE));
        assertNull(Needle.of("", "json", NONE));
    }
}
