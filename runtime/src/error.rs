//! Why a job did not run to its end.

use crate::connector::ConnectorError;
use crate::operators::Failure;

#[derive(Clone, Debug, thiserror::Error)]
pub enum JobError {
    /// The job could not start: a missing file, or a rule, mask or plan that does not fit it.
    #[error("{0}")]
    Input(String),
    #[error("{0}")]
    Unreachable(String),
    /// An operator failed on a row.
    #[error("{operator}: {message}")]
    Failed { operator: String, message: String },
}

impl JobError {
    pub(crate) fn from_failure(operator: &str, failure: Failure) -> Self {
        match failure {
            Failure::Connector(error) => Self::from_connector(operator, error),
            Failure::Unfit(message) => Self::Input(format!("{operator}: {message}")),
            other => Self::Failed { operator: operator.into(), message: other.to_string() },
        }
    }

    pub(crate) fn from_connector(operator: &str, error: ConnectorError) -> Self {
        match error {
            ConnectorError::Input(message) => Self::Input(message),
            ConnectorError::Unreachable(message) => Self::Unreachable(message),
            other => Self::Failed { operator: operator.into(), message: other.to_string() },
        }
    }
}
