#include "lines/combiner.hpp"
#include "lines/reduction.hpp"

namespace tenon::gpu {
namespace {

template <class T>
struct Combining : Combiner<Wide<T>> {
  using Input = T;
  using Output = T;
  using State = Wide<T>;

  using Combiner<State>::Combiner;

  GPU_FUNCTION State start() const { return this->identity; }
  GPU_FUNCTION State neutral() const { return this->identity; }
  GPU_FUNCTION State result(State state) const { return state; }

  template <class Body>
  GPU_FUNCTION void visit(Body body) const {
    Combiner<State>::visit([&](auto combine) {
      body([&](State& state, State value, int64_t) { state = combine(state, value); });
    });
  }
};

void reduce(const TenonCall& call) {
  dispatch<kAll>(call.dtype, [&]<class T>(T) {
    reduce_along(call, static_cast<int>(call.attrs[TENON_REDUCE_DIM].as.i),
                 Combining<T>(call.attrs[TENON_REDUCE_COMBINER]));
  });
}

const Registration entries = {strided<reduce>(TENON_OP_REDUCE, kAll)};

}  // namespace
}  // namespace tenon::gpu
