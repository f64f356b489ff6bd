#include "test/support/checks.hpp"
#include "test/unit/ucx_context.hpp"

namespace {

using kit::Kind;

TEST(Public, DescribesMemory) {
    const kit::Memory device(Kind::device, 1000);
    ucxvmm_memory memory{};
    ASSERT_EQ(ucxvmm_describe(device.data() + 10, &memory), UCXVMM_OK);
    EXPECT_EQ(memory.kind, UCXVMM_KIND_DEVICE);
    EXPECT_EQ(memory.device, 0);
    EXPECT_EQ(memory.base, device.data());
    EXPECT_EQ(memory.size, 1000U);
    ASSERT_EQ(ucxvmm_describe(&memory, &memory), UCXVMM_OK);
    EXPECT_EQ(memory.kind, UCXVMM_KIND_HOST);
    EXPECT_EQ(memory.device, -1);
}

TEST(Public, PacksAndUnpacksPartOfAStream) {
    ucxvmm_layout* pair = nullptr;
    ucxvmm_layout* backwards = nullptr;
    ucxvmm_layout* both = nullptr;
    ucxvmm_layout_bytes(2, &pair);
    ucxvmm_layout_strided(2, -3, pair, &backwards);
    const std::array<std::ptrdiff_t, 2> offsets{6, 0};
    const std::array<const ucxvmm_layout*, 2> parts{backwards, pair};
    ASSERT_EQ(ucxvmm_layout_list(2, offsets.data(), parts.data(), &both), UCXVMM_OK);
    ucxvmm_layout_free(pair);
    ucxvmm_layout_free(backwards);
    EXPECT_EQ(ucxvmm_layout_size(both), 6U);
    for (const Kind kind : {Kind::host, Kind::device}) {
        kit::Memory memory(kind, 8);
        memory.write({0, 1, 2, 3, 4, 5, 6, 7});
        kit::Bytes packed(4);
        EXPECT_EQ(ucxvmm_pack(memory.data(), both, 1, 4, packed.data()), UCXVMM_OK);
        EXPECT_EQ(packed, (kit::Bytes{7, 3, 4, 0}));
        EXPECT_EQ(ucxvmm_unpack(packed.data(), memory.data(), both, 2, 4), UCXVMM_OK);
        EXPECT_EQ(memory.read(), (kit::Bytes{4, 0, 2, 7, 3, 5, 6, 7}));
        EXPECT_EQ(ucxvmm_pack(memory.data(), both, 3, 4, packed.data()), UCXVMM_ERR_ARGUMENT);
    }
    ucxvmm_layout_free(both);
}

TEST(Public, NamesABadArgument) {
    ucxvmm_layout* layout = nullptr;
    EXPECT_EQ(ucxvmm_layout_strided(2, 8, nullptr, &layout), UCXVMM_ERR_ARGUMENT);
    EXPECT_STREQ(ucxvmm_last_error(), "the unit is null");
    EXPECT_EQ(ucxvmm_layout_bytes(SIZE_MAX, &layout), UCXVMM_ERR_ARGUMENT);
    EXPECT_EQ(layout, nullptr);
}

TEST(Public, RegistersHostMemoryAndSaysWhyNotAPool) {
    const UcxContext context;
    const kit::Memory host(Kind::host, 4096);
    const kit::Memory pool(Kind::pool, 4096);
    ucxvmm_registration* registration = nullptr;
    EXPECT_EQ(ucxvmm_register(context.handle, pool.data(), 4096, &registration),
              UCXVMM_ERR_UNSUPPORTED);
    EXPECT_STREQ(ucxvmm_last_error(), "UCX cannot register pool memory");
    ASSERT_EQ(ucxvmm_register(context.handle, host.data(), 4096, &registration), UCXVMM_OK);
    EXPECT_NE(ucxvmm_registration_handle(registration), nullptr);
    ucxvmm_deregister(registration);
}

}  // namespace
