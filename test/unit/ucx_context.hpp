#pragma once

#include <gtest/gtest.h>

#include <map>
#include <string>

#include "ucxvmm/ucxvmm.h"

struct UcxContext {
    explicit UcxContext(bool configured = true,
                        const std::map<std::string, std::string>& options = {}) {
        ucp_config_t* config = nullptr;
        EXPECT_EQ(ucp_config_read(nullptr, nullptr, &config), UCS_OK);
        for (const auto& [name, value] : options) {
            EXPECT_EQ(ucp_config_modify(config, name.c_str(), value.c_str()), UCS_OK);
        }
        EXPECT_TRUE(!configured || ucxvmm_configure_ucx(config) == UCXVMM_OK);
        ucp_params_t parameters{};
        parameters.field_mask = UCP_PARAM_FIELD_FEATURES;
        parameters.features = UCP_FEATURE_TAG | UCP_FEATURE_AM | UCP_FEATURE_RMA;
        EXPECT_EQ(ucp_init(&parameters, config, &handle), UCS_OK);
        ucp_config_release(config);
    }
    UcxContext(const UcxContext&) = delete;
    UcxContext& operator=(const UcxContext&) = delete;
    ~UcxContext() { ucp_cleanup(handle); }

    ucp_context_h handle = nullptr;
};
