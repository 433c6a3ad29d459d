-- The scripts of the benchmarks, the same for every contender.
--
-- Globals from the host. A scenario reads only those that it needs, when it runs.
--   nop()
--   add(a, b), dynamic_add(a, b), c_api_add(a, b)   the sum of two integers
--   vec(x, y, z)     a new struct of three floats, which has a + b and a * number
--   echo(text)       the same text, pushed anew from its bytes
--   sum_diff(a, b)   a + b and a - b
--   count(n)         adds n to a captured total, and returns it
--   refuse()         fails with "refused"
--   wait()           latent; the host completes it with 1
--   obj              has the integer property hp, and heal(n), which adds to it and returns it
--   derived          inherits hp and heal from three classes up; each class has 50 members
--   instance         the instance of an object like obj, bound to host.Ticker
--   body             has the struct property location, with the floats x, y and z

-- Script-side scenarios. Each takes an iteration count and checks its result.
local scenarios = {}

local function call_add(f, n)
  local sum = 0
  for _ = 1, n do sum = f(sum, 1) end
  assert(sum == n)
end

local function call_heal(o, n)
  o.hp = 0
  for _ = 1, n do o:heal(1) end
  assert(o.hp == n)
end

function scenarios.empty_call(n)
  local f = nop
  for i = 1, n do f(i, 1) end
end

function scenarios.static_call(n) call_add(add, n) end
function scenarios.dynamic_call(n) call_add(dynamic_add, n) end
function scenarios.c_api_call(n) call_add(c_api_add, n) end

function scenarios.method_call(n) call_heal(obj, n) end
function scenarios.inherited_method(n) call_heal(derived, n) end
function scenarios.instance_method(n) call_heal(instance, n) end

function scenarios.property_get(n)
  local o, sum = obj, 0
  o.hp = 1
  for _ = 1, n do sum = sum + o.hp end
  assert(sum == n)
end

function scenarios.property_set(n)
  local o = obj
  for i = 1, n do o.hp = i end
  assert(o.hp == n)
end

function scenarios.new_struct(n)
  local f, last = vec, nil
  for _ = 1, n do last = f(1.0, 2.0, 3.0) end
  assert(last)
end

function scenarios.struct_add(n)
  local a, sum = vec(1.0, 2.0, 3.0), nil
  for _ = 1, n do sum = a + a end
  assert(sum.z == 6)
end

function scenarios.struct_math(n)
  local p, v, dt = vec(0.0, 0.0, 0.0), vec(4.0, 8.0, 12.0), 0.25
  for _ = 1, n do p = p + v * dt end
  assert(p.x == n and p.y == 2 * n and p.z == 3 * n)
end

function scenarios.string_call(n)
  local f, text = echo, "sixteen bytes ok"
  for _ = 1, n do text = f(text) end
  assert(text == "sixteen bytes ok")
end

function scenarios.multi_return(n)
  local f, sum, difference = sum_diff, 0, nil
  for _ = 1, n do sum, difference = f(sum, 1) end
  assert(sum == n and difference == n - 2)
end

function scenarios.closure_call(n)
  local f = count
  local before = f(0)
  for _ = 1, n do f(1) end
  assert(f(0) == before + n)
end

function scenarios.view_set(n)
  local o = body
  for i = 1, n do o.location.x = i end
  assert(o.location.x == n)
end

function scenarios.error_call(n)
  local f, pcall, ok, message = refuse, pcall, nil, nil
  for _ = 1, n do
    ok, message = pcall(f)
    if ok then break end
  end
  assert(not ok and tostring(message):find("refused", 1, true))
end

-- What the host-side scenarios work on.
local host = {}
local total = 0

-- Asserts that Tick, the listeners and task have added up n since the last check.
function host.check_total(n)
  assert(total == n)
  total = 0
end

-- host_calls_lua
function host.add(a, b) return a + b end

-- table_get, table_get_str, table_set_str
host.record = { value = 1 }

-- The module of override_dispatch and scale_*. The host passes a dt of 1.0.
host.Ticker = {}
function host.Ticker:Tick(dt) total = total + dt end

-- broadcast. The host passes an amount of 1.
host.listeners = {}
for i = 1, 8 do
  host.listeners[i] = function(amount) total = total + amount end
end

-- The coroutine of task_switch.
function host.task(n)
  local f = wait
  for _ = 1, n do
    local result = f()
    total = total + result
  end
end

return { scenarios = scenarios, host = host }
