// ucxvmm-info: what ucxvmm finds on this machine, and what it would do with each kind of memory.
#include <unistd.h>

#include <array>
#include <cstdio>
#include <iomanip>
#include <iostream>
#include <nlohmann/json.hpp>
#include <span>
#include <string_view>

#include "cuda/driver.hpp"
#include "layout/canonical.hpp"
#include "proto/choice.hpp"
#include "registration/ucx_options.hpp"
#include "tools/info_check.hpp"

namespace ucxvmm::tools {
namespace {

using Json = nlohmann::ordered_json;
using memory::Kind;

constexpr std::string_view kUsage =
    "Usage: ucxvmm-info [--check] [--json]\n"
    "Prints the driver, GPUs, NICs, UCX and settings, and the route of each kind of memory.\n"
    "  --check   also allocates, copies and registers each kind; exits with 1 on a fault\n"
    "  --json    prints JSON\n";

struct Sample {
    std::string_view name;
    Kind kind;
    bool exportable;
};

constexpr std::array kSamples = {Sample{"host", Kind::host, false},
                                 Sample{"pinned", Kind::pinned, false},
                                 Sample{"device", Kind::device, true},
                                 Sample{"pool", Kind::pool, false},
                                 Sample{"managed", Kind::managed, false},
                                 Sample{"vmm", Kind::vmm_device, true},
                                 Sample{"vmm_private", Kind::vmm_device, false},
                                 Sample{"vmm_host", Kind::vmm_host, false}};

Json driver_version() {
    int version = 0;
    return cuda::driver().cuDriverGetVersion(&version) == CUDA_SUCCESS
               ? Json(text(version / 1000, '.', version % 1000 / 10))
               : Json();
}

Json gpus() {
    Json all = Json::array();
    for (int device = 0; device < cuda::device_count(); ++device) {
        std::array<char, 256> name{};
        UCXVMM_CUDA(cuDeviceGetName, name.data(), name.size(), device);
        const CUuuid uuid = cuda::uuid_of(device);
        std::string digits;
        for (const char byte : uuid.bytes) {
            digits += text(std::hex, std::setw(2), std::setfill('0'), byte & 0xff);
        }
        all.push_back({{"name", name.data()}, {"uuid", digits}});
    }
    return all;
}

std::shared_ptr<ucp_context> start_ucx() {
    const auto config = registration::read_config();
    registration::apply_options(config.get());
    const ucp_params_t parameters{UCP_PARAM_FIELD_FEATURES, UCP_FEATURE_RMA};
    ucp_context_h context = nullptr;
    if (const ucs_status_t status = ucp_init(&parameters, config.get(), &context);
        status != UCS_OK) {
        throw Error(Code::transport, "UCX does not start: ", ucs_status_string(status));
    }
    return {context, ucp_cleanup};
}

Json ucx(const registration::UcxFacts& facts) {
    Json all = {{"version", ucp_get_version_string()}, {"cuda", facts.knows_cuda}};
    if (facts.minor_version < 18) {
        all["better"] =
            text(facts.minor_version < 16 ? "1.16 lets a NIC move GPU memory, and " : "",
                 "1.18 lets a NIC move managed memory");
    }
    return all;
}

Json nics(ucp_context_h context) {
    Json all = Json::array();
    for (const registration::Nic& nic : registration::nics_of(context)) {
        all.push_back({{"name", nic.name},
                       {"odp", nic.on_demand},
                       {"dmabuf", nic.dmabuf},
                       {"peer_memory", nic.peer_memory}});
    }
    return all;
}

Json workarounds() {
    Json all = Json::array();
    for (const auto& [name, key, value, fault] : registration::options_for(
             registration::read_config().get(), registration::wants_on_demand())) {
        all.push_back({{"option", text("UCX_", name, '=', value)}, {"otherwise", fault}});
    }
    return all;
}

Json route(std::string_view name, const std::string& reason) {
    return {{"route", name}, {"reason", reason}};
}

// For a large contiguous message into GPU memory.
Json routes_of(const Sample& sample, const registration::Abilities& abilities) {
    static int any_context;
    memory::Mapping mapping{sample.kind};
    mapping.shareable = sample.exportable;
    mapping.context = reinterpret_cast<CUcontext>(&any_context);
    if (!mapping.on_gpu()) {
        const Json stock = route("stock", "UCX sends host memory by itself");
        return {{"kind", sample.name}, {"same_node", stock}, {"other_node", stock}};
    }
    const memory::Buffer buffer{layout::bytes_at(0, 1 << 24), {{mapping, {}}}};
    const auto far = proto::choose_nic_path(buffer, abilities);
    const bool staged = settings().device_staging > 0;
    const Json other_node =
        far.path == proto::NicPath::in_place
            ? route("zero-copy", "the NIC can register it")
            : route("pipeline", text(far.reason, far.path == proto::NicPath::device && staged
                                                     ? "; staged on the GPU"
                                                     : "; staged in pinned memory"));
    const std::string obstacle = proto::direct_obstacle(buffer, proto::Distance::maybe_same_node);
    const Json same_node = obstacle.empty() ? route("direct", "the receiver can map it")
                                            : route(staged ? "relay" : "pipeline", obstacle);
    return {{"kind", sample.name},
            {"same_node", settings().same_node ? same_node : other_node},
            {"other_node", other_node}};
}

Json checks(ucp_context_h context) {
    Json all = Json::array();
    if (cuda::device_count() == 0) {
        all.push_back({{"gpu", nullptr},
                       {"kind", "any"},
                       {"ok", false},
                       {"result", "there is no GPU to check"}});
    }
    for (int device = 0; device < cuda::device_count(); ++device) {
        for (const Sample& sample : kSamples) {
            const auto [status, remark] =
                check_kind(sample.kind, sample.exportable, device, context);
            all.push_back({{"gpu", device},
                           {"kind", sample.name},
                           {"ok", status.ok()},
                           {"result", status.ok() ? remark : status.cause}});
        }
    }
    return all;
}

Json report(bool check) {
    Json all;
    all["version"] = PACKAGE_VERSION;
    for (const auto& [name, value] : describe(settings())) {
        all["settings"][name] = value;
    }
    all["driver"] = driver_version();
    all["gpus"] = gpus();
    const auto context = start_ucx();
    all["nics"] = nics(context.get());
    all["ucx"] = ucx(registration::probe_ucx(context.get()));
    all["workarounds"] = workarounds();
    const registration::Abilities abilities = registration::abilities(context.get());
    for (const Sample& sample : kSamples) {
        all["memory"].push_back(routes_of(sample, abilities));
    }
    if (check) {
        all["checks"] = checks(context.get());
    }
    return all;
}

// An indented outline, with a dash before each item of a list.
void print(const Json& value, std::string indent) {
    for (const auto& item : value.items()) {
        const Json& member = item.value();
        if (value.is_array()) {
            print(member, indent + "- ");
            continue;
        }
        std::cout << indent << item.key() << ':';
        indent.assign(indent.size(), ' ');
        if (member.empty()) {
            std::cout << " none\n";
        } else if (member.is_structured()) {
            std::cout << '\n';
            print(member, indent + "  ");
        } else {
            std::cout << ' ' << (member.is_string() ? member.get<std::string>() : member.dump())
                      << '\n';
        }
    }
}

int run(std::span<char*> arguments) {
    bool check = false;
    bool json = false;
    for (const std::string_view argument : arguments) {
        if (argument == "--help" || argument == "-h") {
            std::cout << kUsage;
            return 0;
        }
        if (argument != "--check" && argument != "--json") {
            throw Error(Code::argument, "unknown argument '", argument, "'; see --help");
        }
        (argument == "--check" ? check : json) = true;
    }
    // UCX writes its warnings to standard output.
    const int output = dup(STDOUT_FILENO);
    if (output < 0) {
        throw Error(Code::argument, "the standard output is closed");
    }
    dup2(STDERR_FILENO, STDOUT_FILENO);
    const Json all = report(check);
    static_cast<void>(std::fflush(stdout));
    dup2(output, STDOUT_FILENO);
    if (json) {
        std::cout << all.dump(2, ' ', false, Json::error_handler_t::replace) << '\n';
    } else {
        print(all, "");
    }
    for (const Json& finding : all.value("checks", Json::array())) {
        if (finding["ok"] == false) {
            return 1;
        }
    }
    return 0;
}

}  // namespace
}  // namespace ucxvmm::tools

int main(int argc, char** argv) {
    int exit_status = 2;
    const ucxvmm::Status status = ucxvmm::attempt([&] {
        exit_status = ucxvmm::tools::run({argv + 1, argv + argc});
    });
    if (!status.ok()) {
        std::cerr << "ucxvmm-info: " << status.cause << '\n';
    }
    return exit_status;
}
