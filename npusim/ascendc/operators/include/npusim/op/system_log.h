// CANN's log, below the macros of log.h. What a host function logs ends up in Python.
#pragma once

#ifndef __NPU_DEVICE__

#define DLOG_DEBUG 0
#define DLOG_INFO 1
#define DLOG_WARN 2
#define DLOG_ERROR 3
#define DLOG_NULL 4
#define DLOG_EVENT 0x10
#define DLOG_TYPE_DEBUG 0
#define MSG_LENGTH 1024
#define LOG_TYPES_H_
#define DLOG_PUB_H_
#ifndef OP
enum { OP = 63 };
#endif

// The builds of the vendor's libraries define these for their own logging macros.
#ifndef OPS_UTILS_LOG_SUB_MOD_NAME
#define OPS_UTILS_LOG_SUB_MOD_NAME ""
#endif
#ifndef OPS_UTILS_LOG_PACKAGE_TYPE
#define OPS_UTILS_LOG_PACKAGE_TYPE ""
#endif

namespace npusim::op {

bool logs(int level);
void log_text(int level, const char* format, ...);

inline const char* loggable(const std::string& text) { return text.c_str(); }
template <class T, std::enable_if_t<!std::is_class_v<T>, int> = 0>
T loggable(T value)
{
    return value;
}
template <class... Values>
void log(int level, const std::string& format = "", const Values&... values)
{
    log_text(level, format.c_str(), loggable(values)...);
}

}  // namespace npusim::op

#define NPUSIM_LOG(level, ...) \
    (::npusim::op::logs(level) ? ::npusim::op::log(level __VA_OPT__(, ) __VA_ARGS__) : (void)0)

inline int32_t CheckLogLevel(int32_t, int32_t level) { return npusim::op::logs(level); }
#define AlogCheckDebugLevel CheckLogLevel
#define AlogRecord(module, type, level, ...) NPUSIM_LOG(level, __VA_ARGS__)
#define DlogRecord(module, level, ...) NPUSIM_LOG(level, __VA_ARGS__)
#define DlogSub(module, part, level, ...) NPUSIM_LOG(level, __VA_ARGS__)
#define OpLogSub(module, level, owner, ...) NPUSIM_LOG(level, __VA_ARGS__)
#define dlog_debug(module, ...) NPUSIM_LOG(DLOG_DEBUG, __VA_ARGS__)
#define dlog_info(module, ...) NPUSIM_LOG(DLOG_INFO, __VA_ARGS__)
#define dlog_warn(module, ...) NPUSIM_LOG(DLOG_WARN, __VA_ARGS__)
#define dlog_error(module, ...) NPUSIM_LOG(DLOG_ERROR, __VA_ARGS__)
#define ASC_CPU_LOG_DEBUG(...) NPUSIM_LOG(DLOG_DEBUG, __VA_ARGS__)
#define ASC_CPU_LOG_INFO(...) NPUSIM_LOG(DLOG_INFO, __VA_ARGS__)
#define ASC_CPU_LOG_WARNING(...) NPUSIM_LOG(DLOG_WARN, __VA_ARGS__)
#define ASC_CPU_LOG_ERROR(...) NPUSIM_LOG(DLOG_ERROR, __VA_ARGS__)
#define REPORT_INNER_ERR_MSG(code, ...) NPUSIM_LOG(DLOG_ERROR, __VA_ARGS__)
#define REPORT_INNER_ERROR REPORT_INNER_ERR_MSG
#define REPORT_CALL_ERROR REPORT_INNER_ERR_MSG

#endif
