// The C++ SDK. Applications include this header alone.
//
//   absl::StatusOr<insitu::Session> session =
//       insitu::Session::Connect("example.org:7000", {.identity =
//       "my-identity"});
//   insitu::Array age = insitu::Table("visits").DropNa({"age"}).Column("age");
//   absl::StatusOr<insitu::Tensor> mean = session->Compute(age.Mean());
#ifndef INSITU_INSITU_H_
#define INSITU_INSITU_H_

#include "insitu/array.h"      // IWYU pragma: export
#include "insitu/connect.h"    // IWYU pragma: export
#include "insitu/op.h"         // IWYU pragma: export
#include "insitu/pool.h"       // IWYU pragma: export
#include "insitu/procedure.h"  // IWYU pragma: export
#include "insitu/session.h"    // IWYU pragma: export
#include "insitu/table.h"      // IWYU pragma: export
#include "insitu/value.h"      // IWYU pragma: export
#include "insitu/worker.h"     // IWYU pragma: export

namespace insitu {
// The daemons have a Tensor and a Table of their own. Code that needs both
// includes the other headers, and writes sdk::Tensor.
using namespace sdk;  // NOLINT(google-build-using-namespace)
}  // namespace insitu

#endif  // INSITU_INSITU_H_
