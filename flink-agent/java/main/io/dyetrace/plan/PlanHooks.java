package io.dyetrace.plan;

import static net.bytebuddy.matcher.ElementMatchers.isPrivate;
import static net.bytebuddy.matcher.ElementMatchers.named;
import static net.bytebuddy.matcher.ElementMatchers.takesArguments;

import io.dyetrace.agent.Log;
import java.lang.instrument.ClassFileTransformer;
import java.lang.instrument.Instrumentation;
import java.security.ProtectionDomain;
import net.bytebuddy.ByteBuddy;
import net.bytebuddy.asm.Advice;
import net.bytebuddy.description.method.MethodDescription;
import net.bytebuddy.description.type.TypeDescription;
import net.bytebuddy.dynamic.ClassFileLocator;
import net.bytebuddy.dynamic.scaffold.MethodGraph;
import net.bytebuddy.matcher.ElementMatcher;
import net.bytebuddy.pool.TypePool;

/**
 * Watches whichever JVM plans the SQL, and leaves the job's graph in the job's configuration for its tasks to find.
 *
 * <p>The planner's class loader cannot see the agent, so the code put into it calls back by reflection.
 */
public final class PlanHooks implements ClassFileTransformer {
    /** The job configuration's key for the graph, as JSON. */
    public static final String GRAPH_KEY = "dyetrace.graph";

    private static final String EXEC = "org/apache/flink/table/planner/plan/nodes/exec/";

    private PlanHooks() {}

    public static void install(Instrumentation instrumentation) {
        instrumentation.addTransformer(new PlanHooks());
    }

    @Override
    public byte[] transform(ClassLoader loader, String name, Class<?> redefined, ProtectionDomain domain, byte[] bytes) {
        try {
            switch (String.valueOf(name)) {
                case EXEC + "ExecNodeGraphGenerator":
                    return advise(loader, name, bytes, Converted.class, named("generate").and(isPrivate()));
                case EXEC + "ExecNodeBase":
                    return advise(loader, name, bytes, Translated.class, named("translateToPlan").and(takesArguments(1)));
                case "org/apache/flink/streaming/api/graph/StreamGraphGenerator":
                    return advise(loader, name, bytes, Generated.class, named("generate").and(takesArguments(0)));
                default:
                    return null;
            }
        } catch (RuntimeException | LinkageError e) {
            warn("cannot read this Flink's plans; columns will be numbered", e);
            return null;
        }
    }

    private static byte[] advise(
            ClassLoader loader, String path, byte[] bytes, Class<?> advice, ElementMatcher<MethodDescription> method) {
        String name = path.replace('/', '.');
        ClassFileLocator locator = new ClassFileLocator.Compound(
                ClassFileLocator.Simple.of(name, bytes), ClassFileLocator.ForClassLoader.of(loader));
        TypeDescription type = TypePool.Default.WithLazyResolution.of(locator).describe(name).resolve();
        if (type.getDeclaredMethods().filter(method).size() != 1) {
            throw new IllegalStateException(name + " has no method " + method);
        }
        return new ByteBuddy()
                .with(MethodGraph.Compiler.ForDeclaredMethods.INSTANCE)
                .decorate(type, locator)
                .visit(Advice.to(advice).on(method))
                .make()
                .getBytes();
    }

    static void warn(String consequence, Throwable cause) {
        Log.once(consequence, consequence + ": " + Log.describe(cause));
    }

    private static final class Converted {
        @Advice.OnMethodExit(suppress = Throwable.class)
        static void exit(@Advice.Argument(0) Object relation, @Advice.Return Object node) throws Exception {
            Class.forName("io.dyetrace.plan.PlanEvents", true, ClassLoader.getSystemClassLoader())
                    .getMethod("converted", Object.class, Object.class)
                    .invoke(null, relation, node);
        }
    }

    private static final class Translated {
        @Advice.OnMethodExit(suppress = Throwable.class)
        static void exit(@Advice.This Object node, @Advice.Argument(0) Object planner) throws Exception {
            Class.forName("io.dyetrace.plan.PlanEvents", true, ClassLoader.getSystemClassLoader())
                    .getMethod("translated", Object.class, Object.class)
                    .invoke(null, node, planner);
        }
    }

    private static final class Generated {
        @Advice.OnMethodExit(suppress = Throwable.class)
        static void exit(@Advice.FieldValue("transformations") Object roots, @Advice.Return Object streamGraph) {
            PlanEvents.generated(roots, streamGraph);
        }
    }
}
