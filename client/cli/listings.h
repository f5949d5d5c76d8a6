// The CLI's answers as tables for people.
#ifndef CLIENT_CLI_LISTINGS_H_
#define CLIENT_CLI_LISTINGS_H_

#include <string>

#include "insitu/v1/coordinator.pb.h"
#include "insitu/v1/worker.pb.h"

namespace insitu::cli {

std::string OpsTable(const org::nd4j::ir::OpDescriptorList& list);
std::string WorkersTable(const v1::ListSitesResponse& response);
std::string DatasetsTable(const v1::ListSitesResponse& response);
std::string ModelsTable(const v1::ListModelsResponse& response);

}  // namespace insitu::cli

#endif  // CLIENT_CLI_LISTINGS_H_
