#include "bench/program.hpp"

#include <dlfcn.h>
#include <mpi.h>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>

namespace bench {

int rank_on_node() {
    for (const char* name : {"MPI_LOCALRANKID", "OMPI_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID"}) {
        if (const char* value = std::getenv(name)) {
            return parse_number(value, 0, std::string("a rank, in ") + name);
        }
    }
    return 0;
}

namespace {

// Other MPIs want the context before MPI_Init. A program that is not linked to the driver binds
// its calls to the one loaded here.
void start_gpu(bool timed) {
    require(dlopen("libcuda.so.1", RTLD_LAZY | RTLD_GLOBAL) != nullptr && kit::gpu_count() > 0 &&
                !(timed && kit::simulated()),
            "there is no GPU to time");
    kit::use_gpu(rank_on_node() % kit::gpu_count());
}

}  // namespace

int run_program(const char* name, const char* usage, const std::function<Plan()>& parse) {
    Plan plan;
    std::exception_ptr failure;
    try {
        plan = parse();
        if (plan.uses_gpu) {
            start_gpu(plan.timed);
        }
    } catch (...) {  // reported once the ranks are known
        failure = std::current_exception();
    }
    MPI_Init(nullptr, nullptr);
    World world;
    MPI_Comm_rank(MPI_COMM_WORLD, &world.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world.ranks);
    // A file or a GPU may be missing on some ranks only.
    int first_failed = failure ? world.rank : world.ranks;
    MPI_Allreduce(MPI_IN_PLACE, &first_failed, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    (void)std::setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);
    int status = 0;
    try {
        if (failure) {
            std::rethrow_exception(failure);
        }
        require(first_failed == world.ranks, "another rank cannot start");
        if (plan.run) {
            status = plan.run(world) ? 0 : 1;
        } else if (world.rank == 0) {
            (void)std::fputs(usage, stdout);
        }
    } catch (const std::invalid_argument& error) {
        status = 2;
        if (world.rank == first_failed % world.ranks) {
            (void)std::fprintf(stderr, "%s: %s\n%s", name, error.what(), usage);
        }
    } catch (const std::exception& error) {
        (void)std::fprintf(stderr, "%s: %s\n", name, error.what());
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    MPI_Finalize();
    return status;
}

std::vector<std::string> read_flags(int argc, char** argv, const std::string& letters,
                                    std::vector<option> flags,
                                    const std::function<void(int, const std::string&)>& take) {
    flags.emplace_back();
    const std::string quiet = "-:" + letters;  // in order, so that `word` is the one being read
    std::vector<std::string> others;
    for (int word = optind, flag = 0;
         (flag = getopt_long(argc, argv, quiet.c_str(), flags.data(), nullptr)) != -1;
         word = optind) {
        require(flag != '?', std::string("cannot use ") + argv[word]);
        require(flag != ':', std::string("cannot use ") + argv[word] + " without a value");
        if (flag == 1) {
            others.emplace_back(optarg);
        } else {
            take(flag, optarg != nullptr ? optarg : "");
        }
    }
    others.insert(others.end(), argv + optind, argv + argc);
    return others;
}

int parse_number(std::string_view word, int least, const std::string& what) {
    int number = 0;
    const char* end = word.data() + word.size();
    const auto [stop, error] = std::from_chars(word.data(), end, number);
    require(error == std::errc() && stop == end && number >= least,
            "'" + std::string(word) + "' is not " + what);
    return number;
}

kit::Kind parse_kind(std::string_view word, kit::Kind first) {
    const auto* found =
        std::find(kit::kKindNames.begin() + static_cast<int>(first), kit::kKindNames.end(), word);
    require(found != kit::kKindNames.end(), "'" + std::string(word) + "' is not a kind of " +
                                                (first == kit::Kind::host ? "" : "GPU ") +
                                                "memory");
    return static_cast<kit::Kind>(found - kit::kKindNames.begin());
}

std::vector<std::string> split(std::string_view text, char separator) {
    std::vector<std::string> words(1);
    for (const char letter : text) {
        if (letter == separator) {
            words.emplace_back();
        } else {
            words.back() += letter;
        }
    }
    return words;
}

void require(bool condition, const std::string& complaint) {
    if (!condition) {
        throw std::invalid_argument(complaint);
    }
}

}  // namespace bench
