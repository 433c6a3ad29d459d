-- Modules leave the state as it was, and each other alone.
local check = require "check"

local function keys(table_)
  local all = {}
  for key, value in pairs(table_) do all[#all + 1] = tostring(key) .. "=" .. tostring(value) end
  table.sort(all)
  return table.concat(all, " ")
end
local function snapshot() return keys(_G) .. keys(package) .. keys(package.searchers) .. keys(debug) .. keys(os) end

local before = snapshot()
local edges, versions = require "edges", require "versions"

check.case("no global, library or searcher changes", function() check.equal(snapshot(), before) end)

check.case("each has its own types, and refuses the other's", function()
  check.equal(edges.Noisy(""):shout(), "")
  check.equal(tostring(versions.Version "1.2.3"), "1.2.3")
  check.equal(edges.Version, nil)
  check.raises(function() versions.Package(edges.Noisy "") end, "argument #1", "Version")
  check.raises(function() edges.destroy(versions.Package(versions.Version "1.0.0")) end, "argument #1", "Noisy")
  check.raises(function() edges.destroy(io.stdout) end, "argument #1", "Noisy")
end)

check.case("calls and errors pass through both, also in an older coroutine", function()
  coroutine.wrap(function()
    local package = versions.Package(versions.Version "1.0.0")
    local heard
    package.on_release:Add(function(name) edges.call(function() heard = name end) end)
    edges.call(function() package:release() end)
    check.equal(heard, "1.0.0")
    check.raises(function() edges.call(function() versions.Version "one" end) end, "Version", "major")
  end)()
end)

check.case("a second require gives the same table", function()
  package.loaded.edges = nil
  check.equal(require "edges", edges)
  check.raises(function() require "edges.failing" end, "open as 'edges'")
end)

check.case("a panic is an error, and is then forgotten", function()
  check.raises(edges.explode, "panicked: boom")
  check.raises(function() edges.call(function() pcall(edges.explode) end) end, "panicked: boom")
  edges.call(function() end)
end)

check.case("endless recursion is an error", function()
  local function again() edges.call(again) end
  check.raises(again, "stack overflow")
end)

check.case("what needs our VM is refused", function()
  for _, what in ipairs { "env", "time limit", "cancel", "reload", "source" } do
    check.raises(function() edges.attempt(what) end, "needs lua-bridge's own VM")
  end
  edges.attempt "memory limit"
  check.equal(#("x"):rep(1000), 1000)
end)

check.case("deferred work is done by the next call", function()
  local message
  local task = edges.Bridge.Task(function() message = select(2, pcall(edges.wait)) end)
  edges.drop_completion()
  check.equal(task:IsDone(), true)
  check.mentions(message, "dropped")
end)

check.case("the collector feels what objects hold", function()
  local most, kept = 0, {}
  for i = 1, 50 do kept[i] = edges.Noisy("", 1 << 20) end
  kept = nil
  collectgarbage()
  collectgarbage()
  for _ = 1, 100 do
    edges.Noisy("", 1 << 20)
    most = math.max(most, edges.used_memory())
  end
  assert(most > 1 << 19 and most < 20 << 20, most)
end)
