-- Views of structs and containers.
local check = require "check"
local case, equal, raises = check.strict, check.equal, check.raises
local World, Actor, Vec3 = Host.World, Host.Actor, Host.Vec3

local function walker(...)
  local a = World.Spawn(Actor)
  for i, x in ipairs { ... } do a.Path[i] = { X = x } end
  return a
end

local function xs(points)
  local all = {}
  for i, point in ipairs(points) do all[i] = math.tointeger(point.X) end
  return table.concat(all, " ")
end

case("a place gives the same view while that is alive", function()
  local a = walker(1, 2)
  local location, path, point, stats, tags = a.Location, a.Path, a.Path[2], a.Stats, a.Tags
  check.collect()
  assert(rawequal(a.Location, location) and rawequal(a.Path, path) and rawequal(a.Path[2], point))
  assert(rawequal(a.Stats, stats) and rawequal(a.Tags, tags))
  assert(not rawequal(a.Path[1], point) and not rawequal(walker().Location, location))
end)

case("a view follows its element when the storage moves", function()
  local a = walker(1)
  local first = a.Path[1]
  for i = 2, 1000 do a.Path[i] = Vec3(i) end
  first.X = 7
  equal(a.Path[1].X, 7)
end)

case("assignment, Copy and ToTable copy", function()
  local a, v = walker(1), Vec3(1)
  a.Location, a.Path[2] = v, v
  v.X = 2
  equal(a.Location.X + a.Path[2].X, 2)
  local copy = v:Copy()
  copy.X = 3
  equal(v.X, 2)
  a.Stats.armor, a.Tags.boss = 3, true
  local path, location = Bridge.ToTable(a.Path), Bridge.ToTable(a.Location)
  local stats, tags, snapshot = Bridge.ToTable(a.Stats), Bridge.ToTable(a.Tags), a.Location:Copy()
  World.Destroy(a)
  equal(type(path[1]), "table")
  equal(xs(path), "1 1")
  equal(rawget(location, "X") + rawget(location, "Z") + snapshot.X, 2)
  equal(next(stats), "armor")
  equal(stats.armor, 3)
  equal(tags.boss, true)
  equal(Bridge.ToTable(v).X, 2)
  raises(function() Bridge.ToTable(1) end, "expected")
end)

case("assigning to a place detaches its view", function()
  local a = walker(1, 2)
  a.Location.X = 1
  local location, second = a.Location, a.Path[2]
  a.Location, a.Path[2] = Vec3(5), Vec3(6)
  equal(xs { location, second }, "1 2")
  location.X, second.X = 8, 9
  equal(xs { a.Location, a.Path[2] }, "5 6")
  World.Destroy(a)
  equal(xs { location, second }, "8 9")
end)

case("assigning a container detaches it with its elements", function()
  local a = walker(1, 2)
  a.Stats.armor, a.Tags.boss = 1, true
  local path, first, stats, tags = a.Path, a.Path[1], a.Stats, a.Tags
  a.Path, a.Stats, a.Tags = { Vec3(9) }, {}, {}
  equal(xs(path), "1 2")
  first.X = 5
  equal(xs(path), "5 2")
  equal(xs(a.Path), "9")
  assert(stats.armor == 1 and tags.boss and #a.Stats + #a.Tags == 0)
end)

case("an element's view survives when only it was held", function()
  local a, box = walker(1), {}
  check.apart(function() box.first = a.Path[1] end)
  check.collect()
  a.Path = {}
  equal(box.first.X, 1)
end)

case("removing a place detaches its view", function()
  local a = walker(1, 2, 3)
  local second, last = a.Path[2], a.Path[3]
  a.Path[3] = nil
  table.remove(a.Path, 1)
  equal(xs { second, last }, "2 3")
  second.X = 9
  equal(xs(a.Path), "2")
end)

case("swaps leave what they would in tables", function()
  local a, b = walker(1, 2, 3), walker(4)
  a.Path[1], a.Path[3] = a.Path[3], a.Path[1]
  equal(xs(a.Path), "3 2 1")
  a.Location.X, b.Location.X = 1, 2
  a.Location, b.Location = b.Location, a.Location
  equal(xs { a.Location, b.Location }, "2 1")
  a.Path, b.Path = b.Path, a.Path
  equal(xs(a.Path) .. " / " .. xs(b.Path), "4 / 3 2 1")
end)

case("the table library leaves what it would in tables", function()
  math.randomseed(7)
  local path, model = walker().Path, {}
  for step = 1, 600 do
    local action, size = math.random(6), #model
    local i, j = math.random(size + 1), math.random(math.max(size, 1))
    local sign = math.random(0, 1) * 2 - 1
    for _, list in ipairs { path, model } do
      if action <= 2 or size == 0 then
        table.insert(list, i, Vec3(step))
      elseif action == 3 then
        table.remove(list, j)
      elseif action == 4 then
        table.sort(list, function(p, q) return p.X * sign < q.X * sign end)
      elseif action == 5 then
        list[1], list[j] = list[j], list[1]
      else
        table.move(list, j, size, 1)
      end
    end
    equal(xs(path), xs(model))
  end
  equal(xs { table.unpack(path) }, xs(model))
end)

case("assigning a view to its own place does nothing", function()
  local a = walker(1)
  local location, path, first = a.Location, a.Path, a.Path[1]
  a.Location, a.Path, a.Path[1] = location, path, first
  location.X, first.X = 4, 5
  equal(xs { a:GetLocation(), a.Path[1] }, "4 5")
  assert(rawequal(a.Path, path))
end)

case("the host's changes show through", function()
  local a = walker(1, 2)
  local path, second = a.Path, a.Path[2]
  a:ClearPath()
  equal(#path, 0)
  raises(function() return second.X end)
  raises(function() second.X = 1 end)
  raises(function() a:SetLocation(second) end)
end)

case("structs compare by value, and have only what is declared", function()
  local a, v = walker(1), Vec3(1)
  assert(v == Vec3(1) and v == a.Path[1] and v ~= Vec3(1, 1) and v ~= Host.Simd() and v ~= a)
  equal(a.Path[1] + a.Path[1] * 2, Vec3(3))
  equal(a.Path[1]:Length(), 1)
  raises(function() v.W = 1 end, "unknown", "W")
  raises(function() return a.Location.W end, "unknown", "W")
  raises(function() return v - v end)
  raises(function() return v < v end)
  raises(function() return 2 * v end, "expected")
end)

case("an array grows and shrinks only at its end", function()
  local path = walker(1, 2).Path
  for _, index in ipairs { 0, -1, 3, math.maxinteger, math.mininteger } do equal(path[index], nil) end
  for _, index in ipairs { 0, -1, 4, math.maxinteger, 1.5, 0 / 0, "1", "X", true } do
    raises(function() path[index] = Vec3() end, "out of range")
  end
  raises(function() path[1] = nil end)
  path[#path + 1] = Vec3(3)
  equal(path[3.0].X, 3)
  local seen = {}
  for i, point in pairs(path) do seen[i] = point end
  equal(xs(seen), "1 2 3")
  path[#path] = nil
  equal(xs(path), "1 2")
end)

case("containers have no methods", function()
  local a = walker(1)
  for _, name in ipairs { "Copy", "Add", "Length", "insert" } do
    equal(a.Path[name], nil)
    equal(a.Stats[name], nil)
    equal(a.Tags[name], nil)
  end
  a.Stats.Copy = 1
  equal(a.Stats.Copy, 1)
end)

case("maps and sets count, list and remove", function()
  local a = walker()
  for i = 1, 50 do a.Stats["k" .. i], a.Tags["k" .. i] = i, true end
  a.Stats.k1, a.Stats.absent, a.Tags.k1, a.Tags.k2, a.Tags.absent = 101, nil, nil, true, nil
  equal(#a.Stats, 50)
  equal(#a.Tags, 49)
  local sum, tags = 0, 0
  for key, value in pairs(a.Stats) do
    sum, a.Stats[key] = sum + value, nil
  end
  for key, value in pairs(a.Tags) do
    equal(value, true)
    tags, a.Tags[key] = tags + 1, nil
  end
  equal(sum, 1375)
  equal(tags, 49)
  equal(#a.Stats + #a.Tags, 0)
  raises(function() a.Stats[1] = 1 end, "expected")
  raises(function() a.Tags["\255"] = true end, "UTF-8")
end)
