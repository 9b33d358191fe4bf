#include "guards.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <bit>

namespace tenon::python {
namespace {

/// What Python is shown for an absent object. It lives for good.
PyObject* absent_marker;

bool has_same_bits(double a, double b) {
  return std::bit_cast<uint64_t>(a) == std::bit_cast<uint64_t>(b);
}

/// `expected` is a scalar, or a tuple of such.
bool is_same_value(PyObject* found, PyObject* expected) {
  if (found == expected) {
    return true;
  }
  if (Py_TYPE(found) != Py_TYPE(expected)) {
    return false;
  }
  if (PyFloat_CheckExact(found)) {
    return has_same_bits(PyFloat_AsDouble(found), PyFloat_AsDouble(expected));
  }
  if (PyComplex_CheckExact(found)) {
    return has_same_bits(PyComplex_RealAsDouble(found), PyComplex_RealAsDouble(expected)) &&
           has_same_bits(PyComplex_ImagAsDouble(found), PyComplex_ImagAsDouble(expected));
  }
  if (PyTuple_CheckExact(found)) {
    bool same = Py_SIZE(found) == Py_SIZE(expected);
    for (Py_ssize_t i = 0; same && i < Py_SIZE(found); ++i) {
      same = is_same_value(PyTuple_GetItem(found, i), PyTuple_GetItem(expected, i));
    }
    return same;
  }
  const int equal = PyObject_RichCompareBool(found, expected, Py_EQ);
  if (equal < 0) {
    nb::raise_python_error();
  }
  return equal != 0;
}

PyObject* item_of(PyObject* container, PyObject* key) {
  if (PyDict_CheckExact(container) || PyDict_Check(container)) {
    return Py_XNewRef(PyDict_GetItemWithError(container, key));
  }
  if (PyAnySet_Check(container)) {
    return PySet_Contains(container, key) == 1 ? Py_NewRef(Py_True) : nullptr;
  }
  const bool is_tuple = PyTuple_Check(container);
  if (!is_tuple && !PyList_Check(container)) {
    return nullptr;
  }
  Py_ssize_t index = PyLong_AsSsize_t(key);
  if (index == -1 && PyErr_Occurred() != nullptr) {
    return nullptr;
  }
  index += index < 0 ? Py_SIZE(container) : 0;
  return Py_XNewRef(is_tuple ? PyTuple_GetItem(container, index)
                             : PyList_GetItem(container, index));
}

/// A new reference, or null for an absent object.
PyObject* follow(GuardStep step, PyObject* base, PyObject* operand) {
  PyObject* found = nullptr;
  switch (step) {
    case GuardStep::argument:
    case GuardStep::constant:
      return Py_NewRef(operand);
    case GuardStep::item:
      found = item_of(base, operand);
      break;
    case GuardStep::attribute:
      found = PyObject_GetAttr(base, operand);
      break;
    case GuardStep::names:
      found = PyObject_GenericGetDict(base, nullptr);
      break;
    case GuardStep::call:
      found = PyObject_CallFunctionObjArgs(operand, base, nullptr);
      break;
  }
  if (found == nullptr && PyErr_Occurred() != nullptr) {
    if (PyErr_ExceptionMatches(PyExc_Exception) == 0) {
      nb::raise_python_error();
    }
    PyErr_Clear();
  }
  return found;
}

template <class Enum>
Enum enum_from(nb::handle number) {
  return static_cast<Enum>(nb::cast<int>(number));
}

const Bindings bindings([](nb::module_& module) {
  absent_marker = nb::handle(reinterpret_cast<PyObject*>(&PyBaseObject_Type))().release().ptr();
  module.attr("_ABSENT") = nb::handle(absent_marker);
  module.def(
      "_follow",
      [](nb::handle step, nb::handle base, nb::handle operand) {
        PyObject* from = base.is(absent_marker) ? nullptr : base.ptr();
        PyObject* found = follow(enum_from<GuardStep>(step), from, operand.ptr());
        return found == nullptr ? nb::borrow(absent_marker) : nb::steal(found);
      },
      nb::arg(), nb::arg().none(), nb::arg().none());
  module.def(
      "_is_same_value", [](nb::handle a, nb::handle b) { return is_same_value(a.ptr(), b.ptr()); },
      nb::arg().none(), nb::arg().none());
});

}  // namespace

/// References that it owns, of which any may be null.
class CacheEntry::Objects {
 public:
  explicit Objects(size_t capacity)
      : many_(capacity > kFew ? std::make_unique_for_overwrite<PyObject*[]>(capacity) : nullptr),
        items_(many_ ? many_.get() : few_.data()) {}
  ~Objects() {
    for (size_t i = 0; i < size_; ++i) {
      Py_XDECREF(items_[i]);
    }
  }
  Objects(const Objects&) = delete;
  Objects& operator=(const Objects&) = delete;

  void add(PyObject* object) { items_[size_++] = object; }
  size_t size() const { return size_; }
  PyObject* operator[](size_t i) const { return items_[i]; }

 private:
  static constexpr size_t kFew = 128;
  std::array<PyObject*, kFew> few_;
  std::unique_ptr<PyObject*[]> many_;
  PyObject** items_;
  size_t size_ = 0;
};

CacheEntry::CacheEntry(nb::tuple parts, std::shared_ptr<const detail::Specialization> graph,
                       bool is_long)
    : parts_(std::move(parts)),
      positional_count_(nb::cast<size_t>(parts_[0])),
      keywords_(nb::cast<nb::tuple>(parts_[1]).ptr()),
      distinct_(nb::cast<std::vector<int32_t>>(parts_[3])),
      inputs_(nb::cast<std::vector<int32_t>>(parts_[4])),
      graph_(std::move(graph)),
      is_long_(is_long) {
  for (const nb::handle row : nb::cast<nb::tuple>(parts_[2])) {
    const auto guard = nb::cast<nb::tuple>(row);
    const auto check = enum_from<GuardCheck>(guard[4]);
    guards_.push_back({.step = enum_from<GuardStep>(guard[0]),
                       .check = check,
                       .base = nb::cast<int32_t>(guard[1]),
                       .key = nb::cast<int32_t>(guard[2]),
                       .other = check == GuardCheck::same ? nb::cast<int32_t>(guard[5]) : -1,
                       .operand = guard[3].ptr(),
                       .expected = guard[5].ptr()});
  }
  for (const nb::handle row : nb::cast<nb::tuple>(parts_[5])) {
    const auto maker = nb::cast<nb::tuple>(row);
    makers_.push_back({.step = enum_from<ResultStep>(maker[0]),
                       .operand = maker[1].ptr(),
                       .from = nb::cast<std::vector<int32_t>>(maker[2])});
  }
}

bool CacheEntry::takes(const PythonCall& call) const {
  return call.positional.size() == positional_count_ &&
         (call.keywords == nullptr ? Py_SIZE(keywords_) == 0
                                   : is_same_value(call.keywords, keywords_));
}

bool CacheEntry::follow_guards(PyObject* function, const PythonCall& call, Objects& found) const {
  for (const Guard& guard : guards_) {
    PyObject* object = nullptr;
    if (guard.step == GuardStep::argument) {
      object = Py_NewRef(guard.base < 0 ? function : call.positional.data()[guard.base]);
    } else {
      object = follow(guard.step, guard.base < 0 ? nullptr : found[guard.base],
                      guard.key < 0 ? guard.operand : found[guard.key]);
    }
    found.add(object);
    bool holds = object != nullptr;
    switch (guard.check) {
      case GuardCheck::present:
        break;
      case GuardCheck::absent:
        holds = !holds;
        break;
      case GuardCheck::identical:
        holds = object == guard.expected;
        break;
      case GuardCheck::type:
        holds = holds && reinterpret_cast<PyObject*>(Py_TYPE(object)) == guard.expected;
        break;
      case GuardCheck::equal:
        holds = holds && is_same_value(object, guard.expected);
        break;
      case GuardCheck::same:
        holds = object == found[guard.other];
        break;
    }
    if (!holds) {
      return false;
    }
  }
  return true;
}

bool CacheEntry::are_distinct(const Objects& found) const {
  if (distinct_.empty()) {
    return true;
  }
  std::vector<PyObject*> objects;
  objects.reserve(distinct_.size());
  for (const int32_t guard : distinct_) {
    objects.push_back(found[guard]);
  }
  std::ranges::sort(objects);
  return std::ranges::adjacent_find(objects) == objects.end();
}

nb::object CacheEntry::make_result(std::vector<Tensor>& tensors, const Objects& found) const {
  Objects made(makers_.size());
  for (const auto& [step, operand, from] : makers_) {
    nb::object part;
    if (step == ResultStep::tensor) {
      part = wrap(std::move(tensors[from[0]]));
    } else if (step == ResultStep::constant || step == ResultStep::guarded) {
      part = nb::borrow(step == ResultStep::constant ? operand : found[from[0]]);
    } else if (step == ResultStep::dict) {
      part = nb::dict();
      for (size_t i = 0; i < from.size(); i += 2) {
        part[nb::handle(made[from[i]])] = nb::handle(made[from[i + 1]]);
      }
    } else {
      const bool is_list = step == ResultStep::list;
      part = nb::steal(checked((is_list ? PyList_New : PyTuple_New)(std::ssize(from))));
      for (size_t i = 0; i < from.size(); ++i) {
        (is_list ? PyList_SetItem : PyTuple_SetItem)(part.ptr(), i, Py_NewRef(made[from[i]]));
      }
      if (step == ResultStep::call) {
        part = nb::steal(checked(PyObject_CallObject(operand, part.ptr())));
      }
    }
    made.add(part.release().ptr());
  }
  return nb::borrow(made[made.size() - 1]);
}

CacheEntry::Outcome CacheEntry::run(PyObject* function, const PythonCall& call, bool explains,
                                    nb::object& result) const {
  const auto miss = [&](const char* kind, int64_t number, const auto& detail) {
    if (explains) {
      result = nb::make_tuple(kind, number, detail);
    }
    return Outcome::missed;
  };
  if (!takes(call)) {
    return miss("arguments", -1, nb::none());
  }
  Objects found(guards_.size());
  if (!follow_guards(function, call, found)) {
    PyObject* last = found[found.size() - 1];
    return miss("guard", found.size() - 1, nb::handle(last == nullptr ? absent_marker : last));
  }
  if (!are_distinct(found)) {
    nb::list objects;
    for (const int32_t guard : distinct_) {
      objects.append(nb::handle(found[guard]));
    }
    return miss("distinct", -1, objects);
  }
  if (graph_ == nullptr) {
    return Outcome::eager;
  }

  std::vector<Tensor> inputs;
  inputs.reserve(inputs_.size());
  bool is_long = is_long_;
  for (const int32_t guard : inputs_) {
    inputs.push_back(tensor_in(found[guard]));
    is_long = is_long || is_long_work(inputs.back());
  }
  detail::Mismatch why;
  std::optional<std::vector<Tensor>> tensors;
  {
    const WithoutGil others_run(is_long);
    tensors = graph_->run(inputs, explains ? &why : nullptr);
  }
  if (!tensors) {
    return miss("tensor", why.input, why.text);
  }
  result = make_result(*tensors, found);
  return Outcome::ran;
}

}  // namespace tenon::python
