---@meta _
-- What lua-bridge gives every script, whatever the host.

--- The table of one of the host's types, such as `Host.Actor`.
---@class Bridge.Type

--- The same, as a parameter. The language server takes a type with a constructor for a function.
---@alias Bridge.AnyType Bridge.Type|function

--- A value of one of the host's structs, or a view of one. `pairs` gives its fields in order.
---@class Bridge.Struct

--- One of the host's objects.
---@class Bridge.Object
local Object = {}

--- Whether the object is still alive. Never raises.
---@return boolean
function Object:IsValid() end

--- Whether the object's class is `class`, or derives from it.
---@param class Bridge.AnyType
---@return boolean
function Object:IsA(class) end

--- The table of the object's class.
---@return Bridge.Type
function Object:GetClass() end

--- A table of functions that objects can be bound to.
---@class Bridge.Module
---@field Super any The parent module. Write `M.Super`; `self.Super` raises.
---@field __reloaded? fun(self: any) Runs on each live instance after a reload of the module or a parent.

--- The table that stands for a bound object. It passes wherever the object does.
---@class Bridge.Instance : Bridge.Object, Bridge.Module
---@field Object Bridge.Object The userdata. Calls on it dispatch, as the host's do.
---@field Overridden any The native bodies, as in `self.Overridden.F(self, ...)`.

--- What a listener or task belongs to. It is held weakly, and its death ends them.
---@alias Bridge.Owner Bridge.Object|table

--- A listener's place in a delegate. It can be a `<close>` variable; dropping it changes nothing.
---@class Bridge.Subscription
local Subscription = {}

--- Removes the listener.
function Subscription:Cancel() end

--- What every multicast delegate has, whatever its parameters.
---@class Bridge.Multicast
local Multicast = {}

--- Removes every listener.
function Multicast:Clear() end

--- Whether there is a live listener.
---@return boolean
function Multicast:IsBound() end

--- What every single delegate has, whatever its parameters.
---@class Bridge.Delegate
local Delegate = {}

--- Removes the listener.
function Delegate:Unbind() end

--- Whether there is a live listener.
---@return boolean
function Delegate:IsBound() end

--- A coroutine that the bridge runs.
---@class Bridge.Task
local Task = {}

--- Closes the coroutine, so that its `<close>` variables run.
function Task:Cancel() end

--- Whether the task has returned, failed or been cancelled.
---@return boolean
function Task:IsDone() end

--- Keeps an object from the host's collector, until `Bridge.Unref`, the end of a `<close>`
--- variable's scope, or its own collection.
---@class Bridge.Pin

--- Counts of what the bridge holds.
---@class Bridge.Stats
---@field refs integer Registry references.
---@field instances integer
---@field listeners integer
---@field tasks integer
---@field pins integer

--- What a reload did, by the names of the module's fields and locals.
---@class Bridge.ReloadReport
---@field added string[]
---@field replaced string[]
---@field removed string[]
---@field changed string[]
---@field kept string[]

--- The bridge's own functions.
---@class Bridge
Bridge = {}

--- Makes a module.
---@param parent? string|table The parent module, or its name.
---@return any
---@nodiscard
function Bridge.Class(parent) end

Class = Bridge.Class

--- Binds an object to a module, and runs its `Initialize(init)`. Raises if it is bound already.
---@param object Bridge.Object
---@param module string
---@param init? any
---@return any instance
function Bridge.Bind(object, module, init) end

--- Runs the module's `Deinitialize`, and ends the binding.
---@param object Bridge.Object
function Bridge.Unbind(object) end

--- Calls a function by name through the host's dispatch, so that an override runs.
---@param object Bridge.Object
---@param name string
---@param ... any
---@return any ...
function Bridge.Call(object, name, ...) end

--- Whether a value is a live object or instance. Never raises.
---@param value any
---@return boolean
function Bridge.IsValid(value) end

--- Pins an object against the host's collector.
---@param object Bridge.Object
---@return Bridge.Pin
---@nodiscard
function Bridge.Ref(object) end

--- Ends a pin. Ending one twice is harmless.
---@param pin Bridge.Pin
function Bridge.Unref(pin) end

--- Takes a deep snapshot of a struct, container or table, as plain tables. Objects stay as they are.
---@param value Bridge.Struct|table
---@return table
---@nodiscard
function Bridge.ToTable(value) end

--- Turns a value into a string, with all that it holds. Raises if that includes a closure or the like.
---@param value any
---@return string
---@nodiscard
function Bridge.Save(value) end

--- Makes a new copy of the value that `Bridge.Save` got. Raises if the string is damaged.
---@param save string
---@return any
---@nodiscard
function Bridge.Restore(save) end

--- Adds methods to a class or struct of the host. Raises if the host already uses one of the names.
---@param type Bridge.AnyType
---@param functions table<string, function>
function Bridge.Extend(type, functions) end

--- Counts what the bridge holds.
---@return Bridge.Stats
---@nodiscard
function Bridge.Stats() end

--- Runs `body(...)` in a coroutine until it first waits. With an owner, it ends when that dies.
---@param body async fun(...: any): ...: any
---@param ... any
---@return Bridge.Task
---@overload fun(owner: Bridge.Owner, body: (async fun(...: any): ...: any), ...: any): Bridge.Task
function Bridge.Task(body, ...) end

--- Loads a module's source again, and merges it into the running module.
---@param name string
---@return Bridge.ReloadReport
function Bridge.Reload(name) end
