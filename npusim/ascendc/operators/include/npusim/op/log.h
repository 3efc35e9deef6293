// The logging and checking macros of log/log.h. The first argument of most names the operator, and is not used.
#pragma once

#include "npusim/op/system_log.h"

namespace Ops::Base {

template <class Number>
std::string ToString(const std::vector<Number>& values)
{
    std::string text;
    for (const Number& value : values) {
        text += (text.empty() ? "" : ", ") + std::to_string(value);
    }
    return "[" + text + "]";
}
inline std::string ToString(const gert::Shape& shape) { return ToString(shape.npusim_dims()); }
inline std::string ToString(ge::DataType dtype) { return ge::TypeUtils::DataTypeToSerialString(dtype); }
inline std::string ToString(ge::Format format) { return ge::TypeUtils::FormatToSerialString(format); }

}  // namespace Ops::Base

#define OP_LOGD(owner, ...) NPUSIM_LOG(DLOG_DEBUG, __VA_ARGS__)
#define OP_LOGI(owner, ...) NPUSIM_LOG(DLOG_INFO, __VA_ARGS__)
#define OP_LOGW(owner, ...) NPUSIM_LOG(DLOG_WARN, __VA_ARGS__)
#define OP_LOGE(owner, ...) NPUSIM_LOG(DLOG_ERROR, __VA_ARGS__)
#define OP_EVENT(owner, ...) NPUSIM_LOG(DLOG_INFO, __VA_ARGS__)
#define OP_LOGE_WITHOUT_REPORT(owner, ...) NPUSIM_LOG(DLOG_ERROR, __VA_ARGS__)
#define OP_LOG_FULL(level, owner, ...) NPUSIM_LOG(level, __VA_ARGS__)

#define OP_CHECK_IF(condition, report, action) \
    do {                                       \
        if (condition) {                       \
            report;                            \
            action;                            \
        }                                      \
    } while (0)
#define OP_LOGE_IF(condition, result, owner, ...) \
    OP_CHECK_IF(condition, NPUSIM_LOG(DLOG_ERROR, __VA_ARGS__), return result)
#define OP_CHECK_NULL_WITH_CONTEXT(context, pointer) \
    OP_CHECK_IF((pointer) == nullptr, NPUSIM_LOG(DLOG_ERROR, "%s is null", #pointer), return ge::GRAPH_FAILED)

#define OP_LOGE_WITH_INVALID_INPUT(owner, name) NPUSIM_LOG(DLOG_ERROR, "the input %s is invalid", name)
#define NPUSIM_LOG_WANTED(what, name, found, wanted) \
    NPUSIM_LOG(DLOG_ERROR, "the " what " of %s is %s, but must be %s", name, found, wanted)
#define NPUSIM_LOG_REASON(what, name, found, reason) \
    NPUSIM_LOG(DLOG_ERROR, "the " what " of %s is %s: %s", name, found, reason)
// The family OP_LOGE_FOR_INVALID_*, which is built on those two.
#include "npusim/op/complaints.h"
