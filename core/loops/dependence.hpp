// Whether two accesses may touch one element, in given iterations of the loops around both. It errs
// only towards "they may".
#pragma once

#include <deque>

#include "loops/editing.hpp"

namespace tenon::detail::loops {

/// A load, or a store itself.
struct Access {
  bool writes() const { return node == nullptr; }
  /// Whether they are stores that may run in either order.
  bool commutes_with(const Access& other) const;

  ArrayId array = -1;
  const Index* at = nullptr;
  Statement* store = nullptr;
  Node* node = nullptr;
  const Path* around = nullptr;
};

/// Those of some statements, in the order of the text. A store comes after its loads.
class Accesses : public std::vector<Access> {
 public:
  Accesses(std::span<Statement> statements, const Path& around);
  explicit Accesses(const Place& place) : Accesses({place.statement, 1}, place.around) {}
  Accesses(const Accesses&) = delete;
  Accesses& operator=(const Accesses&) = delete;

 private:
  void collect(std::span<Statement> statements, const Path& around);

  std::deque<Path> paths_;
};

/// How the first access's iteration of a loop compares with the second's.
enum class Relation : uint8_t { same, earlier, later, any };
/// For the outermost loops of both, whose counts agree. The others may be in any iteration.
using Relations = std::vector<Relation>;

/// `depth` times `same`, and then `last`.
Relations same_until(size_t depth, Relation last);

bool may_meet(const Access& a, const Access& b, const Relations& relations);

/// An array with an element that one of `first` and one of `second` may both touch in such
/// iterations, where their order matters. Or -1.
ArrayId ordered_through(std::span<const Access> first, std::span<const Access> second,
                        const Relations& relations);

/// The loop that declares the array of an access, or null.
Statement* owner_of(const Access& access);

/// Both ends are included.
struct Range {
  int64_t low = 0;
  int64_t high = 0;
};

/// Holds every value that the index has inside these loops and conditions.
Range range_of(const Index& index, const Path& around);

}  // namespace tenon::detail::loops
