#include "errors.hpp"

#include <c10/util/Exception.h>

namespace tenon::bridge {

void rethrow_for_pytorch(std::string_view op) {
  try {
    throw;
  } catch (const OutOfMemoryError& error) {
    TORCH_CHECK_WITH(OutOfMemoryError, false, op, ": ", error.what());
  } catch (const IndexError& error) {
    TORCH_CHECK_INDEX(false, op, ": ", error.what());
  } catch (const ValueError& error) {
    TORCH_CHECK_VALUE(false, op, ": ", error.what());
  } catch (const LinAlgError& error) {
    TORCH_CHECK_LINALG(false, op, ": ", error.what());
  } catch (const Error& error) {
    TORCH_CHECK(false, op, ": ", error.what());
  }
}

}  // namespace tenon::bridge
