#include "distributed/agreement.hpp"

#include "distributed/bytes.hpp"

namespace tenon::detail {

std::string write_proposal(const Collective& collective, int tag, std::string_view plugin) {
  ByteWriter writer;
  writer.put<int32_t>(tag).put_text(plugin).put_text(collective.claim);
  for (size_t i = 0; i < collective.input_shapes.size(); ++i) {
    writer.put_text(collective.input_shapes[i]).put_text(collective.output_shapes[i]);
  }
  return std::move(writer.bytes);
}

Agreement::Agreement(std::span<const std::string> proposals, std::span<const int> ranks) {
  struct Proposal {
    std::string_view plugin;
    std::string_view claim;
    std::vector<std::string_view> sent;
    std::vector<std::string_view> expected;
  };
  std::vector<Proposal> all;
  for (const std::string& bytes : proposals) {
    ByteReader reader(bytes);
    tags.push_back(reader.get<int32_t>());
    Proposal& read = all.emplace_back();
    read.plugin = reader.get_text();
    read.claim = reader.get_text();
    while (reader.left() > 0) {
      read.sent.push_back(reader.get_text());
      read.expected.push_back(reader.get_text());
    }
    by_plugin &= !read.plugin.empty() && read.plugin == all[0].plugin;
    if (read.claim != all[0].claim) {
      dispute = fmt::format("the ranks disagree: rank {} calls {}, but rank {} calls {}", ranks[0],
                            all[0].claim, ranks[all.size() - 1], read.claim);
      return;
    }
  }
  for (size_t from = 0; from < all.size(); ++from) {
    for (size_t to = 0; to < all[from].sent.size(); ++to) {
      if (const auto wanted = all.at(to).expected.at(from); wanted != all[from].sent[to]) {
        dispute =
            fmt::format("the ranks disagree on {}: rank {} sends {} to rank {}, which expects {}",
                        all[0].claim, ranks[from], all[from].sent[to], ranks[to], wanted);
        return;
      }
    }
  }
}

}  // namespace tenon::detail
