#include "bench/osu_options.hpp"

#include <algorithm>
#include <cstdint>
#include <map>

#include "bench/index_file.hpp"
#include "bench/program.hpp"

namespace bench::osu {

const char* const kUsage =
    "Usage: mpiexec -n 2 osu TEST [FLAG...] [MEMORY MEMORY], or through a link named osu_TEST\n"
    "  TEST            latency, bw, bibw, mbw_mr, put_latency, put_bw, get_latency, get_bw,\n"
    "                  alltoall or allreduce\n"
    "  MEMORY          H, D, MD, MH, V (VMM) or P (pool): the first rank's, then the second's\n"
    "  -d KIND         cuda, managed, vmm or pool: the memory if no words follow\n"
    "  -m [MIN:]MAX    sizes in bytes, doubling\n"
    "  -i N, -x N      timed iterations and warm-ups\n"
    "  -W N            messages in flight (default 64)\n"
    "  -c              validate every byte, gaps included\n"
    "  -D TYPE         cont, vect:STRIDE:BLOCK or indx:FILE\n"
    "  -s SYNC         flush (the default), lock, fence or pscw, for put and get\n"
    "  -f              also the least and most time of any rank, for collectives\n"
    "  --layout NAME   a named layout in place of -m and -D; may be repeated\n"
    "  --posted N      keep N receives posted that nothing matches\n"
    "  --init-cuda     start CUDA even if all memory is the host's\n"
    "  --csv           print CSV\n"
    "  --check-only    validate and time nothing\n";

namespace {

constexpr std::array<Test, 10> kTests = {{
    {"latency", "Latency", Call::ping_pong, Unit::latency},
    {"bw", "Bandwidth", Call::stream, Unit::bandwidth},
    {"bibw", "Bidirectional Bandwidth", Call::both_ways, Unit::bandwidth},
    {"mbw_mr", "Message Rate", Call::stream, Unit::message_rate},
    {"put_latency", "Put Latency", Call::put, Unit::latency},
    {"put_bw", "Put Bandwidth", Call::put, Unit::bandwidth},
    {"get_latency", "Get Latency", Call::get, Unit::latency},
    {"get_bw", "Get Bandwidth", Call::get, Unit::bandwidth},
    {"alltoall", "Alltoall Latency", Call::alltoall, Unit::latency},
    {"allreduce", "Allreduce Latency", Call::allreduce, Unit::latency},
}};

enum LongFlag { kLayout = 256, kPosted, kInitCuda, kCsv, kCheckOnly };

// Each flag's values, in order.
class Given {
  public:
    void add(int flag, const std::string& value) { values_[flag].push_back(value); }
    [[nodiscard]] bool has(int flag) const { return values_.contains(flag); }
    [[nodiscard]] const std::vector<std::string>& all(int flag) const { return values_.at(flag); }

    [[nodiscard]] std::string last(int flag, const std::string& otherwise = "") const {
        return has(flag) ? all(flag).back() : otherwise;
    }

    [[nodiscard]] std::optional<int> number(int flag, int least, const std::string& what) const {
        return has(flag) ? std::optional(parse_number(last(flag), least, what)) : std::nullopt;
    }

  private:
    std::map<int, std::vector<std::string>> values_;
};

Test take_test(const std::string& program, std::vector<std::string>& words) {
    std::string name = split(program, '/').back();
    if (!name.starts_with("osu_")) {
        require(!words.empty(), "name a test");
        name = words.front();
        words.erase(words.begin());
    }
    const auto* test =
        std::ranges::find(kTests, name.substr(name.starts_with("osu_") ? 4 : 0), &Test::name);
    require(test != kTests.end(), "'" + name + "' is not a test");
    return *test;
}

std::array<Place, 2> parse_places(const Given& given, std::vector<std::string> words) {
    using kit::Kind;
    static const std::map<std::string, std::string> accelerators = {
        {"cuda", "D"}, {"managed", "MD"}, {"vmm", "V"}, {"pool", "P"}};
    static const std::map<std::string, Kind> kinds = {{"H", Kind::host},     {"D", Kind::device},
                                                      {"MD", Kind::managed}, {"MH", Kind::managed},
                                                      {"V", Kind::vmm},      {"P", Kind::pool}};
    require(!given.has('d') || accelerators.contains(given.last('d')),
            "'" + given.last('d') + "' is not a kind of memory for -d");
    if (words.empty()) {
        words.assign(2, given.has('d') ? accelerators.at(given.last('d')) : "H");
    }
    for (const std::string& word : words) {
        require(kinds.contains(word), "'" + word + "' is not a word for memory");
    }
    require(words.size() == 2, "give two words for memory, or none");
    return {{{words[0], kinds.at(words[0])}, {words[1], kinds.at(words[1])}}};
}

std::vector<int> parse_sizes(const std::string& range, const Test& test) {
    std::vector<std::string> ends = split(range, ':');
    require(ends.size() <= 2, "'" + range + "' is not [MIN:]MAX, for -m");
    ends.insert(ends.begin(), 2 - ends.size(), "");
    const auto end = [](const std::string& word, int otherwise) {
        return word.empty() ? otherwise : parse_number(word, 0, "a size in bytes, for -m");
    };
    const int least = std::max(end(ends[0], 1), test.call == Call::allreduce ? 4 : 0);
    const int most = end(ends[1], test.collective() ? 1 << 20 : 1 << 22);
    require(least <= most, "-m " + range + " leaves no size");
    std::vector<int> sizes;
    for (std::int64_t size = least; size <= most; size = std::max<std::int64_t>(1, 2 * size)) {
        sizes.push_back(static_cast<int>(size));
    }
    return sizes;
}

Workload spanning(int size, MPI_Datatype type, int count = 1) {
    return same_on_both_sides(wide(size), 1, {type, count});
}

Workload indexed(const Index& index) {
    return spanning(index.span, make(MPI_Type_indexed, static_cast<int>(index.lengths.size()),
                                     index.lengths.data(), index.displacements.data(), MPI_CHAR));
}

std::function<Workload(int)> parse_type(const std::string& text) {
    if (text == "cont") {
        return [](int size) { return spanning(size, make(MPI_Type_contiguous, size, MPI_CHAR)); };
    }
    const std::vector<std::string> words = split(text, ':');
    require(words.size() == 3 && words[0] == "vect", "'" + text + "' is not a type for -D");
    const int stride = parse_number(words[1], 1, "a stride, for -D");
    const int block = parse_number(words[2], 1, "a block length, for -D");
    require(block <= stride, "in -D " + text + " the block exceeds the stride, which comes first");
    return [=](int size) {
        return spanning(size, make(MPI_Type_vector, size / stride, block, stride, MPI_CHAR));
    };
}

std::vector<Row> parse_rows(const Given& given, const Test& test) {
    require(test.call != Call::allreduce || !(given.has('D') || given.has(kLayout)),
            "allreduce takes neither -D nor --layout: MPI_SUM is not defined on derived types");
    std::vector<Row> rows;
    const std::string type = given.last('D');
    const std::vector<int> sizes = parse_sizes(given.last('m'), test);
    if (given.has(kLayout)) {
        require(!given.has('D') && !given.has('m'), "--layout goes with neither -D nor -m");
        for (const std::string& name : given.all(kLayout)) {
            rows.push_back({find_workload(name).build, true, name});
        }
    } else if (type.starts_with("indx:")) {
        rows.push_back({std::bind_front(indexed, read_index(type.substr(5))), true});
    } else {
        const auto of_size = given.has('D') ? parse_type(type) : [](int size) {
            return spanning(size, MPI_CHAR, size);
        };
        for (const int size : sizes) {
            rows.push_back({std::bind_front(of_size, size), given.has('D')});
        }
    }
    return rows;
}

}  // namespace

std::optional<Options> parse(int argc, char** argv) {
    const std::vector<option> flags = {{"accelerator", required_argument, nullptr, 'd'},
                                       {"message-size", required_argument, nullptr, 'm'},
                                       {"iterations", required_argument, nullptr, 'i'},
                                       {"warmup", required_argument, nullptr, 'x'},
                                       {"window-size", required_argument, nullptr, 'W'},
                                       {"validation", no_argument, nullptr, 'c'},
                                       {"ddt", required_argument, nullptr, 'D'},
                                       {"sync-option", required_argument, nullptr, 's'},
                                       {"full", no_argument, nullptr, 'f'},
                                       {"help", no_argument, nullptr, 'h'},
                                       {"layout", required_argument, nullptr, kLayout},
                                       {"posted", required_argument, nullptr, kPosted},
                                       {"init-cuda", no_argument, nullptr, kInitCuda},
                                       {"csv", no_argument, nullptr, kCsv},
                                       {"check-only", no_argument, nullptr, kCheckOnly}};
    Given given;
    std::vector<std::string> words =
        read_flags(argc, argv, "d:m:i:x:W:cD:s:fh", flags, std::bind_front(&Given::add, &given));
    if (given.has('h')) {
        return std::nullopt;
    }
    Options options;
    options.test = take_test(argv[0], words);
    options.places = parse_places(given, words);
    options.rows = parse_rows(given, options.test);
    options.iterations = given.number('i', 1, "a positive number, for -i");
    options.warm_ups = given.number('x', 0, "a number of warm-ups, for -x");
    options.window = given.number('W', 1, "a positive number, for -W").value_or(options.window);
    options.posted = given.number(kPosted, 0, "a number of receives, for --posted").value_or(0);
    const auto* sync = std::ranges::find(kSyncNames, given.last('s', "flush"));
    require(sync != kSyncNames.end(), "'" + given.last('s') + "' is not a synchronisation for -s");
    options.sync = static_cast<Sync>(sync - kSyncNames.begin());
    options.timed = !given.has(kCheckOnly);
    options.validate = given.has('c') || !options.timed;
    options.full = given.has('f');
    options.csv = given.has(kCsv);
    options.uses_gpu =
        given.has(kInitCuda) || options.places[0].word != "H" || options.places[1].word != "H";
    return options;
}

}  // namespace bench::osu
