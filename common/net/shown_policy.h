#ifndef COMMON_NET_SHOWN_POLICY_H_
#define COMMON_NET_SHOWN_POLICY_H_

#include <algorithm>

#include "common/pki/principal.h"
#include "insitu/v1/dataset.pb.h"

namespace insitu {

// Leaves no name but the caller's own in the datasets' lists of analysts,
// unless the caller is an admin.
inline void HideOtherAnalysts(
    const Principal& caller,
    google::protobuf::RepeatedPtrField<v1::Dataset>& datasets) {
  if (caller.role == Role::kAdmin) return;

  for (v1::Dataset& dataset : datasets) {
    const bool is_listed =
        std::ranges::count(dataset.policy().analysts(), caller.name) > 0;
    dataset.mutable_policy()->clear_analysts();
    if (is_listed) dataset.mutable_policy()->add_analysts(caller.name);
  }
}

}  // namespace insitu

#endif  // COMMON_NET_SHOWN_POLICY_H_
