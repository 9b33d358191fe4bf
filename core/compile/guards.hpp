// Whether a call is one that a captured graph can stand for.
#pragma once

#include <map>

#include "compile/modes.hpp"
#include "compile/specialization.hpp"

namespace tenon::detail {

class Guards {
 public:
  /// `graph` has the sources as its inputs. The modes are the current ones.
  Guards(std::vector<Source> sources, const Graph& graph);

  /// Appends the tensor of each source, if all hold. Otherwise it fills in `why`, unless null.
  bool hold(TensorList inputs, std::vector<Tensor>& tensors, Mismatch* why) const;

  const std::vector<Source>& sources() const { return sources_; }

 private:
  /// Where a source lies in its buffer.
  struct Seat {
    /// The first source in that buffer, or -1 for one without elements.
    int32_t first = -1;
    int64_t offset_bytes = 0;
    int64_t buffer_bytes = 0;
    bool is_written = false;
  };

  /// Each returns the source at fault, or -1, and sets `text` unless that is null.
  int32_t check_tensors(TensorList inputs, std::vector<Tensor>& tensors, std::string* text) const;
  int32_t check_identities(TensorList inputs, std::string* text) const;
  int32_t check_targets(TensorList tensors, std::string* text) const;
  int32_t check_memory(TensorList tensors, std::string* text) const;
  int32_t check_writes(TensorList tensors, std::string* text) const;

  Modes modes_;
  /// What a name without an index stood for, for the graph's plugins but the default one.
  std::map<const Plugin*, const DeviceState*> chosen_devices_;
  std::vector<Source> sources_;
  std::vector<Seat> seats_;
  size_t input_count_ = 0;
  bool writes_ = false;
  bool has_targets_ = false;
};

}  // namespace tenon::detail
