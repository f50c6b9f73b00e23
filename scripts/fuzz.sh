#!/usr/bin/env bash
# Runs each fuzz target for FUZZ_SECONDS. The stored formats' samples are the first inputs.
set -euo pipefail
cd "$(dirname "$0")/.."

mkdir -p fuzz/corpus/{export,frames,spool}
# An export's gzip stream follows its 17 bytes of header, and a batch in it 4 bytes of length.
tail --bytes=+18 tests/store/formats/export-1.dye | gunzip >fuzz/corpus/export/sample
tail --bytes=+5 fuzz/corpus/export/sample | head --bytes=-4 >fuzz/corpus/frames/sample
cp tracer-agent/tests/samples/version-1.spool fuzz/corpus/spool/sample

# cargo-fuzz sets the compiler's flags itself, and so loses the path to a prebuilt RocksDB.
if [ -e .cargo/config.toml ]; then
    LD_LIBRARY_PATH=$(sed -n 's/^ROCKSDB_LIB_DIR = "\(.*\)"/\1/p' .cargo/config.toml)
    export LD_LIBRARY_PATH
fi

# The address sanitizer watches the unsafe code under rows.
for target in $(cargo +nightly fuzz list); do
    cargo +nightly fuzz run --sanitizer address --codegen-units 16 "$target" -- \
        -max_total_time="${FUZZ_SECONDS:-600}" -timeout=10 -malloc_limit_mb=256 -print_final_stats=1
done
