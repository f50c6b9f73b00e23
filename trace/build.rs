fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo:rerun-if-changed=trace.proto");
    let descriptors = protox::compile(["trace.proto"], ["."])?;
    prost_build::Config::new().bytes(["."]).boxed(".dyetrace.v1.Event.detail").compile_fds(descriptors)?;
    Ok(())
}
