-- Wherever a table says `run`, it holds the XXH3 hash of the run's id.

CREATE TABLE IF NOT EXISTS run_list (
    run UInt64,
    id SimpleAggregateFunction(max, String),
    name SimpleAggregateFunction(max, String),
    engine SimpleAggregateFunction(max, String),
    started_ms SimpleAggregateFunction(min, Int64),
    updated_ms SimpleAggregateFunction(max, Int64)
) ENGINE = AggregatingMergeTree
ORDER BY run;

-- A row is kept as its fields' texts and a letter for each one's type. `_raw` is set only where those lose something.
-- The last four columns serve their indexes alone; `seconds.rs` says what they hold.
-- Parents lie close together, so an index of their blocks of 1,024 is small, and still narrows a search.
CREATE TABLE IF NOT EXISTS record_events (
    day Date CODEC(ZSTD(1)),
    run UInt64 CODEC(ZSTD(1)),
    id UInt64 CODEC(Delta, ZSTD(1)),
    kind UInt8 CODEC(ZSTD(1)),
    step_offset UInt32 CODEC(ZSTD(1)),
    time_ms Int64 CODEC(Delta, ZSTD(1)),
    selection UInt8 CODEC(ZSTD(1)),
    parent UInt64 CODEC(Delta, ZSTD(1)),
    head UInt64 CODEC(Delta, ZSTD(1)),
    side UInt32 CODEC(ZSTD(1)),
    row_kind UInt8 CODEC(ZSTD(1)),
    fields Array(String) CODEC(ZSTD(1)),
    fields_types String CODEC(ZSTD(1)),
    fields_raw String CODEC(ZSTD(1)),
    entry Array(String) CODEC(ZSTD(1)),
    entry_types String CODEC(ZSTD(1)),
    entry_raw String CODEC(ZSTD(1)),
    key String CODEC(ZSTD(1)),
    key_text String CODEC(ZSTD(1)),
    window_end Nullable(Int64) CODEC(ZSTD(1)),
    event_time Nullable(Int64) CODEC(ZSTD(1)),
    watermark Nullable(Int64) CODEC(Delta(8), ZSTD(1)),
    name String CODEC(ZSTD(1)),
    count UInt64 CODEC(ZSTD(1)),
    text String CODEC(ZSTD(1)),
    split String CODEC(ZSTD(1)),
    offset UInt64 CODEC(Delta, ZSTD(1)),
    flag Bool CODEC(ZSTD(1)),
    first_time UInt32 CODEC(ZSTD(1)),
    last_time UInt32 CODEC(ZSTD(1)),
    first_window UInt32 CODEC(ZSTD(1)),
    last_window UInt32 CODEC(ZSTD(1)),
    INDEX by_step toUInt64(id - step_offset) TYPE minmax GRANULARITY 1,
    INDEX by_time time_ms TYPE minmax GRANULARITY 1,
    INDEX by_own_times (first_time, last_time) TYPE minmax GRANULARITY 1,
    INDEX by_window (first_window, last_window) TYPE minmax GRANULARITY 1,
    INDEX by_watermark watermark TYPE minmax GRANULARITY 1,
    INDEX by_side side TYPE minmax GRANULARITY 1,
    INDEX by_kind kind TYPE set(32) GRANULARITY 1,
    INDEX by_parent bitShiftRight(parent, 10) TYPE bloom_filter(0.001) GRANULARITY 1,
    INDEX by_key key TYPE bloom_filter(0.002) GRANULARITY 1,
    INDEX by_field fields TYPE bloom_filter(0.002) GRANULARITY 1
) ENGINE = ReplacingMergeTree
PARTITION BY day
ORDER BY (run, id)
SETTINGS old_parts_lifetime = 10, min_bytes_for_wide_part = 100000000, merge_max_block_size = 8192,
    index_granularity = 4096, min_compress_block_size = 8192;

-- `body` is the whole event in protobuf. The other columns serve look-ups and users' SQL.
CREATE TABLE IF NOT EXISTS control_events (
    day Date CODEC(ZSTD(1)),
    run UInt64 CODEC(ZSTD(1)),
    id UInt64 CODEC(Delta, ZSTD(1)),
    kind UInt8 CODEC(ZSTD(1)),
    time_ms Int64 CODEC(Delta, ZSTD(1)),
    watermark Nullable(Int64) CODEC(ZSTD(1)),
    count UInt64 CODEC(ZSTD(1)),
    flag Bool CODEC(ZSTD(1)),
    text String CODEC(ZSTD(1)),
    counters Map(String, UInt64) CODEC(ZSTD(1)),
    body String CODEC(ZSTD(1))
) ENGINE = ReplacingMergeTree
ORDER BY (run, kind, id)
SETTINGS old_parts_lifetime = 10, index_granularity = 1024;

-- Which ids are stored: +1 where a range of them starts, and -1 just past its end. Ranges that touch cancel out in
-- merges, so a stream without holes takes two rows a day. An id is stored where the running sum is positive.
CREATE TABLE IF NOT EXISTS span_edges (
    day Date,
    run UInt64,
    id UInt64,
    change Int64
) ENGINE = SummingMergeTree(change)
PARTITION BY day
ORDER BY (run, id)
SETTINGS old_parts_lifetime = 10;
