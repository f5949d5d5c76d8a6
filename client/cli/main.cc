// The command line for analysts and operators.
#include <chrono>
#include <iostream>
#include <string>

#include "CLI/CLI.hpp"
#include "client/cli/listings.h"
#include "common/base/errors.h"
#include "common/net/endpoints.h"
#include "google/protobuf/util/json_util.h"
#include "insitu/v1/coordinator.grpc.pb.h"
#include "insitu/v1/worker.grpc.pb.h"

namespace insitu {
namespace {

constexpr std::chrono::seconds kCallTimeout(30);

struct Options {
  std::string worker;
  std::string coordinator;
  bool json = false;
};

template <typename Service, typename Request, typename Response>
absl::StatusOr<Response> Call(
    const std::string& address,
    grpc::Status (Service::Stub::*method)(grpc::ClientContext*, const Request&,
                                          Response*)) {
  ASSIGN_OR_RETURN(const LoopbackAddress target,
                   LoopbackAddress::Parse(address));
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + kCallTimeout);
  Response response;
  typename Service::Stub stub(OpenChannel(target));
  const absl::Status status =
      FromGrpc((stub.*method)(&context, Request(), &response));
  if (absl::IsUnavailable(status)) {
    return absl::UnavailableError("nothing answers at " + address);
  }
  if (absl::IsUnimplemented(status)) {
    return absl::UnavailableError(absl::StrCat(
        "what answers at ", address, " is not ", Service::service_full_name()));
  }
  RETURN_IF_ERROR(WithPrefix(status, address));
  return response;
}

// One worker's datasets come back as those of a site named by its address.
absl::StatusOr<v1::ListSitesResponse> ListSites(const Options& options) {
  if (options.worker.empty()) {
    return Call<v1::Coordinator>(options.coordinator,
                                 &v1::Coordinator::Stub::ListSites);
  }
  ASSIGN_OR_RETURN(
      const v1::ListDatasetsResponse listed,
      Call<v1::Worker>(options.worker, &v1::Worker::Stub::ListDatasets));
  v1::ListSitesResponse response;
  v1::Site& site = *response.add_sites();
  site.set_name(options.worker);
  site.set_online(true);
  *site.mutable_datasets() = listed.datasets();
  return response;
}

template <typename Response>
absl::Status Print(const Options& options,
                   const absl::StatusOr<Response>& response,
                   std::string (*tabulate)(const Response&)) {
  RETURN_IF_ERROR(response.status());
  std::string text;
  if (options.json) {
    google::protobuf::util::JsonPrintOptions format;
    format.add_whitespace = true;
    format.always_print_fields_with_no_presence = true;
    format.preserve_proto_field_names = true;
    RETURN_IF_ERROR(
        google::protobuf::util::MessageToJsonString(*response, &text, format));
  } else {
    text = tabulate(*response);
  }
  std::cout << text << std::flush;
  return std::cout ? absl::OkStatus()
                   : absl::DataLossError("cannot write the output");
}

int Main(int argc, char** argv) {
  Options options;
  CLI::App app("Looks into running insitu daemons.", "insitu");
  app.set_version_flag("--version", INSITU_VERSION);
  app.require_subcommand(1);
  auto add_command = [&](const std::string& name, const std::string& purpose,
                         bool asks_worker, bool asks_coordinator) {
    CLI::App* command = app.add_subcommand(name, purpose);
    command->add_flag("--json", options.json, "Print JSON instead of a table");
    CLI::App* daemon = command->add_option_group("daemon")->require_option(1);
    if (asks_worker) {
      daemon->add_option("--worker", options.worker, "A worker's address")
          ->type_name("HOST:PORT");
    }
    if (asks_coordinator) {
      daemon
          ->add_option("--coordinator", options.coordinator,
                       "The coordinator's address")
          ->type_name("HOST:PORT");
    }
    return command;
  };
  const CLI::App* ops =
      add_command("ops", "List the ops that a worker runs", true, false);
  const CLI::App* workers = add_command(
      "workers", "List the sites, and whether they are online", false, true);
  add_command("datasets", "List datasets with their columns and policies", true,
              true);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  const absl::Status status =
      ops->parsed()
          ? Print(options,
                  Call<v1::Worker>(options.worker, &v1::Worker::Stub::ListOps),
                  OpsTable)
          : Print(options, ListSites(options),
                  workers->parsed() ? WorkersTable : DatasetsTable);
  if (!status.ok()) std::cerr << "insitu: " << status.message() << '\n';
  return status.ok() ? 0 : 1;
}

}  // namespace
}  // namespace insitu

int main(int argc, char** argv) { return insitu::Main(argc, argv); }
