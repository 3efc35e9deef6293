// The figures of the simulated chip. Python answers every query.
#pragma once

#include "npusim/wire.h"
// The generated part needs the wire.
#include "npusim/generated/platform.types.h"

namespace fe {
class PlatFormInfos;
}

enum class NpuArch : uint32_t {
    DAV_1001 = 1001,
    DAV_2002 = 2002,
    DAV_2102 = 2102,
    DAV_2201 = 2201,
    DAV_3002 = 3002,
    DAV_3003 = 3003,
    DAV_3004 = 3004,
    DAV_3102 = 3102,
    DAV_3113 = 3113,
    DAV_3510 = 3510,
    DAV_5102 = 5102,
    DAV_RESV = 0xFFFF,
};

namespace platform_ascendc {

enum class ReservedSize { RESERVED_SIZE_8K, RESERVED_SIZE_16K, RESERVED_SIZE_32K };

class PlatformAscendC {
public:
    explicit PlatformAscendC(fe::PlatFormInfos*) {}
    uint32_t GetCoreNumAic() const { return Cores().cube; }
    uint32_t GetCoreNumAiv() const { return Cores().vector; }
    uint32_t GetCoreNum() const { return Cores().vector; }
    uint32_t GetCoreNumVector() const { return 0; }
    uint32_t CalcTschNumBlocks(uint32_t slices, uint32_t cubeCores, uint32_t vectorCores) const
    {
        if (!cubeCores || cubeCores > vectorCores) {
            return slices;
        }
        const uint32_t perBlock = vectorCores / cubeCores, blocks = (slices + perBlock - 1) / perBlock;
        return perBlock == 2 && blocks > cubeCores ? 0 : blocks;
    }
    uint32_t CalcTschBlockDim(uint32_t slices, uint32_t cubeCores, uint32_t vectorCores) const
    {
        return CalcTschNumBlocks(slices, cubeCores, vectorCores);
    }
    uint32_t GetLibApiWorkSpaceSize() const
    {
        return npusim::call<uint32_t>("npusim.ascendc.host.platform:library_workspace");
    }
    uint32_t GetResCubeGroupWorkSpaceSize() const { return 1 << 20; }
    uint32_t GetResGroupBarrierWorkSpaceSize() const { return 1 << 20; }
    void GetCoreMemSize(const CoreMemType& kind, uint64_t& size) const
    {
        size = npusim::call<uint64_t>("npusim.ascendc.host.platform:memory_size", kind);
        size -= kind == CoreMemType::UB ? reserved_ : 0;
    }
    void GetCoreMemBw(const CoreMemType& kind, uint64_t& rate) const
    {
        rate = npusim::call<uint64_t>("npusim.ascendc.host.platform:memory_bandwidth", kind);
    }
    void ReserveLocalMemory(ReservedSize size) { reserved_ = 8192U << static_cast<int>(size); }
    SocVersion GetSocVersion() const { return npusim::call<SocVersion>("npusim.ascendc.host.platform:soc_version"); }
    NpuArch GetCurNpuArch() const { return npusim::call<NpuArch>("npusim.ascendc.host.platform:architecture"); }
    uint32_t GetVecRegLen() const { return 256; }

private:
    struct Counts {
        uint32_t cube, vector;
    };
    static Counts Cores()
    {
        Counts counts = {};
        npusim::call("npusim.ascendc.host.platform:core_counts", npusim::out(counts.cube), npusim::out(counts.vector));
        return counts;
    }
    uint32_t reserved_ = 0;
};

// The chip is the one that the program runs on, whichever it names.
class PlatformAscendCManager {
public:
    static PlatformAscendC* GetInstance(const char* = nullptr)
    {
        static PlatformAscendC only(nullptr);
        return &only;
    }
};

}  // namespace platform_ascendc
