// Shows any GObject to scripts, with no code for any one class.
//
// A class is `Host.GListStore`, the property "item-type" is `object.item_type`, and the signal
// "items-changed" is the multicast `object.on_items_changed`. Use it on the env's thread only.
#ifndef GOBJECT_BRIDGE_H
#define GOBJECT_BRIDGE_H

#include <glib-object.h>
#include <lua_bridge.h>

typedef struct GObjectBridge GObjectBridge;

// Makes GLib's types known to an env, which owns the bridge.
lb_status gobject_bridge_new(lb_env *env, GObjectBridge **bridge);

// Gives the value for an object, or nil for NULL. Lua has a reference for as long as it holds it.
lb_status gobject_bridge_wrap(GObjectBridge *bridge, gpointer object, lb_value *value);

#endif
