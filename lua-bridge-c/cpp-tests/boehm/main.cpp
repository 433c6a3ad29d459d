// A host whose objects belong to the Boehm collector, and cycles that pass through both heaps.
#include <gc/gc.h>
#include <gc/gc_mark.h>

#include <iostream>
#include <lua_bridge.hpp>

struct Node {
    Node *next = nullptr;
    int value = 0;
};

// The nodes that scripts know. Lua's heap and this list are invisible to Boehm's collector.
static std::vector<Node *> known;
// What it does see: the host's own roots, and what Lua is found to reach.
static Node *root;
static Node *held_by_lua[1000];

static Node *new_node(lb::Lua &lua, std::optional<std::string> module) {
    Node *node = known.emplace_back(new (GC_MALLOC(sizeof(Node))) Node);
    lua.expose(*node, {module ? module->c_str() : nullptr, {}, LB_SHARED});
    return node;
}

static void collect(const lb::Lua &lua) {
    // A finalizer would free nodes before the trace has ended, so this one only notes them.
    static std::set<Node *> unmarked;
    size_t count = 0;
    std::set<Node *> marked;
    lua.trace<Node>([&](const std::vector<Node *> &from_lua) {
        for (Node *node : from_lua) held_by_lua[count++] = node;
        for (Node *node : known) {
            GC_register_finalizer_no_order(node, [](void *it, void *) { unmarked.insert(static_cast<Node *>(it)); }, nullptr, nullptr, nullptr);
        }
        unmarked.clear();
        GC_gcollect();
        GC_invoke_finalizers();
        std::vector<Node *> newly;
        for (Node *node : known) {
            if (!unmarked.count(node) && marked.insert(node).second) newly.push_back(node);
        }
        return newly;
    });
    for (Node *node : unmarked) lua.release(*node);
    known.assign(marked.begin(), marked.end());
    std::fill_n(held_by_lua, count, nullptr);
    lua.collect_garbage();
}

int main() {
    GC_set_java_finalization(1);
    GC_set_finalize_on_demand(1);
    GC_INIT();
    // Boehm's collector scans the stack, so scripts must stay on it.
    const lb::Env env(lb::Config().flags(LB_STAY_ON_STACK));
    lb::Class<Node>(env, "Node").factory(new_node).field("value", &Node::value).slot("data").multicast<>("OnPing")
        .method("Link", [](Node &self, Node *next) { self.next = next; })
        .method("Next", [](Node &self) { return self.next; }, lb::lasting)
        .method("Root", [](Node &self) { root = &self; }).define();
    env.set_source("Self", "return { Initialize = function(self) self.me = self end }");
    env.exec(R"(
        local ties = {
          function(back) local node = Host.Node "Self"; node.back = back; return node end,
          function(back) local node = Host.Node(); node.data = { back, node }; return node end,
          function(back) local node = Host.Node(); node.OnPing:Add(function() return back, node end); return node end,
        }
        -- The first points to the second in the host's heap, and the second back in Lua's.
        local function cycle(number)
          local first = Host.Node()
          first.value = number
          first:Link(ties[number % 3 + 1](first))
          return first
        end
        for number = 1, 100 do cycle(number) end
        held = cycle(1):Next()
        cycle(4):Next():Root())");
    collect(env);
    // It is a conservative collector: a stale word may keep a cycle or two.
    const size_t left = known.size();
    std::cout << left << " of 204 nodes are left\n";
    env.set_global("root", root);
    env.exec("assert(held.data[1].value == 1 and root.data[1].value == 4 and root.data[1]:Next() == root)");
    return left < 4 || left > 10;
}
