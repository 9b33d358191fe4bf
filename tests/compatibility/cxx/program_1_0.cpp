// A program as a user of release 1.0 wrote it. It must compile and pass with every later release,
// and is never edited. Its argument is a folder that it may write to.
#include <cmath>
#include <complex>
#include <cstdlib>
#include <iostream>
#include <source_location>
#include <sstream>
#include <tenon/data_parallel.hpp>
#include <tenon/rpc_autograd.hpp>
#include <tenon/tenon.hpp>
#include <tenon/version.hpp>

static_assert(TENON_VERSION_MAJOR >= 1);

namespace {

using namespace tenon;
using Sizes = std::vector<int64_t>;
using Where = std::source_location;

void expect(bool holds, Where where = Where::current()) {
  if (!holds) {
    throw std::logic_error("line " + std::to_string(where.line()) + " does not hold");
  }
}

void expect(const Tensor& x, const std::vector<double>& wanted, Where where = Where::current()) {
  const std::vector<double> values = x.to_vector<double>();
  expect(values.size() == wanted.size(), where);
  for (size_t i = 0; i < values.size(); ++i) {
    expect(std::abs(values[i] - wanted[i]) < 1e-4, where);
  }
}

template <class Exception, class Body>
void expect_throw(const Body& body, Where where = Where::current()) {
  try {
    body();
  } catch (const Exception&) {
    return;
  }
  expect(false, where);
}

void tensors() {
  using namespace indexing;
  const Tensor x = arange(6, dtype(kFloat).device("cpu")).reshape({2, 3});
  expect(x.sizes() == Sizes{2, 3} && x.t().stride(0) == 1 && x.scalar_type() == kFloat32);
  expect((2 * x + 1).sum(0), {8, 12, 16});
  expect(matmul(x, x.t()), {5, 14, 14, 50});
  expect(einsum("ij->i", {x}), {3, 12});
  expect(x.index({Ellipsis, Slice(None, None, 2)}), {0, 2, 3, 5});
  expect(x.clone().index_put_({x > 3}, -1), {0, 1, 2, 3, -1, -1});
  const auto [values, indices] = max(x, 1);
  expect(cat({values, indices.to(kFloat)}), {2, 5, 2, 2});
  expect(add_out(empty({3}), x[0], x[1]).mul_(2), {6, 10, 14});
  expect(tensor({std::complex<float>(3, 4)}).abs().item<double>() == 5);
  expect(tensor({1.0, 1000.0}).clamp(0, 448).to(kFloat8_e4m3fn).to(kFloat), {1, 448});
  expect(quantize_per_tensor(x, 0.5, 0, kQUInt8).int_repr()[1], {6, 8, 10});
  expect(eye(2).to_sparse().to_dense(), {1, 0, 0, 1});
  expect(linalg_solve(diag(tensor({2.0, 4.0})), ones({2})), {0.5, 0.25});
  expect(equal(randn({3}, Generator(7)), randn({3}, Generator(7))));

  float memory[] = {1, 2};
  from_dlpack(to_dlpack(from_blob(memory, {2}))).add_(1);
  expect(memory[1] == 3);
  std::ostringstream text;
  text << x.dtype() << x.sizes() << x.device();
  expect(text.str() == "float32[2, 3]cpu:0");
  expect_throw<IndexError>([&] { x.size(2); });
  expect_throw<Error>([&] { mm(x, x); });
  expect_throw<SetupError>([] { return Device("no_such_backend"); });
}

void devices() {
  const Device device("sim");
  const Stream stream(device);
  const StreamGuard guard(stream);
  const Tensor x = ones({4}, device) * 3;
  Event done;
  done.record(stream);
  done.synchronize();
  expect(done.query() && device.type() == "sim" && device.memory_stats().allocated_bytes > 0);
  expect(x.sum().cpu(), {12});

  int ops = 0;
  const HookHandle handle = profiler::add_thread_callback(
      {.on_begin = [&](const profiler::Record& record) { ops += record.name == "tanh"; }});
  tanh(x);
  handle.remove();
  expect(ops == 1);
}

struct Cube : autograd::Function<Cube> {
  static Tensor forward(autograd::AutogradContext* ctx, const Tensor& x) {
    ctx->save_for_backward({x});
    return x.pow(3);
  }
  static autograd::variable_list backward(autograd::AutogradContext* ctx,
                                          const autograd::variable_list& grads) {
    return {3 * ctx->get_saved_variables()[0].square() * grads[0]};
  }
};

Tensor sum_of_squares(const Tensor& x) { return (x * x).sum(); }

void derivatives() {
  const Tensor x = tensor({1.0, 2.0}, dtype(kDouble).requires_grad(true));
  x.register_hook([](const Tensor& gradient) { return gradient * 10; });
  Cube::apply(x).sum().backward();
  expect(x.grad(), {30, 120});
  const Tensor y = x.detach().requires_grad_();
  expect(autograd::grad({utils::checkpoint(sum_of_squares, y)}, {y})[0], {2, 4});
  expect(
      autograd::gradcheck([](const auto& all) { return std::vector{Cube::apply(all[0])}; }, {y}));
  expect(func::vmap(func::grad(sum_of_squares))(eye(2))[0], {2, 0, 0, 2});
  {
    const NoGradGuard no_grad;
    expect(!(x * 2).requires_grad());
  }
  const InferenceMode inference;
  const AutocastGuard autocast(kBFloat16);
  const Tensor product = mm(eye(2), eye(2));
  expect(product.is_inference() && product.dtype() == kBFloat16);
}

struct LineImpl : nn::Module {
  explicit LineImpl(double slope) { nn::init::constant_(fc->weight, slope); }
  Tensor forward(const Tensor& x) { return fc(x); }

  nn::Linear fc = register_module("fc", nn::Linear(nn::LinearOptions(1, 1).bias(false)));
};
TENON_MODULE(Line);

void layers() {
  const nn::Sequential net(nn::Conv2d(nn::Conv2dOptions(1, 2, 3).padding({1, 1})),
                           nn::BatchNorm2d(2), nn::ReLU(), nn::MaxPool2d(2), nn::Flatten());
  expect(net(randn({3, 1, 4, 4})).sizes() == Sizes{3, 8});
  expect(net->at<nn::Conv2dImpl>(0).weight.sizes() == Sizes{2, 1, 3, 3});
  expect(net->state_dict().contains("1.running_mean"));
  const auto [outputs, state] = nn::LSTM(4, 5)(randn({7, 2, 4}));
  expect(outputs.sizes() == Sizes{7, 2, 5} && std::get<1>(state).sizes() == Sizes{1, 2, 5});

  const Line line(2);
  const Tensor x = tensor({1.0, 3.0}).view({2, 1});
  expect(func::functional_call(line, {{"fc.weight", ones({1, 1})}}, x), {1, 3});
  nn::utils::call_for_per_sample_grads(line)(x).sum().backward();
  expect(line->fc->weight.grad_sample(), {1, 3});
}

void training(const std::filesystem::path& folder) {
  const Line line(2);
  const Tensor one = ones({1, 1});
  optim::SGD sgd(line->parameters(), optim::SGDOptions(0.25).momentum(0.5));
  optim::StepLR schedule(sgd, 1, 0.5);
  amp::GradScaler scaler;
  scaler.scale(nn::MSELoss()(line(one), 0 * one)).backward();
  scaler.unscale_(sgd);
  expect(nn::utils::clip_grad_norm_(line->parameters(), 2), {4});
  expect(scaler.step(sgd));
  scaler.update();
  schedule.step();
  expect(line->fc->weight, {1.5});
  expect(schedule.get_last_lr() == std::vector{0.125});
  // Adam's first step is as long as its rate.
  optim::Adam(line->parameters(), optim::AdamOptions(0.5).betas({0.8, 0.9})).step();
  expect(line->fc->weight, {1});

  const auto path = folder / "checkpoint.safetensors";
  io::save_checkpoint({{"model", {line->state_dict()}}, {"sgd", sgd.state_dict()}}, path);
  const io::Checkpoint saved = io::load_checkpoint(path);
  const Line resumed(0);
  resumed->load_state_dict(saved.at("model").tensors);
  sgd.load_state_dict(saved.at("sgd"));
  expect(resumed(one), {1});
  expect(sgd.state()[0].at("momentum_buffer"), {2});
}

void programs(const std::filesystem::path& folder) {
  const auto compiled = compile(sum_of_squares, {.fullgraph = true});
  expect(compiled(tensor({1.0, 2.0})), {5});
  expect(compiled(tensor({3.0, 4.0})), {25});

  const auto path = folder / "program.safetensors";
  export_program([](TensorList inputs) { return std::vector{sum_of_squares(inputs[0])}; },
                 {ones({4})}, {.dynamic_sizes = {{.dim = {.name = "n", .min = 2, .max = 16}}}})
      .save(path);
  expect(ExportedProgram::load(path).run({ones({9})})[0], {9});
}

void one_rank() {
  const distributed::ProcessGroup world = distributed::init_process_group();
  const Tensor x = tensor({1.0, 2.0});
  world.all_reduce(x, distributed::ReduceOp::SUM, true).wait();
  expect(x, {1, 2});
  {
    nn::DistributedDataParallel model(Line(2));
    model(x.view({2, 1})).sum().backward();
    expect(model.module->fc->weight.grad(), {3});
  }
  distributed::destroy_process_group();

  namespace rpc = distributed::rpc;
  rpc::register_function("twice",
                         [](const rpc::Arguments& all) { return all[0].as<Tensor>() * 2; });
  rpc::init_rpc("only");
  const Future<rpc::Value> later = rpc::rpc_async("only", "twice", {x});
  expect(later.wait().is<Tensor>());
  expect(later.value().as<Tensor>(), {2, 4});
  expect_throw<rpc::RemoteError>([] { rpc::rpc_sync("only", "twice", {"text"}); });
  rpc::shutdown();
}

}  // namespace

int main(int count, char** arguments) {
  const std::filesystem::path folder = count > 1 ? arguments[1] : ".";
  try {
    tensors();
    devices();
    derivatives();
    layers();
    training(folder);
    programs(folder);
    one_rank();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return EXIT_FAILURE;
  }
}
