#include "exercises/exercises.hpp"

namespace tenon::conformance {

const Exercise* exercise_of(const detail::Op& op) {
  for (const auto group : {complex_exercises, factory_exercises, linalg_exercises,
                           quantized_exercises, sparse_exercises}) {
    for (const Exercise& exercise : group()) {
      if (&exercise.op == &op) {
        return &exercise;
      }
    }
  }
  return nullptr;
}

Variety variety_of(const detail::Op& op) {
  const Exercise* const exercise = exercise_of(op);
  return exercise != nullptr ? exercise->variety : Variety::all;
}

}  // namespace tenon::conformance
