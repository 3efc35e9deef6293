// What the host program tells Python, as JSON.
#ifndef NPUSIM_OP_FACTS_H
#define NPUSIM_OP_FACTS_H

namespace npusim::op {

struct Json {
    Json() = default;
    Json(const char* given);
    Json(const std::string& given) : Json(given.c_str()) {}
    Json(double given);
    Json(bool given) : text(given ? "true" : "false") {}
    template <class T, std::enable_if_t<std::is_integral_v<T> || std::is_enum_v<T>, int> = 0>
    Json(T given) : text(std::is_unsigned_v<T> ? std::to_string(uint64_t(given)) : std::to_string(int64_t(given)))
    {
    }
    template <class T>
    Json(const std::vector<T>& items) : text("[")
    {
        for (const T& item : items) {
            text += (text.size() > 1 ? "," : "") + Json(item).text;
        }
        text += "]";
    }
    Json(const std::map<std::string, Json>& facts);

    std::string text = "null";
};
using Facts = std::map<std::string, Json>;

// The base of a builder, whose setters each note one fact and return the builder.
template <class Self>
struct Builder {
    Self& npusim_note(const char* key, const Json& value)
    {
        npusim_facts[key] = value;
        return static_cast<Self&>(*this);
    }
    Facts npusim_facts;
};

// Builders by name, in the order of their first mention.
template <class Item>
struct Named {
    Item& operator[](const char* name)
    {
        for (auto& [known, item] : items) {
            if (known == name) {
                return item;
            }
        }
        return items.emplace_back(name, Item(name)).second;
    }
    Json json() const
    {
        std::vector<Json> all;
        for (const auto& entry : items) {
            all.emplace_back(entry.second.npusim_facts);
        }
        return all;
    }
    std::list<std::pair<std::string, Item>> items;
};

}  // namespace npusim::op

#define NPUSIM_JOINED(first, second) first##second
#define NPUSIM_JOIN(first, second) NPUSIM_JOINED(first, second)
#define NPUSIM_FRESH_NAME NPUSIM_JOIN(npusim_registered_, __COUNTER__)

// A setter whose value matters only to the graph engine or to CANN's build.
#define NPUSIM_IGNORED(name)     \
    template <class... Values>   \
    auto& name(const Values&...) \
    {                            \
        return *this;            \
    }

#endif
