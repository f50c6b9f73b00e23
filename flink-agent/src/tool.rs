//! The programs that this crate needs of the user's machine.

use std::env;
use std::io::ErrorKind;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use crate::Error;

const SHOWN_LINES: usize = 20;

#[derive(Clone, Copy)]
pub(crate) enum Tool {
    Java,
    Maven,
    Pip,
}

impl Tool {
    pub(crate) fn command(self) -> Command {
        match self {
            Self::Java => match env::var_os("JAVA_HOME").filter(|home| !home.is_empty()) {
                Some(home) => Command::new(Path::new(&home).join("bin/java")),
                None => Command::new("java"),
            },
            Self::Maven => {
                let mut maven = Command::new("mvn");
                maven.args(["--batch-mode", "--quiet"]);
                if env::var_os("MAVEN_OPTS").is_none() {
                    maven.env("MAVEN_OPTS", crate::jvm::QUICK_START.join(" "));
                }
                maven
            }
            Self::Pip => {
                let mut pip = Command::new("python3");
                pip.args(["-m", "pip"]);
                pip
            }
        }
    }

    /// Runs `command` to its end. `task` completes "could not …".
    pub(crate) fn run(self, command: &mut Command, task: &str) -> Result<Output, Error> {
        let output = command.stdin(Stdio::null()).output().map_err(|error| self.did_not_start(command, error))?;
        if output.status.success() {
            return Ok(output);
        }
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).replace("\x1b[0m", "");
        let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).take(SHOWN_LINES).collect();
        Err(Error::Tool { task: task.into(), output: lines.join("\n") })
    }

    pub(crate) fn did_not_start(self, command: &Command, source: std::io::Error) -> Error {
        let (program, needed_for) = match self {
            Self::Java => ("Java", "Flink and its agent need a JDK, 11 or later (or JAVA_HOME naming one)"),
            Self::Maven => ("Maven (mvn)", "it builds the Flink agent and fetches Flink's Kafka connector, once"),
            Self::Pip => ("python3", "its pip fetches Flink, once; or set FLINK_HOME to a Flink distribution"),
        };
        match source.kind() {
            ErrorKind::NotFound => Error::Missing { program, needed_for },
            _ => Error::File { path: command.get_program().into(), source },
        }
    }
}

/// Fails unless there is a Java that can run the agent, so that nothing is fetched in vain.
pub(crate) fn require_java() -> Result<(), Error> {
    let output = Tool::Java.run(Tool::Java.command().arg("-version"), "start Java")?;
    match major_version(&String::from_utf8_lossy(&output.stderr)) {
        Some(major) if major < 11 => Err(Error::OldJava(major)),
        _ => Ok(()),
    }
}

fn major_version(banner: &str) -> Option<u32> {
    let version = banner.split_once("version \"")?.1;
    version.strip_prefix("1.").unwrap_or(version).split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_of_javas_numberings_are_read() {
        assert_eq!(major_version("openjdk version \"17.0.15\" 2025-04-15"), Some(17));
        assert_eq!(major_version("Picked up JAVA_TOOL_OPTIONS: -Xss1m\njava version \"1.8.0_402\""), Some(8));
        assert_eq!(major_version("openjdk version \"25\""), Some(25));
        assert_eq!(major_version("something else"), None);
    }
}
