// The older, lower interface to the chip's figures. tiling/platform/platform_ascendc.h is the usual one.
#ifndef NPUSIM_OP_PLATFORM_H
#define NPUSIM_OP_PLATFORM_H

namespace fe {

enum class LocalMemType { L0_A, L0_B, L0_C, L1, L2, UB, HBM, RESERVED };

class PlatFormInfos {
public:
    uint32_t GetCoreNum() const;
    uint32_t GetCoreNumByType(const std::string& type) const;
    uint32_t GetCoreNumWithLock() const { return GetCoreNum(); }
    void GetLocalMemSize(const LocalMemType& kind, uint64_t& size) const;
    bool GetPlatformRes(const std::string& label, const std::string& key, std::string& value) const;
    bool GetPlatformResWithLock(const std::string& label, const std::string& key, std::string& value) const
    {
        return GetPlatformRes(label, key, value);
    }
};

struct PlatformInfo {
    struct {
        std::string short_soc_version;
    } str_info;
    struct {
        uint32_t ai_core_cnt, vector_core_cnt;
    } soc_info;
};
struct OptionalInfo {
    std::string soc_version;
};
struct PlatformInfoManager {
    static PlatformInfoManager& Instance();
    uint32_t GetPlatformInfoWithOutSocVersion(PlatformInfo& platform, OptionalInfo& optional);
};

}  // namespace fe

#endif
