//! Starts the binary and the real services for end-to-end tests.
