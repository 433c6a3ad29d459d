-- What a script can get wrong. Each mistake is an error, and none reaches freed memory.
local function raises(words, ...)
  local ok, why = pcall(...)
  assert(not ok and why:find(words, 1, true), why)
end

local function drop_box(world, y)
  local def, box = Host.BodyDef(), Host.PolygonShape()
  def.type, def.position.y = "dynamic", y
  box:SetAsBox(1, 1)
  local body = world:CreateBody(def)
  return body, body:CreateFixture(box, 1)
end

-- A destroyed body is released, and so are its fixture and that one's shape.
local world = Host.World(Host.Vec2(0, -10))
local body, fixture = drop_box(world, 0)
local shape = fixture:GetShape()
world:DestroyBody(body)
raises("Body.GetType", body.GetType, body)
raises("released", world.DestroyBody, world, body)
raises("released", fixture.GetBody, fixture)
raises("released", shape.GetChildCount, shape)

-- A position is a read-only copy, so that no write to it is lost.
body = drop_box(world, 0)
raises("read-only", function() body:GetPosition().y = 5 end)

-- The world keeps its listener. A contact is lent, and nothing in it can be destroyed meanwhile.
local kept, refusal
drop_box(world, 1)
world:SetContactListener(Host.Listener(function(contact)
  kept, refusal = contact, select(2, pcall(world.DestroyBody, world, body))
end))
collectgarbage()
world:Step(1 / 60, 6, 2)
raises("released", kept.GetFixtureA, kept)
assert(refusal:find("in use"), refusal)

-- A body keeps its world, and goes with it.
local worlds = setmetatable({ world }, { __mode = "v" })
world = nil
collectgarbage()
assert(worlds[1] and body:GetType() == Host.BodyType.dynamic)
body = nil
collectgarbage()
assert(not worlds[1])
print "no mistake did harm"
