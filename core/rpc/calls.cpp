// The public functions of RPC, over the process's one agent.
#include "rpc/agent.hpp"

namespace tenon {
namespace detail {
namespace {

struct AgentSlot {
  std::mutex starting;
  int made = 0;
  std::mutex mutex;
  std::shared_ptr<Agent> agent;
};

AgentSlot& agent_slot() {
  static auto* const slot = new AgentSlot;
  return *slot;
}

std::shared_ptr<Agent> replace_agent(std::shared_ptr<Agent> agent) {
  const std::scoped_lock lock(agent_slot().mutex);
  return std::exchange(agent_slot().agent, std::move(agent));
}

rpc::Value call_of(const std::string& function, const rpc::Arguments& arguments) {
  return rpc::Value::List{function, arguments.positional,
                          rpc::Value::Dict(arguments.keywords.begin(), arguments.keywords.end())};
}

/// The agent that the reference belongs to.
std::shared_ptr<Agent> agent_of(const Reference& reference) {
  std::shared_ptr<Agent> agent = Agent::current();
  if (reference.table.lock() != agent->references) {
    fail<ValueError>("this RRef is from before the last shutdown");
  }
  return agent;
}

rpc::Value await_own(const Reference& reference, std::optional<Timeout> timeout) {
  if (!reference.value->done()) {
    const Timeout limit = timeout.value_or(agent_of(reference)->options.rpc_timeout);
    if (!reference.value->wait_for(limit)) {
      fail<distributed::DistTimeoutError>("an RRef's value was not made within {} s",
                                          limit.count());
    }
  }
  return reference.value->value();
}

}  // namespace

std::shared_ptr<Agent> Agent::current() {
  const std::scoped_lock lock(agent_slot().mutex);
  if (!agent_slot().agent) {
    fail<ValueError>("RPC is not running. Call init_rpc first.");
  }
  return agent_slot().agent;
}

}  // namespace detail

namespace distributed::rpc {

using namespace detail;

void init_rpc(const std::string& name, const RpcBackendOptions& options) {
  check_timeout("init_rpc", options.rpc_timeout);
  if (name.empty() || options.num_worker_threads < 1) {
    fail<ValueError>("init_rpc: a worker needs a name and a thread, not \"{}\" and {}", name,
                     options.num_worker_threads);
  }
  AgentSlot& slot = agent_slot();
  const std::scoped_lock starting(slot.starting);
  if (const std::scoped_lock lock(slot.mutex); slot.agent) {
    fail<ValueError>("init_rpc: it was called already. Call shutdown first.");
  }
  Wire& wire = Wire::open(options.rpc_timeout);
  const std::string channel = fmt::format("rpc {}", slot.made++);
  const std::vector<int> everyone = wire.all_ranks();
  std::vector<std::string> names =
      wire.share(channel + " names", everyone, name, "init_rpc", Deadline(options.rpc_timeout));
  std::map<std::string_view, int> ranks;
  for (const int rank : everyone) {
    if (const auto [first, is_new] = ranks.emplace(names[rank], rank); !is_new) {
      fail<ValueError>("init_rpc: the ranks {} and {} are both named \"{}\"", first->second, rank,
                       names[rank]);
    }
  }
  const auto agent = std::make_shared<Agent>(wire, channel, std::move(names), options);
  wire.begin_use();
  agent->start([&] { replace_agent(agent); });
}

void shutdown(bool graceful, std::optional<Timeout> timeout) {
  check_timeout("shutdown", timeout.value_or(Timeout::max()));
  const std::scoped_lock starting(agent_slot().starting);
  const std::shared_ptr<Agent> agent = Agent::current();
  std::exception_ptr failure;
  try {
    if (graceful) {
      agent->await_quiet(Deadline(timeout.value_or(Timeout::max())));
    }
  } catch (...) {
    failure = std::current_exception();
  }
  agent->stop();
  replace_agent(nullptr);
  agent->wire.end_use();
  if (failure) {
    std::rethrow_exception(failure);
  }
}

WorkerInfo::WorkerInfo(std::string_view worker) : name(worker) {
  const std::shared_ptr<Agent> agent = Agent::current();
  id = static_cast<int>(std::ranges::find(agent->names, worker) - agent->names.begin());
  if (id == std::ssize(agent->names)) {
    fail<ValueError>("there is no worker named \"{}\"", worker);
  }
}

WorkerInfo::WorkerInfo(int rank) : id(rank) {
  const std::shared_ptr<Agent> agent = Agent::current();
  if (rank < 0 || rank >= std::ssize(agent->names)) {
    fail<ValueError>("there is no worker {}: the job has {}", rank, agent->names.size());
  }
  name = agent->names[rank];
}

WorkerInfo get_worker_info() { return Agent::current()->wire.rank(); }

int get_worker_count() { return Agent::current()->wire.size(); }

Future<Value> rpc_async(const WorkerInfo& to, const std::string& function,
                        const Arguments& arguments, std::optional<Timeout> timeout) {
  return Agent::current()->request(WorkerInfo(to.id).id, Purpose::call,
                                   call_of(function, arguments), function, timeout);
}

Value rpc_sync(const WorkerInfo& to, const std::string& function, const Arguments& arguments,
               std::optional<Timeout> timeout) {
  return rpc_async(to, function, arguments, timeout).wait();
}

RRef remote(const WorkerInfo& to, const std::string& function, const Arguments& arguments,
            std::optional<Timeout> timeout) {
  check_timeout(function, timeout.value_or(Timeout::max()));
  auto reference = Agent::current()->create(WorkerInfo(to.id).id, call_of(function, arguments));
  reference->timeout = timeout;
  return RRef(std::move(reference));
}

DebugInfo get_debug_info() {
  const std::shared_ptr<Agent> agent = Agent::current();
  return {agent->references->owned_count(), agent->span_count()};
}

RRef::RRef(Value value) {
  const std::shared_ptr<Agent> agent = Agent::current();
  state_ = agent->references->owned(unique_number(agent->wire.rank()));
  state_->value->set_result(std::move(value));
}

WorkerInfo RRef::owner() const { return state_->owner; }

bool RRef::is_owner() const { return state_->value.has_value(); }

Value RRef::local_value() const {
  if (!is_owner()) {
    fail<ValueError>("local_value: the value is on {}. Use to_here().", owner().name);
  }
  return await_own(*state_, state_->timeout);
}

Value RRef::to_here(std::optional<Timeout> timeout) const {
  timeout = timeout ? timeout : state_->timeout;
  if (is_owner()) {
    return await_own(*state_, timeout);
  }
  return agent_of(*state_)
      ->request(state_->owner, Purpose::fetch, static_cast<int64_t>(state_->id), "to_here", timeout)
      .wait();
}

}  // namespace distributed::rpc
}  // namespace tenon
