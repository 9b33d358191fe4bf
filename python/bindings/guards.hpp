// A compiled function's guards on Python's objects, and the making of its result. Both are flat
// programs that tenon/compiler/_guards.py and _results.py write. Everything here needs the GIL.
#pragma once

#include <memory>
#include <vector>

#include "arguments.hpp"
#include "bindings.hpp"
#include "compile/specialization.hpp"

namespace tenon::python {

/// How a guard comes to its object. Where that fails, the object is absent.
enum class GuardStep : uint8_t {
  argument,   ///< number `base` of the call, or for -1 the function
  constant,   ///< the operand
  item,       ///< of a dict, list or tuple, past a subclass's methods. True for a member of a set.
  attribute,  ///< as by getattr
  names,      ///< the dict of an object's or a class's own attributes
  call,       ///< the operand's result for the base, or for no argument
};

enum class GuardCheck : uint8_t {
  present,
  absent,
  identical,
  type,
  equal,  ///< of one type, and floats bit by bit
  same,   ///< identical to the object of an earlier guard
};

/// How a part of the result is made.
enum class ResultStep : uint8_t { tensor, constant, guarded, tuple, list, dict, call };

/// One recording of a function: when it holds, and what it gives.
class CacheEntry {
 public:
  /// Without a graph it says when the function cannot be captured. `parts` is described in
  /// compile.pyi.
  CacheEntry(nb::tuple parts, std::shared_ptr<const detail::Specialization> graph, bool is_long);

  enum class Outcome : uint8_t { missed, ran, eager };
  /// After a miss nothing has changed, and `result` says why if `explains`.
  Outcome run(PyObject* function, const PythonCall& call, bool explains, nb::object& result) const;

  /// For the garbage collector. It owns all that the programs point to.
  PyObject* parts() const { return parts_.ptr(); }

 private:
  struct Guard {
    GuardStep step;
    GuardCheck check;
    int32_t base;
    int32_t key;  ///< the guard whose object stands in for the operand, or -1
    int32_t other;
    PyObject* operand;
    PyObject* expected;
  };
  struct Maker {
    ResultStep step;
    PyObject* operand;
    /// Earlier parts, or the one number of a tensor or a guard.
    std::vector<int32_t> from;
  };
  class Objects;

  bool takes(const PythonCall& call) const;
  /// Whether all hold. If not, the last of `found` is that of the guard that failed.
  bool follow_guards(PyObject* function, const PythonCall& call, Objects& found) const;
  bool are_distinct(const Objects& found) const;
  nb::object make_result(std::vector<Tensor>& tensors, const Objects& found) const;

  nb::tuple parts_;
  size_t positional_count_;
  PyObject* keywords_;
  std::vector<Guard> guards_;
  std::vector<int32_t> distinct_;
  std::vector<int32_t> inputs_;
  std::vector<Maker> makers_;
  std::shared_ptr<const detail::Specialization> graph_;
  bool is_long_;
};

}  // namespace tenon::python
