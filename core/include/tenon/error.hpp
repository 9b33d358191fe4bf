#pragma once

#include <stdexcept>

namespace tenon {

/// The base of Tenon's own exceptions. On its own: arguments that an op cannot take, or a failure
/// that a plugin reported.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// An argument that makes no sense whatever the tensors hold, where PyTorch raises ValueError.
class ValueError : public Error {
 public:
  using Error::Error;
};

/// A matrix that a factorisation cannot take, such as a singular one.
class LinAlgError : public Error {
 public:
  using Error::Error;
};

/// A dimension or an index value that is out of range.
class IndexError : public Error {
 public:
  using Error::Error;
};

/// A dtype that the op or the device does not have.
class TypeError : public Error {
 public:
  using Error::Error;
};

/// An integer division by zero.
class ZeroDivisionError : public Error {
 public:
  using Error::Error;
};

/// The device has no room, even after the cache was released. Smaller requests still work.
class OutOfMemoryError : public Error {
 public:
  using Error::Error;
};

/// The device has failed for good.
class DeviceLostError : public Error {
 public:
  using Error::Error;
};

/// A backend that cannot be found, loaded or opened, or a TENON_* variable that makes no sense.
/// A program should print the message and exit with status 2.
class SetupError : public Error {
 public:
  using Error::Error;
};

}  // namespace tenon
