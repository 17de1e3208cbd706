"""`torchrl-envs describe`."""

from __future__ import annotations

import argparse
import collections
import json
import textwrap
from typing import Any

from torchrl_envs_ext.cli import simulators
from torchrl_envs_ext.cli._table import print_table

_LOOKS = ("AdditionalSprites", "Appearance", "StateManager", "Transform")
_WIDEST = 48


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="a Melting Pot substrate or scenario")
    parser.add_argument(
        "--all", action="store_true", help=f"also list {', '.join(_LOOKS)}, which are long"
    )
    parser.add_argument("--json", action="store_true", help="print JSON, with nothing cut short")


def facts_of(name: str, with_looks: bool = False) -> dict[str, Any]:
    from torchrl_envs_ext.meltingpot.blueprints import make_blueprint
    from torchrl_envs_ext.meltingpot.scenarios import catalogue

    game = simulators.find_meltingpot(name)
    substrate, roles = game.name, None
    if game.simulator == "scenario":
        scenario = catalogue.get_config(game.name)
        substrate, roles = scenario.substrate, scenario.roles
    blueprint = make_blueprint(substrate, roles=roles)
    arguments = [a for a in _arguments(blueprint) if with_looks or a["component"] not in _LOOKS]
    return {
        "name": game.name,
        "roles": blueprint.roles,
        "ascii_map": blueprint.settings(0).ascii_map,
        "map_legend": blueprint.map_legend,
        "objects": {
            name: {"most": kind.most, "states": kind.states}
            for name, kind in blueprint.kinds.items()
        },
        "arguments": arguments,
    }


def run(args: argparse.Namespace) -> None:
    facts = facts_of(args.name, args.all)
    if args.json:
        return print(json.dumps(facts, indent=2, default=_plain))
    counts = collections.Counter(facts["roles"])
    print(f"{facts['name']}: {', '.join(f'{count} {role}' for role, count in counts.items())}")
    print(f"\n{facts['ascii_map']}\n")
    print_table(["character", "is"], [(repr(k), name) for k, name in facts["map_legend"].items()])
    print()
    kinds = [(k, v["most"], _cut(", ".join(v["states"]))) for k, v in facts["objects"].items()]
    print_table(["kind", "at most", "states"], kinds)
    print()
    rows = [
        (each["component"], each["argument"], _cut(_shown(each)), _cut(", ".join(each["in"])))
        for each in facts["arguments"]
    ]
    return print_table(["component", "argument", "value", "in"], rows)


def _arguments(blueprint: Any) -> list[dict[str, Any]]:
    """Lists each argument's different values, and who has them."""
    from torchrl_envs_ext.meltingpot.blueprints import config_of
    from torchrl_envs_ext.meltingpot.stock import components
    from torchrl_envs_ext.meltingpot.stock.seeding import seeded_globals

    config, script = config_of(blueprint.folder or blueprint.name), blueprint.settings(0).script()
    with seeded_globals(0):
        settings = config.lab2d_settings_builder(roles=blueprint.roles, config=config)
    found: dict[tuple[str, str], dict[str, Any]] = {}
    for owner, _, entry in components.instances(settings["simulation"]):
        component, given = entry["component"], entry.get("kwargs", {})
        defaults = components.declared_arguments(script, component)
        for name in {**given, **defaults}:
            blank = {"component": component, "argument": name, "values": [], "in": []}
            row = found.setdefault((component, name), {**blank, "default": defaults.get(name)})
            if name in given:
                row["values"].append(json.dumps(given[name], default=_plain))
            row["in"].append(owner)
    for row in found.values():
        row["values"] = [json.loads(text) for text in dict.fromkeys(row["values"])]
        row["in"] = list(dict.fromkeys(row["in"]))
    return [found[key] for key in sorted(found)]


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else dict(value)


def _shown(argument: dict[str, Any]) -> str:
    if argument["values"]:
        return "; ".join(map(repr, argument["values"]))
    return "(none)" if argument["default"] is None else f"{argument['default']} (default)"


def _cut(text: str) -> str:
    return textwrap.shorten(text, _WIDEST, placeholder=" ...")
