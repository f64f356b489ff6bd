#include "acceptance/options.hpp"

#include "bench/program.hpp"

namespace ucxvmm::check {

Options parse(int argc, char** argv) {
    Options options;
    std::string kinds = "host,pinned,device,pool,managed,vmm,vmm_private,vmm_host";
    const auto take = [&](int flag, const std::string& value) {
        if (flag == 'j') {
            bench::require(!value.empty(), "--json needs a file");
            options.json = value;
        } else if (flag == 'm') {
            kinds = value;
        } else if (flag == 'k') {
            options.kib = bench::parse_number(value, 16, "a size from 16 to 262144 KiB");
            bench::require(options.kib <= 262144, "'" + value + "' is over 262144 KiB");
        } else if (flag == 's') {
            options.seconds = bench::parse_number(value, 0, "a number of seconds");
        } else if (flag == 't') {
            options.timeout =
                std::chrono::seconds(bench::parse_number(value, 1, "a positive number of seconds"));
        } else {
            (flag == 'e' ? options.each_pair : options.help) = true;
        }
    };
    const auto others = bench::read_flags(argc, argv, "h",
                                          {{"help", no_argument, nullptr, 'h'},
                                           {"each-pair", no_argument, nullptr, 'e'},
                                           {"json", required_argument, nullptr, 'j'},
                                           {"memory", required_argument, nullptr, 'm'},
                                           {"kib", required_argument, nullptr, 'k'},
                                           {"seconds", required_argument, nullptr, 's'},
                                           {"timeout", required_argument, nullptr, 't'}},
                                          take);
    for (const std::string& word : others) {
        bench::require(false, "cannot use " + word);
    }
    for (const std::string& word : bench::split(kinds, ',')) {
        const kit::Kind kind = *options.kinds.insert(bench::parse_kind(word)).first;
        bench::require(kind <= kit::Kind::vmm_host, "'" + word + "' is not a kind that is checked");
    }
    return options;
}

}  // namespace ucxvmm::check
