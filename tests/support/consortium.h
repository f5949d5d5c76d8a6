#ifndef TESTS_SUPPORT_CONSORTIUM_H_
#define TESTS_SUPPORT_CONSORTIUM_H_

#include <memory>
#include <string>

#include "absl/strings/str_cat.h"
#include "common/pki/authority.h"
#include "common/pki/identity.h"
#include "tests/support/scratch_folder.h"

namespace insitu {

// A throwaway CA.
class Consortium {
 public:
  Consortium() {
    pki::InitAuthority(folder_.path() / "ca", "test", kLifetime).value();
  }

  std::shared_ptr<Identity> Admit(const std::string& name, Role role) {
    const auto home = folder_.path() / absl::StrCat(++members_);
    pki::WriteRequest(home, {{name, role}, {"localhost"}}).value();
    pki::SignRequest({folder_.path() / "ca", home / "request.pem", role, name,
                      kLifetime, home})
        .value();
    return Identity::Load(home).value();
  }

 private:
  static constexpr absl::Duration kLifetime = absl::Hours(24);

  const ScratchFolder folder_;
  int members_ = 0;
};

}  // namespace insitu

#endif  // TESTS_SUPPORT_CONSORTIUM_H_
