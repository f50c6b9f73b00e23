//! The crate carries the Java sources, and `include_dir!` cannot tell Cargo so.

fn main() {
    println!("cargo::rerun-if-changed=java/main");
}
