-- Applies the same steps to a host container and to a plain table, and compares the two.

local function number(v) return type(v) == "number" and v or v == true and 1 or v and v.x end
local function less(a, b) return number(a) < number(b) end
local function point(n) return { x = n } end
local function same(n) return n end
local function word(n) return "k" .. n % 6 end

-- The host stores copies, so where a value would be in two places the table needs one too.
local function copy(t, v) return type(t) == "table" and type(v) == "table" and point(v.x) or v end

local array_steps = {
  function(t, v) t[#t + 1] = v end,
  function(t, v) table.insert(t, v) end,
  function(t, v, i) table.insert(t, i % (#t + 1) + 1, v) end,
  function(t) return table.remove(t) end,
  function(t, _, i) return table.remove(t, i % (#t + 1) + 1) end,
  function(t) if #t > 0 then t[#t] = nil end end,
  function(t) table.sort(t, less) end,
  function(t, v, i)
    if #t == 0 then return end
    local old = t[i % #t + 1]
    t[i % #t + 1] = v
    return old
  end,
  function(t, _, i, j)
    if #t == 0 then return end
    i, j = i % #t + 1, j % #t + 1
    t[i], t[j] = t[j], t[i]
  end,
  function(t, _, i, j)
    if #t == 0 then return end
    local first, to = i % #t + 1, j % #t + 1
    table.move(t, first, math.min(#t, first + #t - to), to)
    for k = 1, #t do t[k] = copy(t, t[k]) end
  end,
  function(t, v, i)
    if #t > 0 and type(v) == "table" then t[i % #t + 1].x = v.x end
  end,
  function(t, _, i) return t[i % (#t + 3) - 1] end,
}

local map_steps = {
  function(t, v, k) local old = t[k]; t[k] = v; return old end,
  function(t, v, k) t[k] = v end,
  function(t, _, k) local old = t[k]; t[k] = nil; return old end,
  function(t, _, k, l) t[k], t[l] = t[l], t[k] end,
  function(t, _, k, l) t[k] = copy(t, t[l]) end,
  function(t, v, k) if t[k] and type(v) == "table" then t[k].x = v.x end end,
  function(t, v)
    for k, old in pairs(t) do
      if number(old) < number(v) then t[k] = nil end
    end
  end,
}

local kinds = {
  numbers = { array_steps, same, same },
  queue = { array_steps, same, same },
  points = { array_steps, point, same },
  scores = { map_steps, same, word },
  places = { map_steps, point, function(n) return n % 6 end },
  tags = { map_steps, function() return true end, word },
}

local function compare(view, model)
  local count = 0
  for k, v in pairs(model) do
    count = count + 1
    assert(number(view[k]) == number(v), "an entry differs")
  end
  assert(#view == count, "the lengths differ")
  for k, v in pairs(view) do
    count = count - 1
    assert(number(model[k]) == number(v), "pairs gives a wrong entry")
  end
  assert(count == 0, "pairs gives too few or too many entries")
end

return function(store, field, steps)
  local operations, value, key = table.unpack(kinds[field])
  local view, model = store[field], {}
  for _, step in ipairs(steps) do
    local which, n, i, j = table.unpack(step)
    local operation = operations[which % #operations + 1]
    local got = operation(view, value(n), key(i), key(j))
    local expected = operation(model, value(n), key(i), key(j))
    assert(number(got) == number(expected), "the results differ")
    compare(view, model)
    if n % 7 == 0 then collectgarbage() end
  end
  compare(view, Bridge.ToTable(view))
end
