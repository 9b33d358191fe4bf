#include "runner/shared_page.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "io/files.hpp"

namespace tenon::conformance {
namespace {

[[noreturn]] void give_up() {
  detail::fail<SetupError>("cannot share memory with a worker: {}", std::strerror(errno));
}

int make_file() {
  const io::detail::Descriptor file(memfd_create("tenon-worker", MFD_CLOEXEC));
  if (file.get() < 0 || ftruncate(file.get(), sizeof(Whereabouts)) != 0) {
    give_up();
  }
  return fcntl(file.get(), F_DUPFD_CLOEXEC, kSharedDescriptor + 1);
}

Whereabouts* map(int file) {
  void* page = mmap(nullptr, sizeof(Whereabouts), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (page == MAP_FAILED) {
    give_up();
  }
  return static_cast<Whereabouts*>(page);
}

}  // namespace

SharedPage::SharedPage() : file_(make_file()), page_(new (map(file_)) Whereabouts()) {}

SharedPage::~SharedPage() {
  munmap(page_, sizeof(Whereabouts));
  close(file_);
}

void SharedPage::adopt() {
  share_whereabouts(*map(kSharedDescriptor));
  close(kSharedDescriptor);
}

}  // namespace tenon::conformance
