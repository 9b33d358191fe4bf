// The format of messages, and a worker that calls itself. tests/distributed has the rest.
#include <random>
#include <tenon/compile.hpp>
#include <tenon/rpc_autograd.hpp>

#include "rpc/codec.hpp"
#include "rpc/message.hpp"
#include "testing.hpp"

namespace tenon::distributed::rpc {
namespace {

std::string encoded(const Value& value) {
  detail::ByteWriter writer;
  detail::Attachments attached;
  detail::encode_value(value, writer, attached);
  return writer.bytes;
}

Value decoded(const std::string& bytes) {
  detail::ByteReader reader(bytes);
  detail::Attachments attached;
  return detail::decode_value(reader, attached);
}

Value one_of_each() {
  return Value::List{Value(),
                     true,
                     -3,
                     0.25,
                     "text",
                     Value::Bytes{{"\0a", 2}},
                     kInt8,
                     Value::Tuple{{matrix().t()}},
                     Value::Dict{{1, zeros({0, 3}, kBool)}}};
}

TEST(Codec, KeepsValues) {
  const Value::List list = decoded(encoded(one_of_each())).as<Value::List>();
  EXPECT_TRUE(list[0].is_none());
  EXPECT_EQ(list[2].as<int64_t>(), -3);
  EXPECT_EQ(list[5].as<Value::Bytes>().data.size(), 2);
  EXPECT_EQ(values(list[7].as<Value::Tuple>().items[0].as<Tensor>()), (Values{1, 3, 2, 4}));
  EXPECT_EQ(list[8].as<Value::Dict>()[0].second.as<Tensor>().size(1), 3);
  EXPECT_THAT([&] { list[1].as<double>(); }, throws<TypeError>("expected a float, not a bool"));
}

TEST(Codec, RefusesWhatIsCutOffAndSurvivesWhatIsDamaged) {
  const std::string whole = encoded(one_of_each());
  for (size_t length = 0; length < whole.size(); ++length) {
    EXPECT_THROW(decoded(whole.substr(0, length)), DistError) << length;
  }
  std::string letter = whole;
  detail::append_envelope({.purpose = detail::Purpose::call, .loans = {{1, 2, 3}}}, letter);
  std::mt19937 random(1);
  int refused = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    detail::Letter damaged{0, letter};
    for (int i = 0; i < 2; ++i) {
      damaged.body[random() % letter.size()] = static_cast<char>(random());
    }
    try {
      detail::take_envelope(damaged, 2);
      decoded(damaged.body);
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 1000);
}

TEST(Codec, BoundsTheDepth) {
  Value deep;
  std::string bytes;
  for (int i = 0; i < 100; ++i) {
    deep = Value::List(1, deep);
    bytes += encoded(Value::List(1)).substr(0, 9);
  }
  EXPECT_THAT([&] { encoded(deep); }, throws<ValueError>("nested"));
  EXPECT_THAT([&] { decoded(bytes + '\0'); }, throws<DistError>("nested"));
  EXPECT_THAT([] { encoded(Value::Object{1}); }, throws<TypeError>("plain data"));
}

TEST(Worker, ReceivesOnTheDeviceThatItChose) {
  register_function("device", [](const Arguments& given) -> Value {
    return given[0].as<Tensor>().device().str();
  });
  const DeviceGuard second(Device("sim:1"));
  set_default_device(Device("sim:1"));
  init_rpc("alone");
  set_default_device(std::nullopt);
  EXPECT_EQ(rpc_sync(0, "device", {ones({1}, Device("sim:0"))}).as<std::string>(), "sim:1");
  EXPECT_EQ(rpc_sync(0, "device", {ones({1}, host_device())}).as<std::string>(), "cpu:0");
  shutdown();
}

class OneWorker : public ::testing::Test {
 protected:
  static void SetUpTestSuite() {
    register_function("scale", [](const Arguments& given) -> Value {
      return given[0].as<Tensor>() * given[1].as<RRef>().local_value().as<Tensor>();
    });
    register_function("await", [](const Arguments& given) -> Value {
      return std::any_cast<Future<int>>(given[0].as<RRef>().local_value().as<Value::Object>().held)
          .wait();
    });
  }
  OneWorker() { init_rpc("alone", {.num_worker_threads = 2}); }
  ~OneWorker() override { shutdown(); }
};

TEST_F(OneWorker, ErrorsComeBackWithTheirMessage) {
  EXPECT_THAT([] { rpc_sync("alone", "scale"); },
              throws<RemoteError>("scale failed on alone: expected at least"));
  EXPECT_THAT([] { remote(0, "system", {"ls"}).to_here(); }, throws<RemoteError>("no function"));
  EXPECT_THAT([] { rpc_sync("other", "scale"); }, throws<ValueError>("no worker named"));
  EXPECT_THAT([] { register_function("scale", [](const Arguments&) { return Value(); }); },
              throws<ValueError>("already"));
}

TEST_F(OneWorker, ACallTimesOutAndItsLateAnswerIsDropped) {
  const Future<int> gate;
  const RRef held(Value::Object{gate});
  EXPECT_THAT([&] { rpc_sync(0, "await", {held}, Timeout(0.02)); },
              throws<DistTimeoutError>("await on alone timed out after 0.02 s"));
  gate.set_result(4);
  EXPECT_EQ(rpc_sync(0, "await", {held}).as<int64_t>(), 4);
}

TEST_F(OneWorker, TheTimeOutOfShutdownCoversCallsThatAreUnderWay) {
  for (const bool awaits_answer : {true, false}) {
    const Future<int> gate;
    const Arguments held{RRef(Value::Object{gate})};
    awaits_answer ? void(rpc_async(0, "await", held)) : void(remote(0, "await", held));
    EXPECT_THAT([] { shutdown(true, Timeout(0.02)); }, throws<DistTimeoutError>("after 0.02 s"));
    gate.set_result(1);
    init_rpc("alone");
  }
}

TEST_F(OneWorker, OneOfTwoShutdownsAtOnceFindsItDone) {
  std::atomic<int> refused = 0;
  const auto end = [&] {
    try {
      shutdown();
    } catch (const ValueError&) {
      ++refused;
    }
  };
  {
    const std::jthread one(end);
    const std::jthread other(end);
  }
  EXPECT_EQ(refused, 1);
  init_rpc("alone");
}

TEST_F(OneWorker, CallsThatWaitLeaveTheirThreadsToOthers) {
  const Future<int> gate;
  std::vector<Future<Value>> waiting;
  for (int i = 0; i < 5; ++i) {
    waiting.push_back(rpc_async(0, "await", {RRef(Value::Object{gate})}));
  }
  gate.set_result(rpc_sync(0, "scale", {full({}, 2), RRef(full({}, 3))}).as<Tensor>().item<int>());
  EXPECT_EQ(wait_all(waiting).back().as<int64_t>(), 6);
}

TEST_F(OneWorker, AGraphCannotStandForACall) {
  const RRef three(full({}, 3));
  const auto scaled =
      compile([&](const Tensor& x) { return rpc_sync(0, "scale", {x, three}).as<Tensor>(); },
              {.fullgraph = true});
  EXPECT_THAT([&] { scaled(ones({2})); }, throws("remote call"));
}

TEST_F(OneWorker, TrainsThroughACall) {
  const Tensor x = leaf({3});
  const Tensor w = leaf({2});
  const RRef weight(w);
  const DistributedOptimizer optimizer({weight}, optim::SGDOptions(0.5));
  int64_t id = 0;
  {
    const autograd::Context context;
    id = context.id();
    const Tensor y = rpc_sync(0, "scale", {x * x, weight}).as<Tensor>();
    EXPECT_THAT([&] { y.backward(); }, throws("came by RPC"));
    autograd::backward(id, {y + x});
    const std::vector<Tensor> gradients = autograd::get_gradients(id, {x, w});
    EXPECT_EQ(values(gradients[0]), Values{13});
    EXPECT_EQ(values(gradients[1]), Values{9});
    optimizer.step(id);
  }
  EXPECT_EQ(values(w), Values{-2.5});
  EXPECT_FALSE(w.grad().defined());
  EXPECT_THAT([&] { optimizer.step(id); }, throws<ValueError>("no context with the id"));
}

}  // namespace
}  // namespace tenon::distributed::rpc
