-- Where `require` looks, and which sources it takes.
local check = require "check"
local case, equal, raises = check.strict, check.equal, check.raises
local World = Host.World

case("preload comes first, then the host's loaders, then the folder", function()
  local function fresh()
    package.loaded["disk.plain"] = nil
    return (require "disk.plain").from
  end
  equal(fresh(), "the folder")
  World.SetSource("disk.plain", "return { from = 'the loader' }")
  equal(fresh(), "the loader")
  package.preload["disk.plain"] = function() return { from = "preload" } end
  equal(fresh(), "preload")
end)

case("require keeps Lua's semantics", function()
  World.SetSource("Once", "loads = (loads or 0) + 1; return { name = ... }")
  equal(require "Once", require "Once")
  equal(loads, 1)
  equal(package.loaded.Once.name, "Once")
  World.SetSource("Silent", "")
  equal(require "Silent", true)
  World.SetSource("Stored", "package.loaded[...] = 'stored'")
  equal(require "Stored", "stored")
  World.SetSource("Retry", "error('first try')")
  raises(function() require "Retry" end, "Retry.lua:1", "first try")
  equal(package.loaded.Retry, nil)
  World.SetSource("Retry", "return 2")
  equal(require "Retry", 2)
  raises(function() require "no.such" end, "module 'no.such' not found")
end)

case("files load as editors save them", function()
  raises(function() require "disk.saved" end, "saved.lua:3", "here")
  raises(function() require "disk.wide" end, "UTF-16")
  World.SetSource("BigEndian", "\254\255\0r\0e\0t")
  raises(function() require "BigEndian" end, "UTF-16")
end)

case("bytecode is refused", function()
  local bytecode = string.dump(function() return 1 end)
  equal(load(bytecode), nil)
  equal(load(bytecode, "dumped", "b"), nil)
  World.SetSource("Compiled", bytecode)
  raises(function() require "Compiled" end, "Compiled")
end)
