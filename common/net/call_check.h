// What a TLS server needs from security.cc.
#ifndef COMMON_NET_CALL_CHECK_H_
#define COMMON_NET_CALL_CHECK_H_

#include <memory>

#include "common/net/endpoints.h"
#include "grpcpp/security/auth_metadata_processor.h"

namespace insitu {

// Refuses a call unless its certificate is valid now and `access` allows it.
std::shared_ptr<grpc::AuthMetadataProcessor> NewCallCheck(
    const ServerOptions& server);

// While one exists, no in-process caller is anonymous. Such a call does not
// show which server has it, and a daemon has only one.
class TlsServerMark {
 public:
  TlsServerMark();
  ~TlsServerMark();
  TlsServerMark(const TlsServerMark&) = delete;
  TlsServerMark& operator=(const TlsServerMark&) = delete;
};

}  // namespace insitu

#endif  // COMMON_NET_CALL_CHECK_H_
