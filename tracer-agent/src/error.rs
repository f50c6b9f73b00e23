//! Why an agent cannot start or go on.

use std::io;
use std::path::PathBuf;

use dyetrace_trace::Address;

#[derive(Debug, thiserror::Error)]
pub enum AgentError {
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: Address, cause: io::Error },
    #[error("{0} is open to other machines, so it needs a token: set DYETRACE_AGENT_TOKEN")]
    TokenNeeded(Address),
    #[error("cannot use {} for TLS: {reason}", file.display())]
    Tls { file: PathBuf, reason: String },
    #[error("cannot use the spool at {}: {cause}", path.display())]
    Spool { path: PathBuf, cause: io::Error },
    #[error("bad Kafka setting: {0}")]
    KafkaSetting(String),
    #[error("cannot use Kafka at {brokers}: {reason}")]
    Kafka { brokers: String, reason: String },
}
