//! A failure, on its way to the host.

use crate::abi::{self, Status};

pub type Result<T = ()> = std::result::Result<T, Error>;

#[derive(Debug)]
pub struct Error {
    pub status: Status,
    pub message: String,
}

impl Error {
    pub fn new(status: Status, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { status, message }
    }

    /// A failure that has no status of its own.
    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(abi::FAILED, message)
    }
}
