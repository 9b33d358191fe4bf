//! A Tenon plugin in Rust, for one synchronous device whose memory the host cannot address.
//!
//! `abi` restates the C header, and `boundary` turns the host's pointers into safe values. The
//! other modules are the device, and have no unsafe code.

mod abi;
#[allow(unsafe_code)]
mod boundary;
mod error;
mod kernels;
mod memory;
mod tensor;
