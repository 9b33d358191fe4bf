#include "errors.hpp"

#include <c10/util/Exception.h>

namespace tenon::bridge {

void rethrow_for_pytorch(std::string_view op) {
  const auto text = [&](const Error& error) {
    return std::string_view(error.what()).starts_with(op) ? std::string(error.what())
                                                          : c10::str(op, ": ", error.what());
  };
  try {
    throw;
  } catch (const OutOfMemoryError& error) {
    TORCH_CHECK_WITH(OutOfMemoryError, false, text(error));
  } catch (const IndexError& error) {
    TORCH_CHECK_INDEX(false, text(error));
  } catch (const ValueError& error) {
    TORCH_CHECK_VALUE(false, text(error));
  } catch (const LinAlgError& error) {
    TORCH_CHECK_LINALG(false, text(error));
  } catch (const Error& error) {
    TORCH_CHECK(false, text(error));
  }
}

}  // namespace tenon::bridge
