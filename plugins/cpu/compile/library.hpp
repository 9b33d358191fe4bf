#pragma once

#include <string>

namespace tenon_cpu {

// A shared object that is loaded from memory. So what runs is what was checked, whatever becomes of
// its file, and no folder has to allow execution. A failure declines the call.
class Library {
 public:
  explicit Library(const std::string& binary);
  Library(const Library&) = delete;
  ~Library();

  void* symbol(const std::string& name) const;

 private:
  void* handle_;
};

}  // namespace tenon_cpu
