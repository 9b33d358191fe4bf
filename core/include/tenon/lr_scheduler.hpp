// Learning-rate schedules, with PyTorch's formulas and defaults. A schedule sets the first rates
// when it is made; call its step() after the optimizer's. The optimizer has to outlive it. Options
// that are out of range throw ValueError.
#pragma once

#include <tenon/optim.hpp>

namespace tenon::detail {

struct Plateau {
  double best;
  int64_t num_bad_epochs = 0;
  int64_t cooldown_counter = 0;
};

}  // namespace tenon::detail

namespace tenon::optim {

struct OneCycleOptions {
  double pct_start = 0.3;
  /// Along a straight line, not half a cosine.
  bool anneal_linearly = false;
  /// Moves SGD's momentum, or Adam's first beta, against the rate.
  bool cycle_momentum = true;
  double base_momentum = 0.85;
  double max_momentum = 0.95;
  double div_factor = 25;
  double final_div_factor = 1e4;
  bool three_phase = false;
};

struct PlateauOptions {
  /// Whether a greater metric is better.
  bool maximize = false;
  double factor = 0.1;
  int64_t patience = 10;
  double threshold = 1e-4;
  bool relative_threshold = true;
  int64_t cooldown = 0;
  double min_lr = 0;
  /// A smaller reduction is not made.
  double eps = 1e-8;
};

class LRScheduler {
 public:
  /// A group's rate for an epoch, from its present rate and its initial one.
  using Rule = std::function<double(int64_t epoch, double lr, double initial_lr)>;

  LRScheduler(Optimizer& optimizer, Rule rule);
  virtual ~LRScheduler() = default;
  LRScheduler(const LRScheduler&) = delete;
  LRScheduler& operator=(const LRScheduler&) = delete;

  void step();
  int64_t last_epoch() const { return last_epoch_; }
  /// One for each group.
  std::vector<double> get_last_lr() const;

  /// The rates are in the optimizer's state. To resume, make the schedule, and then load both.
  FlatState state_dict() const;
  void load_state_dict(const FlatState& saved);

 protected:
  explicit LRScheduler(Optimizer& optimizer) : optimizer_(optimizer) {}

  /// Sets the options of every group for an epoch.
  virtual void apply(int64_t epoch);
  Optimizer& optimizer() const { return optimizer_; }

 private:
  friend class SequentialLR;
  Optimizer& optimizer_;
  Rule rule_;
  int64_t last_epoch_ = 0;
};

/// The initial rate times `factor(epoch)`.
struct LambdaLR : LRScheduler {
  LambdaLR(Optimizer& optimizer, std::function<double(int64_t)> factor);
};

struct StepLR : LRScheduler {
  StepLR(Optimizer& optimizer, int64_t step_size, double gamma = 0.1);
};

struct MultiStepLR : LRScheduler {
  MultiStepLR(Optimizer& optimizer, std::vector<int64_t> milestones, double gamma = 0.1);
};

struct ExponentialLR : LRScheduler {
  ExponentialLR(Optimizer& optimizer, double gamma);
};

struct ConstantLR : LRScheduler {
  explicit ConstantLR(Optimizer& optimizer, double factor = 1.0 / 3, int64_t total_iters = 5);
};

struct LinearLR : LRScheduler {
  explicit LinearLR(Optimizer& optimizer, double start_factor = 1.0 / 3, double end_factor = 1,
                    int64_t total_iters = 5);
};

struct CosineAnnealingLR : LRScheduler {
  CosineAnnealingLR(Optimizer& optimizer, int64_t t_max, double eta_min = 0);
};

struct CosineAnnealingWarmRestarts : LRScheduler {
  CosineAnnealingWarmRestarts(Optimizer& optimizer, int64_t t_0, int64_t t_mult = 1,
                              double eta_min = 0);
};

class OneCycleLR : public LRScheduler {
 public:
  OneCycleLR(Optimizer& optimizer, double max_lr, int64_t total_steps,
             const OneCycleOptions& options = {});

 private:
  void apply(int64_t epoch) override;

  double max_lr_;
  int64_t total_steps_;
  OneCycleOptions options_;
};

/// One schedule after another. At each milestone the next starts from the initial rates.
class SequentialLR : public LRScheduler {
 public:
  SequentialLR(Optimizer& optimizer, std::vector<std::shared_ptr<LRScheduler>> schedulers,
               std::vector<int64_t> milestones);

 private:
  void apply(int64_t epoch) override;

  std::vector<std::shared_ptr<LRScheduler>> schedulers_;
  std::vector<int64_t> milestones_;
};

/// Reduces the rates once a metric has not improved for more than `patience` epochs.
class ReduceLROnPlateau {
 public:
  explicit ReduceLROnPlateau(Optimizer& optimizer, const PlateauOptions& options = {});

  void step(double metric);

  FlatState state_dict() const;
  void load_state_dict(const FlatState& saved);

 private:
  Optimizer& optimizer_;
  PlateauOptions options_;
  detail::Plateau plateau_;
};

}  // namespace tenon::optim
