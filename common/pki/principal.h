#ifndef COMMON_PKI_PRINCIPAL_H_
#define COMMON_PKI_PRINCIPAL_H_

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace insitu {

enum class Role : uint8_t { kSite, kPool, kCoordinator, kAnalyst, kAdmin };

// In the order of Role.
inline constexpr std::array<std::string_view, 5> kRoleNames = {
    "site", "pool", "coordinator", "analyst", "admin"};

constexpr std::string_view RoleName(Role role) {
  return kRoleNames[static_cast<size_t>(role)];
}

// Whom a certificate names: its subject's CN and OU.
struct Principal {
  std::string name;
  Role role = Role::kAnalyst;

  bool operator==(const Principal&) const = default;
};

}  // namespace insitu

#endif  // COMMON_PKI_PRINCIPAL_H_
