--- Misbehaves in three ways, none of which harms the other tenants.
---@param request Host.Request
function quote(request)
  if request.item == "tea" then
    while true do end
  elseif request.item == "kettle" then
    return ("x"):rep(1 << 30)
  end
  usage.lookups = 0
end
