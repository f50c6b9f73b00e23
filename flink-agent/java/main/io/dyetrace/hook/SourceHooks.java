package io.dyetrace.hook;

import io.dyetrace.agent.Hook;
import java.util.List;

/** Where connectors and formats show a row's position, its pruned columns and what did not parse. */
public final class SourceHooks {
    private SourceHooks() {}

    public static List<Hook> all() {
        return List.of();
    }
}
