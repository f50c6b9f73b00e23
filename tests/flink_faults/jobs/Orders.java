import java.util.Map;
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;
import org.apache.flink.util.Collector;

/** A DataStream job that sums the amounts 1 to 3,000 by their remainder of 3. */
public final class Orders {
    private static final Map<Long, Long> TOTALS = new ConcurrentSkipListMap<>();
    private static final AtomicLong MADE = new AtomicLong();
    private static final AtomicLong SUMMED = new AtomicLong();

    private Orders() {}

    /** Its text is far longer than a trace keeps, and that of one order cannot be had at all. */
    public static final class Order {
        public long amount;
        public String note = "x".repeat(200);

        @Override
        public String toString() {
            if (amount == 13) {
                throw new UnsupportedOperationException();
            }
            return "order " + amount + (amount == 7 ? note.repeat(1000) : "");
        }
    }

    /**
     * With {@code congested} the sum is what is slow, so that orders pile up in the network. With
     * {@code stamped} an amount is also its order's event time.
     */
    static void add(StreamExecutionEnvironment environment, String variant) {
        boolean congested = variant.equals("congested");
        TOTALS.clear();
        MADE.set(0);
        SUMMED.set(0);
        DataStream<Long> amounts = environment.fromSequence(1, 3000).name("amounts");
        if (variant.equals("stamped")) {
            amounts = amounts.assignTimestampsAndWatermarks(
                    WatermarkStrategy.<Long>forMonotonousTimestamps().withTimestampAssigner((amount, none) -> amount));
        }
        amounts.map(amount -> order(amount, !congested))
                .keyBy(order -> order.amount % 3)
                .process(new Sum(congested))
                .sinkTo(new DiscardingSink<>()).name("totals");
    }

    /** The totals, and how many more orders were summed than made: those that a snapshot held in flight. */
    static String report() {
        return TOTALS + " " + (SUMMED.get() - MADE.get());
    }

    private static Order order(long amount, boolean paced) throws InterruptedException {
        if (paced) {
            Pace.row();
        }
        MADE.incrementAndGet();
        Order order = new Order();
        order.amount = amount;
        return order;
    }

    private static final class Sum extends KeyedProcessFunction<Long, Order, Tuple2<Long, Long>> {
        private static final long serialVersionUID = 1;
        private final ValueStateDescriptor<Long> descriptor = new ValueStateDescriptor<>("total", Long.class);
        private final boolean paced;

        Sum(boolean paced) {
            this.paced = paced;
        }

        @Override
        public void processElement(Order order, Context context, Collector<Tuple2<Long, Long>> out) throws Exception {
            if (paced) {
                Pace.row();
            }
            var state = getRuntimeContext().getState(descriptor);
            Long before = state.value();
            long total = (before == null ? 0 : before) + order.amount;
            state.update(total);
            SUMMED.incrementAndGet();
            TOTALS.put(context.getCurrentKey(), total);
            out.collect(Tuple2.of(context.getCurrentKey(), total));
        }
    }
}
