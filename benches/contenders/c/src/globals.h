/* The C contender's binding: the globals that workloads.lua asks of its host. */
#ifndef GLOBALS_H
#define GLOBALS_H

#include <stdbool.h>

#include "lua.h"

typedef struct { lua_Integer hp; } Actor;
typedef struct { double x, y, z; } Vec3;
typedef struct { Vec3 location; } Body;

/* What the globals point at. It must outlive their state. */
typedef struct {
  Actor obj, derived, instance;
  Body body;
  lua_Integer count;
  bool waiting; /* A coroutine is suspended in wait(). */
  int actor_metatable, instance_metatable; /* Registry refs. */
} Host;

/* Sets the globals. Pops the module that instances are bound to. */
void install_globals(lua_State *L, Host *host);

/* Makes the functions check against this state's metatables; one state is in use at a time. */
void select_state(lua_State *L);

/* Pushes a new instance of `actor`. Storing NULL through the result releases the object. */
Actor **push_instance(lua_State *L, const Host *host, Actor *actor);

#endif
