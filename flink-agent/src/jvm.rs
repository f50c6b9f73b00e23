use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use sha2::{Digest, Sha256};

use crate::tool::Tool;
use crate::{AgentOptions, Cache, Distribution, Error, agent_jar};

/// A local run is mostly start-up, which these make cheaper. `DYETRACE_JAVA_OPTS` comes after them, and wins.
pub(crate) const QUICK_START: [&str; 2] = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"];
const LOG_CONFIGURATION: &str = include_str!("log4j2.properties");
/// The packages of `java.base` that Flink's own scripts open.
const OPENED: [&str; 12] = [
    "java.io",
    "java.lang",
    "java.lang.reflect",
    "java.net",
    "java.nio",
    "java.text",
    "java.time",
    "java.util",
    "java.util.concurrent",
    "java.util.concurrent.atomic",
    "java.util.concurrent.locks",
    "sun.nio.ch",
];

/// What it takes to start one of Flink's processes.
#[derive(Clone, Debug)]
pub struct Jvm {
    pub distribution: Distribution,
    pub jar: PathBuf,
    log_configuration: PathBuf,
}

impl Jvm {
    /// Builds the agent's jar if the cache does not have it.
    pub fn new(distribution: Distribution, cache: &Cache) -> Result<Self, Error> {
        let name = hex::encode(&Sha256::digest(LOG_CONFIGURATION)[..8]);
        let file = "log4j2.properties";
        let write =
            |entry: &std::path::Path, _: &_| fs::write(entry.join(file), LOG_CONFIGURATION).map_err(Error::file(entry));
        let log_configuration = cache.entry("flink-log", &name, write)?.join(file);
        Ok(Self { distribution, jar: agent_jar(cache)?, log_configuration })
    }

    /// `java`, with everything that comes before the main class. Without `agent`, Flink runs untouched.
    pub fn command(&self, agent: Option<&AgentOptions>) -> Command {
        let mut java = Tool::Java.command();
        java.args(QUICK_START).args(["-Xmn256m", "-Dfile.encoding=UTF-8"]);
        java.args(OPENED.map(|package| format!("--add-opens=java.base/{package}=ALL-UNNAMED")));
        java.arg(concatenate("-Dlog4j.configurationFile=", &self.log_configuration, ""));
        java.args(env::var("DYETRACE_JAVA_OPTS").unwrap_or_default().split_whitespace());
        if let Some(options) = agent {
            java.arg(concatenate("-javaagent:", &self.jar, &format!("={options}")));
        }
        let mut class_path = concatenate("", &self.distribution.home, "/lib/*:");
        class_path.push(&self.jar);
        java.arg("-cp").arg(class_path);
        java
    }
}

fn concatenate(before: &str, path: &std::path::Path, after: &str) -> OsString {
    [before.as_ref(), path.as_os_str(), after.as_ref()].join(std::ffi::OsStr::new(""))
}
