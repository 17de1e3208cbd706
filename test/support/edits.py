"""Edits of a substrate's settings. Each is a function that changes them in place.

`which` picks objects: "scene", a prefab's name, a player's number (from 1), a component's name for
all that have one, or a tuple of those.
"""

from torchrl_envs_ext.meltingpot import catalogue


def edited(name, *edits, ascii_map=None):
    """Returns a stock config whose settings have another map, and then the edits in turn."""
    config = catalogue.get_config(name).unlock()
    build = config.lab2d_settings_builder
    if ascii_map is not None:
        if name.startswith("collaborative_cooking"):  # Its builder places objects by the map.
            config.layout.ascii_map = ascii_map
        else:
            edits = simulation(map=ascii_map), *edits

    def builder(*, roles, config):
        settings = plain(build(roles=roles, config=config))
        for edit in edits:
            edit(settings)
        return settings

    config.lab2d_settings_builder = builder
    return config


def plain(value):
    """Returns a deep copy in dicts and lists, in which no two places share a value."""
    if hasattr(value, "items"):
        return {key: plain(each) for key, each in value.items()}
    return [plain(each) for each in value] if isinstance(value, list | tuple) else value


def components(settings):
    """Yields the name and the arguments of each component in the settings."""
    simulation = settings["simulation"]
    objects = [*simulation.get("prefabs", {}).values(), *simulation.get("gameObjects", ())]
    for each in (*objects, simulation.get("scene", {})):
        for entry in each.get("components", ()):
            yield entry["component"], entry.setdefault("kwargs", {})


def arguments(**changes):
    """Returns an edit that changes components wherever they occur: Zapper={"beamLength": 1}."""

    def edit(settings):
        found = list(components(settings))
        assert changes.keys() <= {name for name, _ in found}, "no such component"
        for name, given in found:
            given.update(changes.get(name, {}))

    return edit


FACING_NORTH = arguments(Avatar={"randomizeInitialOrientation": False})


def owners(settings, which):
    """Returns the objects that `which` picks."""
    if isinstance(which, tuple):
        return [owner for each in which for owner in owners(settings, each)]
    found = settings["simulation"]
    named = {**found["prefabs"], "scene": found.get("scene", {})}
    objects = [*found["prefabs"].values(), *found.get("gameObjects", ()), named["scene"]]
    if isinstance(which, int):
        chosen = [each for each in objects if (kwargs(each, "Avatar") or {}).get("index") == which]
    elif which in named:
        chosen = [named[which]]
    else:
        chosen = [each for each in objects if kwargs(each, which) is not None]
    assert chosen, f"no object is or has {which!r}"
    return chosen


def kwargs(owner, component):
    """Returns the arguments of an object's first such component, or None."""
    entries = (each for each in owner.get("components", ()) if each["component"] == component)
    return next((each.setdefault("kwargs", {}) for each in entries), None)


# The game and its map.


def top(**changes):
    return lambda settings: settings.update(changes)


def simulation(**changes):
    return lambda settings: settings["simulation"].update(changes)


def legend(**meanings):
    """A list is a stack of prefabs in one cell."""
    cells = {k: stack(*v) if isinstance(v, list) else v for k, v in meanings.items()}
    return lambda settings: settings["simulation"]["charPrefabMap"].update(plain(cells))


def stack(*items):
    return {"type": "all", "list": list(items)}


def choice(*items):
    return {"type": "choice", "list": list(items)}


def numbered_starts(floor):
    """Makes a digit on the map the place where that player starts, facing north."""

    def edit(settings):
        for number in range(1, settings["numPlayers"] + 1):
            start = f"start{number}"
            copy_prefab("spawn_point", start)(settings)
            each_state(start, lambda state, start=start: state.update(groups=[start]))(settings)
            legend(**{str(number): [floor, start]})(settings)
            change(number, Avatar={"spawnGroup": start})(settings)
        FACING_NORTH(settings)

    return edit


# Objects.


def part(component, /, **given):
    return {"component": component, "kwargs": given}


def thing(name, states, *parts, position=(0, 0)):
    """Returns an object. `states` maps names to their configs, and starts with the initial one."""
    configs = [{"state": state, **config} for state, config in states.items()]
    manager = part("StateManager", initialState=next(iter(states)), stateConfigs=configs)
    return {"name": name, "components": [manager, part("Transform", position=position), *parts]}


def colours(**sprites):
    return part("Appearance", spriteNames=list(sprites), spriteRGBColors=list(sprites.values()))


def prefabs(*things):
    def edit(settings):
        settings["simulation"]["prefabs"].update({each["name"]: plain(each) for each in things})

    return edit


def copy_prefab(old, new):
    def edit(settings):
        found = settings["simulation"]["prefabs"]
        found[new] = plain(found[old])

    return edit


def listed(*things):
    return lambda s: s["simulation"].setdefault("gameObjects", []).extend(plain(things))


def stamina_bars(wanted):
    """They are most of a level's settings, and reading those is most of a short comparison."""

    def edit(settings):
        objects = settings["simulation"]["gameObjects"]
        objects[:] = [each for each in objects if wanted or "stamina_bar" not in each["name"]]

    return edit


def on_objects(which, edit_object):
    def edit(settings):
        for owner in owners(settings, which):
            edit_object(owner)

    return edit


def rename(which, name):
    return on_objects(which, lambda owner: owner.update(name=name))


# Components.


def change(which, /, **changes):
    """Changes some objects' arguments: change(2, Zapper={"beamLength": 1})."""

    def edit(owner):
        for component, given in changes.items():
            kwargs(owner, component).update(plain(given))

    return on_objects(which, edit)


def omit(component, *keys):
    """Leaves some arguments to their defaults."""
    return on_objects(component, lambda owner: [kwargs(owner, component).pop(key) for key in keys])


def beside(which, *parts):
    return on_objects(which, lambda owner: owner["components"].extend(plain(parts)))


def twice(component):
    return on_objects(
        component,
        lambda owner: owner["components"].append(part(component, **kwargs(owner, component))),
    )


def without(*components, of=None):
    """Removes components from the objects that `of` picks, or else from all."""

    def edit(owner):
        owner["components"] = [c for c in owner["components"] if c["component"] not in components]

    return on_objects(components if of is None else of, edit)


def report(component, *variables, shape=(), dtype="Doubles", name=None, **more):
    """Reports variables of an avatar's or the scene's component, under their own names."""
    metric = {"type": dtype, "shape": shape, "component": component, **more}
    metrics = [{"name": name or each, "variable": each, **metric} for each in variables]

    def edit(owner):
        kind = "Avatar" if kwargs(owner, "Avatar") else "Global"
        owner["components"].append(part(f"{kind}MetricReporter", metrics=plain(metrics)))

    return on_objects(component, edit)


def zapper(which="Avatar", **changes):
    """Gives avatars a Zapper, which their control "fireZap" sets off if they have one."""
    usual = {"cooldownTime": 2, "beamLength": 2, "beamRadius": 1, "framesTillRespawn": 3}
    rewards = {"penaltyForBeingZapped": 0, "rewardForZapping": 0}
    return beside(which, part("Zapper", **usual | rewards | changes))


def _wait_while_alive(avatar):
    kwargs(avatar, "Avatar")["waitState"] = kwargs(avatar, "Avatar")["aliveState"]


UNPAID = on_objects("Avatar", _wait_while_alive)  # A player who waits gets no rewards.


def control_spec(control, **spec):
    """Changes or adds a control of the avatars."""

    def edit(owner):
        given = kwargs(owner, "Avatar")
        old = given["actionSpec"].get(control, {"default": 0, "min": 0, "max": 1})
        given["actionSpec"][control] = old | spec
        given["actionOrder"] = list(dict.fromkeys([*given["actionOrder"], control]))

    return on_objects("Avatar", edit)


# States.


def on_states(which, edit_manager):
    """Calls a function on the arguments of some objects' StateManager."""
    return on_objects(which, lambda owner: edit_manager(kwargs(owner, "StateManager")))


def each_state(which, edit_state):
    return on_states(which, lambda manager: [edit_state(each) for each in manager["stateConfigs"]])


def states_of(which, /, **changes):
    """Changes or adds states. None removes a state, or one of its keys."""

    def edit(manager):
        states = {config["state"]: config for config in manager["stateConfigs"]}
        for state, given in changes.items():
            states[state] = None if given is None else states.get(state, {"state": state}) | given
        manager["stateConfigs"] = [
            {key: value for key, value in config.items() if value is not None}
            for config in states.values()
            if config
        ]

    return on_states(which, edit)
