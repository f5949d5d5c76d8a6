// The ops of all domains, described as proto/insitu/v1/worker.proto says.
#ifndef SERVER_CATALOGUE_LISTING_H_
#define SERVER_CATALOGUE_LISTING_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "insitu/v1/worker.pb.h"

namespace insitu {

// In order of name.
absl::StatusOr<org::nd4j::ir::OpDescriptorList> ListOps(
    std::string_view domain);

absl::StatusOr<v1::DescribeOpResponse> DescribeOp(
    const v1::DescribeOpRequest& request);

}  // namespace insitu

#endif  // SERVER_CATALOGUE_LISTING_H_
