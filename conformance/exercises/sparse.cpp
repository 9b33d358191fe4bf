// Results whose size depends on the values: sparse tensors, as their parts, and distinct elements.
#include "exercises/define.hpp"

namespace tenon::conformance {
namespace {

/// The samples' indices lie below it, and are so many that most of them repeat.
constexpr int64_t kSide = 5;

Tensor coo_of(const Call& call) {
  std::vector<int64_t> shape = {kSide, kSide};
  const IntArrayRef dense = call.in(1).sizes().slice(1);
  shape.insert(shape.end(), dense.begin(), dense.end());
  return sparse_coo_tensor(call.in(0), call.in(1), shape);
}

Tensor with_zeros(const Call& call) {
  return where(call.in(1), call.in(0), zeros_like(call.in(0)));
}

Results three_results(const std::vector<Tensor>& all) { return {all[0], all[1], all[2]}; }

const Exercise kSparseExercises[] = {
    {Op({
         .signature = "coalesce(indices, values) -> values, indices",
         .doc = "The parts of a COO tensor, once its entries are in order and distinct.",
         .accuracy = Accuracy::accumulated,
         .decompose = [](const Call& call) -> Results {
           const Tensor merged = coo_of(call).coalesce();
           return {merged.values(), merged.indices()};
         },
         .samples = "[2,30]:index(5) [30]\n[2,9]:index(5) [9,3]",
     }),
     Variety::gradients},
    {Op({
         .signature = "to_dense(indices, values) -> out",
         .doc = "A COO tensor with repeated entries, as a dense one.",
         .accuracy = Accuracy::accumulated,
         .decompose = [](const Call& call) -> Results { return coo_of(call).to_dense(); },
         .samples = "[2,30]:index(5) [30]\n[2,9]:index(5) [9,3]",
     }),
     Variety::gradients},
    {Op({
         .signature = "to_sparse(x, mask; sparse_dim: int) -> values, indices",
         .doc = "The parts of x as a COO tensor, with zeros where the mask is false.",
         .decompose = [](const Call& call) -> Results {
           const Tensor coo = with_zeros(call).to_sparse(call.integer(0));
           return {coo.values(), coo.indices()};
         },
         .samples = "[3,4,5] [3,4,5]:bool sparse_dim=3\n[7,2] [7,2]:bool sparse_dim=1",
     }),
     Variety::operands},
    {Op({
         .signature = "to_sparse_csr(x, mask) -> values, crow_indices, col_indices",
         .doc = "The parts of x as a CSR tensor, with zeros where the mask is false.",
         .decompose = [](const Call& call) -> Results {
           const Tensor made = with_zeros(call).to_sparse_csr();
           // The constructor checks the indices, on the device.
           const Tensor csr = sparse_csr_tensor(made.crow_indices(), made.col_indices(),
                                                made.values(), made.sizes());
           return {csr.values(), csr.crow_indices(), csr.col_indices()};
         },
         .samples = "[9,3] [9,3]:bool",
     }),
     Variety::operands},
    {Op({
         .signature = "sparse_mm(indices, values, dense; reduce: text) -> out",
         .doc = "A COO matrix with repeated entries, times a dense one.",
         .dtypes = detail::dtypes::floating,
         .accuracy = Accuracy::accumulated,
         .decompose = [](const Call& call) -> Results {
           return sparse_mm(coo_of(call), call.in(2), call.attrs[0].text());
         },
         .samples = "[2,9]:index(5) [9] [5,3] reduce=sum\n[2,9]:index(5) [9] [5,3] reduce=mean",
     }),
     Variety::gradients},
    {Op({
         .signature = "unique(x; dim: int) -> values, inverse, counts",
         .doc = "The distinct elements or slices, with both of the optional results.",
         .decompose =
             [](const Call& call) {
               return three_results(
                   unique(call.in(0), true, true, true, integer_if_given(call, 0)));
             },
         .samples = "[5,7]\n[19,2] dim=0",
     }),
     Variety::operands},
    {Op({
         .signature = "unique_consecutive(x; dim: int) -> values, inverse, counts",
         .doc = "As unique, of neighbours.",
         .decompose =
             [](const Call& call) {
               return three_results(
                   unique_consecutive(call.in(0), true, true, integer_if_given(call, 0)));
             },
         .samples = "[5,7]\n[2,19] dim=1",
     }),
     Variety::operands},
};

}  // namespace

std::span<const Exercise> sparse_exercises() { return kSparseExercises; }

}  // namespace tenon::conformance
