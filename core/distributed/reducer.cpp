// Gradients are gathered into buckets as backward finishes them, and each bucket is averaged while
// backward goes on. Buckets start in one order on every rank, whichever is full first.
#include <tenon/autograd.hpp>
#include <tenon/data_parallel.hpp>
#include <tenon/functions.hpp>

#include "autograd/accumulator.hpp"
#include "autograd/hooks.hpp"
#include "autograd/pass_events.hpp"
#include "distributed/group.hpp"
#include "distributed/reduction.hpp"

namespace tenon {
namespace detail {
namespace {

constexpr std::string_view kDataParallel = "DistributedDataParallel";
/// The first bucket is small, so that the links are soon busy.
constexpr int64_t kFirstBucketBytes = 1 << 20;
constexpr int64_t kBroadcastBytes = 64 << 20;

/// The positions of tensors, in runs of one dtype and device that stay within a limit.
std::vector<std::vector<size_t>> in_runs(TensorList tensors, int64_t first_limit, int64_t limit) {
  std::vector<std::vector<size_t>> runs;
  std::map<std::pair<DType, const DeviceState*>, std::pair<size_t, int64_t>> open;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const int64_t bytes = tensors[i].numel() * tensors[i].element_size();
    const auto [entry, is_new] = open.try_emplace({tensors[i].dtype(), impl(tensors[i]).device});
    auto& [run, filled] = entry->second;
    if (is_new || filled + bytes > (run == 0 ? first_limit : limit)) {
      run = runs.size();
      filled = 0;
      runs.emplace_back();
    }
    runs[run].push_back(i);
    filled += bytes;
  }
  return runs;
}

/// Graphs that have saved the tensors stay valid: rank 0's values take the place of their own.
void broadcast_from_first(Group& group, TensorList tensors) {
  for (const std::vector<size_t>& run : in_runs(tensors, kBroadcastBytes, kBroadcastBytes)) {
    Collective all{.name = "broadcast", .kind = TENON_COLLECTIVE_BROADCAST};
    std::vector<uint32_t> versions;
    int64_t count = 0;
    for (const size_t i : run) {
      refuse_sparse(kDataParallel, tensors[i]);
      versions.push_back(impl(tensors[i]).storage->version);
      count += tensors[i].numel();
    }
    for (const size_t i : run) {
      all.outputs.push_back(as_operand(kDataParallel, tensors[i], true));
    }
    all.inputs = all.outputs;
    all.claim = fmt::format("{}'s broadcast of {} {} elements", kDataParallel, count,
                            tensors[run[0]].dtype());
    group.start(std::move(all), false);
    for (size_t i = 0; i < run.size(); ++i) {
      impl(tensors[run[i]]).storage->version = versions[i];
    }
  }
}

}  // namespace

class Reducer : public std::enable_shared_from_this<Reducer> {
 public:
  explicit Reducer(const distributed::DataParallelOptions& options)
      : options_(options),
        group_(options.process_group ? *options.process_group : distributed::world()) {
    if (!(options.bucket_cap_mb > 0)) {
      fail<ValueError>("{}: bucket_cap_mb is {}, and must be above 0", kDataParallel,
                       options.bucket_cap_mb);
    }
  }

  ~Reducer() {
    for (const Entry& entry : entries_) {
      entry.hooks->remove(entry.hook);
    }
  }
  Reducer(const Reducer&) = delete;
  Reducer& operator=(const Reducer&) = delete;

  void adopt(const nn::Named<Tensor>& parameters, TensorList buffers) {
    std::vector<Tensor> state;
    for (const auto& [name, parameter] : parameters) {
      refuse_sparse(kDataParallel, parameter);
      state.push_back(parameter);
    }
    if (std::ranges::none_of(state, &Tensor::requires_grad)) {
      fail<ValueError>("{}: the module has no parameter that requires grad", kDataParallel);
    }
    state.insert(state.end(), buffers.begin(), buffers.end());
    Group& group = group_.state();
    group.agree(kDataParallel,
                fmt::format("{} with {} parameters, {} buffers and buckets of {} MB", kDataParallel,
                            parameters.size(), buffers.size(), options_.bucket_cap_mb));
    for (size_t i = 0; i < state.size(); ++i) {
      const bool is_buffer = i >= parameters.size();
      group.agree(
          kDataParallel,
          fmt::format("{} with {} {}: {}{}", kDataParallel, is_buffer ? "buffer" : "parameter",
                      is_buffer ? i - parameters.size() : i, describe_operand(state[i]),
                      state[i].requires_grad()
                          ? fmt::format(", strides {}", gradient_strides(state[i]))
                          : ", without grad"));
    }
    number_ = group.models_wrapped++;
    broadcast_from_first(group, state);

    // Backward tends to reach the last parameters first.
    std::vector<Tensor> trained;
    for (auto next = parameters.rbegin(); next != parameters.rend(); ++next) {
      if (next->second.requires_grad()) {
        trained.push_back(next->second);
        watch(next->first, next->second);
      }
    }
    const auto cap = static_cast<int64_t>(std::min(options_.bucket_cap_mb, 1e9) * (1 << 20));
    for (std::vector<size_t>& run : in_runs(trained, std::min(cap, kFirstBucketBytes), cap)) {
      int64_t count = 0;
      for (const size_t i : run) {
        entries_[i].bucket = buckets_.size();
        entries_[i].offset = std::exchange(count, count + trained[i].numel());
      }
      buckets_.push_back({std::move(run), count});
    }
  }

  void before_forward(TensorList buffers) {
    spoil_recording("it calls DistributedDataParallel. Compile the module inside that instead");
    for (Entry& entry : entries_) {
      if (ensure_accumulator(entry.parameter).after_adding != entry.hooks) {
        fail("{}: {} has changed its device, dtype or layout. Wrap the module after that.",
             kDataParallel, entry.name);
      }
      entry.remember_gradient();
    }
    if (buffers_may_differ_ && options_.broadcast_buffers) {
      broadcast_from_first(group_.state(), buffers);
    }
    buffers_may_differ_ = syncs && is_grad_enabled();
    armed_ = is_grad_enabled() ? syncs : armed_;
  }

  /// So that a second backward pass through the same outputs is averaged too.
  void after_forward(TensorList outputs) {
    for (const Tensor& output : outputs) {
      if (syncs && output.defined() && is_strided(output) && !output.is_leaf()) {
        output.register_hook([self = shared_from_this()](const Tensor&) { self->on_output(); });
      }
    }
  }

  bool syncs = true;

 private:
  struct Entry {
    std::string name;
    Tensor parameter;
    Dims strides;
    std::shared_ptr<Hooks> hooks;
    uint64_t hook;
    size_t bucket = 0;
    int64_t offset = 0;
    /// Since the last averaging, and in this pass.
    bool used = false;
    bool ready = false;
    /// A gradient that the program may hold gets the average itself. Any other is replaced.
    const void* known_gradient = nullptr;

    void remember_gradient() {
      const Tensor gradient = parameter.grad();
      known_gradient = gradient.defined() ? &gradient.header() : nullptr;
    }
  };

  struct Bucket {
    std::vector<size_t> members;
    int64_t count;
    size_t ready = 0;
    /// New in each pass, as the gradients become views of it.
    Tensor flat;
  };

  static Dims gradient_strides(const Tensor& x) {
    Dims strides = dense_strides(x.sizes(), memory_order(x.sizes(), x.strides()));
    for (size_t d = 0; d < strides.size(); ++d) {
      strides[d] = x.sizes()[d] > 1 ? strides[d] : 1;
    }
    return strides;
  }

  void watch(const std::string& name, const Tensor& parameter) {
    std::shared_ptr<Hooks>& hooks = ensure_accumulator(parameter).after_adding;
    hooks = hooks ? hooks : std::make_shared<Hooks>();
    const uint64_t hook = hooks->add([weak = weak_from_this(), i = entries_.size()](const Tensor&) {
      if (const auto self = weak.lock()) {
        self->on_gradient(self->entries_[i]);
      }
      return Tensor();
    });
    entries_.push_back({name, parameter, gradient_strides(parameter), hooks, hook});
  }

  Tensor place_of(const Entry& entry) const {
    const Tensor& flat = buckets_[entry.bucket].flat;
    return make_alias(flat, entry.parameter.sizes(), entry.strides,
                      flat.storage_offset() + entry.offset);
  }

  void begin_pass() {
    if (!in_pass_) {
      after_backward([self = shared_from_this()](bool succeeded) { self->end_pass(succeeded); });
      in_pass_ = true;
    }
  }

  void on_output() {
    armed_ = true;
    // The other ranks count on this one, even if none of its parameters gets a gradient.
    if (options_.find_unused_parameters && is_inside_backward()) {
      begin_pass();
    }
  }

  void on_gradient(Entry& entry) {
    entry.used = true;
    if (!armed_) {
      return;
    }
    begin_pass();
    if (entry.ready) {
      fail("{}: {} got a gradient twice, from a backward() inside another", kDataParallel,
           entry.name);
    }
    fill_in(entry);
  }

  void fill_in(Entry& entry) {
    const WithoutLayers plain;
    Bucket& bucket = buckets_[entry.bucket];
    const Tensor gradient = entry.parameter.grad();
    if (bucket.members.size() == 1 && entry.used && gradient.defined() &&
        same_strides(gradient.sizes(), gradient.strides(), entry.strides)) {
      bucket.flat = make_alias(gradient, {bucket.count}, {1}, gradient.storage_offset());
    } else {
      if (!bucket.flat.defined()) {
        bucket.flat = empty({bucket.count}, entry.parameter.options());
      }
      gradient.defined() ? place_of(entry).copy_(gradient) : place_of(entry).zero_();
    }
    entry.ready = true;
    ++bucket.ready;
    // Nothing blocks inside backward, where the ranks may be at different models.
    while (works_.size() + 1 < buckets_.size() &&
           buckets_[works_.size()].ready == buckets_[works_.size()].members.size()) {
      works_.push_back(average_bucket(works_.size(), true));
    }
  }

  /// The ranks agree on which part of which model it is, since many have the same size.
  distributed::Work reduce(const Tensor& flat, distributed::ReduceOp op, std::string_view part,
                           bool async_op) const {
    const Tensor operand = as_operand(kDataParallel, flat, true);
    return group_.state().start(
        {.name = kDataParallel,
         .kind = TENON_COLLECTIVE_ALL_REDUCE,
         .claim = fmt::format("{}'s all_reduce of {} of model {}", kDataParallel, part, number_),
         .op = op,
         .inputs = {operand},
         .outputs = {operand}},
        async_op);
  }

  distributed::Work average_bucket(size_t index, bool async_op) const {
    const Tensor& flat = buckets_[index].flat;
    check_reduction(kDataParallel, distributed::ReduceOp::AVG, flat.dtype());
    return reduce(flat, distributed::ReduceOp::AVG,
                  fmt::format("bucket {} ({})", index, describe_operand(flat)), async_op);
  }

  void finish_pass() {
    constexpr uint8_t kUsed = 1;
    constexpr uint8_t kUnused = 2;
    const WithoutLayers plain;
    std::vector<uint8_t> uses;
    for (Entry& entry : entries_) {
      uses.push_back(entry.used ? kUsed : kUnused);
      if (!entry.ready) {
        fill_in(entry);
      }
    }
    for (const distributed::Work& work : works_) {
      work.wait();
    }
    // Backward is over, so this thread may as well do the work.
    average_bucket(buckets_.size() - 1, false);
    const Tensor shared = tensor(uses, dtype(kUInt8).device(host_device()));
    reduce(shared, distributed::ReduceOp::BOR, "the list of used parameters", false);
    uses = shared.to_vector<uint8_t>();
    for (size_t i = 0; i < entries_.size(); ++i) {
      Entry& entry = entries_[i];
      if (uses[i] != kUsed && !options_.find_unused_parameters) {
        fail("{}: {} got no gradient on {} rank. If that is expected, set find_unused_parameters.",
             kDataParallel, entry.name, uses[i] == kUnused ? "any" : "some");
      }
      if ((uses[i] & kUsed) != 0) {
        const Tensor gradient = entry.parameter.grad();
        if (gradient.defined() && &gradient.header() == entry.known_gradient) {
          make_alias(gradient).copy_(place_of(entry));
        } else {
          entry.parameter.set_grad(place_of(entry));
        }
        entry.remember_gradient();
      }
    }
  }

  void reset() {
    for (Entry& entry : entries_) {
      entry.used = entry.ready = false;
    }
    for (Bucket& bucket : buckets_) {
      bucket.ready = 0;
      bucket.flat = {};
    }
    armed_ = in_pass_ = false;
    for (const distributed::Work& work : std::exchange(works_, {})) {
      group_.state().work_until(work.get_future().state());
    }
  }

  void end_pass(bool succeeded) {
    try {
      if (succeeded) {
        finish_pass();
      }
    } catch (...) {
      reset();
      throw;
    }
    reset();
  }

  const distributed::DataParallelOptions options_;
  const distributed::ProcessGroup group_;
  /// Among the group's models.
  int number_ = 0;
  std::vector<Entry> entries_;
  std::vector<Bucket> buckets_;
  std::vector<distributed::Work> works_;
  bool buffers_may_differ_ = true;
  /// Whether the next gradient starts an averaging, and whether one has.
  bool armed_ = false;
  bool in_pass_ = false;
};

GradientAverager::GradientAverager(const nn::Named<Tensor>& parameters, TensorList buffers,
                                   const distributed::DataParallelOptions& options)
    : reducer_(std::make_shared<Reducer>(options)) {
  reducer_->adopt(parameters, buffers);
}

void GradientAverager::before_forward(TensorList buffers) const {
  reducer_->before_forward(buffers);
}

void GradientAverager::after_forward(TensorList outputs) const { reducer_->after_forward(outputs); }

bool GradientAverager::syncs() const { return reducer_->syncs; }

void GradientAverager::set_syncs(bool on) const { reducer_->syncs = on; }

}  // namespace detail
}  // namespace tenon
