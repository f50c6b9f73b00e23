import java.util.List;
import java.util.Set;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.IntStream;
import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.api.connector.sink2.SinkWriter;
import org.apache.flink.api.connector.sink2.WriterInitContext;
import org.apache.flink.configuration.ConfigOption;
import org.apache.flink.table.connector.ChangelogMode;
import org.apache.flink.table.connector.sink.DynamicTableSink;
import org.apache.flink.table.connector.sink.SinkV2Provider;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.factories.DynamicTableSinkFactory;
import org.apache.flink.table.types.logical.LogicalType;
import org.apache.flink.table.types.logical.LogicalTypeRoot;
import org.apache.flink.types.RowKind;

/**
 * The connector {@code digest}: folds a changelog into its number of rows and a hash of their BIGINT columns. Printing
 * the rows, or hashing their text, would cost more than the hooks that are being measured.
 */
public final class Digest implements DynamicTableSinkFactory {
    private static final AtomicLong ROWS = new AtomicLong();
    private static final AtomicLong HASH = new AtomicLong();

    /** Of the job that has just ended. */
    static String take() {
        return ROWS.getAndSet(0) + " " + HASH.getAndSet(0);
    }

    @Override
    public String factoryIdentifier() {
        return "digest";
    }

    @Override
    public Set<ConfigOption<?>> requiredOptions() {
        return Set.of();
    }

    @Override
    public Set<ConfigOption<?>> optionalOptions() {
        return Set.of();
    }

    @Override
    public DynamicTableSink createDynamicTableSink(Context context) {
        List<LogicalType> types = context.getPhysicalRowDataType().getLogicalType().getChildren();
        return new Table(IntStream.range(0, types.size())
                .filter(column -> types.get(column).is(LogicalTypeRoot.BIGINT))
                .toArray());
    }

    private record Table(int[] columns) implements DynamicTableSink, Sink<RowData> {
        @Override
        public ChangelogMode getChangelogMode(ChangelogMode requested) {
            return ChangelogMode.all();
        }

        @Override
        public SinkRuntimeProvider getSinkRuntimeProvider(Context context) {
            return SinkV2Provider.of(this);
        }

        @Override
        public SinkWriter<RowData> createWriter(WriterInitContext context) {
            return new Writer(columns);
        }

        @Override
        public DynamicTableSink copy() {
            return this;
        }

        @Override
        public String asSummaryString() {
            return "digest";
        }
    }

    private static final class Writer implements SinkWriter<RowData> {
        private final int[] columns;
        private long rows;
        private long sum;

        Writer(int[] columns) {
            this.columns = columns;
        }

        @Override
        public void write(RowData row, Context context) {
            long hash = 0;
            for (int column : columns) {
                hash = Long.rotateLeft((hash + row.getLong(column)) * 0x9e3779b97f4a7c15L, 29);
            }
            int sign = row.getRowKind() == RowKind.INSERT || row.getRowKind() == RowKind.UPDATE_AFTER ? 1 : -1;
            rows += sign;
            sum += sign * hash;
        }

        @Override
        public void flush(boolean endOfInput) {
            ROWS.addAndGet(rows);
            HASH.addAndGet(sum);
            rows = 0;
            sum = 0;
        }

        @Override
        public void close() {}
    }
}
