//! Why an expression has no type, or no value.

use dyetrace_trace::DataType;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TypeError {
    #[error("the function {0} is not supported")]
    UnknownFunction(String),
    #[error("{function} cannot be applied to ({})", list(.arguments))]
    Arguments { function: String, arguments: Vec<DataType> },
    #[error("{from} cannot be cast to {to}")]
    Cast { from: DataType, to: DataType },
}

fn list(types: &[DataType]) -> String {
    types.iter().map(DataType::to_string).collect::<Vec<_>>().join(", ")
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EvalError {
    /// Such as a user's own function in a job that ran on Flink.
    #[error("the function {0} is not supported")]
    UnknownFunction(String),
    #[error("a value is masked, or was not recorded whole")]
    Unreadable,
    /// Flink throws here too, which fails the job.
    #[error("{0}")]
    Failed(String),
}

pub(crate) type Outcome<T = dyetrace_trace::Value> = Result<T, EvalError>;

pub(crate) fn failed<T>(message: impl Into<String>) -> Outcome<T> {
    Err(EvalError::Failed(message.into()))
}
