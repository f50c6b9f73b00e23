//! dyetrace on real Flink.

mod cases;
mod graph;
mod launcher;

/// Makes a test of `function` for each version of Flink.
macro_rules! on_both_versions {
    ($function:ident) => {
        mod $function {
            #[test]
            fn flink_1() {
                super::$function(dyetrace_harness::flink::VERSIONS[0]);
            }

            #[test]
            fn flink_2() {
                super::$function(dyetrace_harness::flink::VERSIONS[1]);
            }
        }
    };
}
use on_both_versions;
