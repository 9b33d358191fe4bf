// A worker's Whereabouts, in memory that outlives it.
#pragma once

#include "checks/whereabouts.hpp"

namespace tenon::conformance {

/// Where a child finds the page.
inline constexpr int kSharedDescriptor = 4;

class SharedPage {
 public:
  /// Throws SetupError.
  SharedPage();
  ~SharedPage();
  SharedPage(const SharedPage&) = delete;
  SharedPage& operator=(const SharedPage&) = delete;

  /// Above kSharedDescriptor, so that setting up a child does not close it.
  int descriptor() const { return file_; }
  Whereabouts& get() const { return *page_; }

  /// In the child: makes the parent's page this process's whereabouts().
  static void adopt();

 private:
  int file_;
  Whereabouts* page_;
};

}  // namespace tenon::conformance
