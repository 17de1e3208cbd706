"""Writes a page for each substrate, gallery.md and scores.md, from the games and their agents."""

import argparse
import collections
import fnmatch
import functools
import itertools
import re
import statistics
import textwrap
import tomllib
from pathlib import Path

import torch

from torchrl_envs_ext import MeltingpotEnv, load_policy, write_video
from torchrl_envs_ext._tables import markdown
from torchrl_envs_ext.benchmarking.recipe import TUNED_ON
from torchrl_envs_ext.benchmarking.results import SCORE, BenchmarkResults
from torchrl_envs_ext.cli.describe import facts_of
from torchrl_envs_ext.evaluation.stored import RETURN
from torchrl_envs_ext.meltingpot import catalogue
from torchrl_envs_ext.meltingpot.scenarios import catalogue as scenarios
from torchrl_envs_ext.policies import pretrained
from torchrl_envs_ext.policies.permitted import PERMITTED_OBSERVATIONS

DOCS = Path(__file__).parent
RULES = tomllib.loads((DOCS / "substrate_rules.toml").read_text())
AGENTS = {
    "acb": "ACB",
    "vmpo": "V-MPO",
    "opre": "OPRE",
    "exploiter": "Exploiter",
    "random": "Random",
}
PLAYED, FILMED, COLUMNS, STATES_SHOWN = 400, 50, 3, 8
MADE = "<!-- Written by docs/make_substrates.py. -->"
GALLERY = f"""The Melting Pot substrates, each with a page of its own. A film shows the
[pretrained agents](pretrained.md) among themselves: of the first {PLAYED} steps from seed 0, the
{FILMED} in which they earn most."""
SCORES = """The [pretrained agents](pretrained.md) against DeepMind's bots, beside DeepMind's own
agents on the same scenarios. A score is 0 for the worst published run on a scenario, and 1 for the
best. Where none of those runs learned the game, the two lie close together, and a score can be far
above 1. [The benchmark](benchmark.md#results) gives the method, and how the conditions differ."""


@functools.cache
def records():
    return {
        name.removeprefix(pretrained.PREFIX): load_policy(name).training_state
        for name in pretrained.names()
    }


@functools.cache
def results():
    played = {
        (record["seed"], substrate, name): scenario
        for substrate, record in records().items()
        for name, scenario in record["scenarios"].items()
    }
    scored = {name: own for (*_, name), own in played.items() if own["range"]}
    return BenchmarkResults(
        {},
        [{key: record[key] for key in ("seed", "frames")} for record in records().values()],
        {key: own["returns"] for key, own in played.items()},
        {},
        {name: own["range"] for name, own in scored.items()},
        {name: own["published"] for name, own in scored.items()},
    )


@functools.cache
def score_tables():
    return results().substrates(), results().scenarios()


def number(value):
    return "-" if value is None or value != value else f"{value:.2f}".replace("-0.00", "0.00")


def score_cells(row):
    """Takes a row of one of the results' tables; {} for what was not played."""
    ours = number(row.get(SCORE))
    if ours != "-":
        ours = f"**{ours}** ({number(row['score_low'])} to {number(row['score_high'])})"
    return [ours, *(number(row.get(agent)) for agent in AGENTS)]


def row_of(table, name):
    return table.loc[name] if name in table.index else {}


def table(header, rows):
    """Unpadded, since some cells are long."""
    return re.sub(r"(?<=-{3})-+|(?<= ) +", "", markdown(header, rows))


def codes(names):
    return ", ".join(f"`{name}`" for name in names)


def rules(name, facts):
    values = {f"{a['component']}.{a['argument']}": a["values"] for a in facts["arguments"]}

    def value(match):
        (only,) = values[match[1]]
        return re.sub(r"\.0\b", "", str(only))

    text = " ".join(text for pattern, text in RULES.items() if fnmatch.fnmatch(name, pattern))
    if not text:
        raise LookupError(f"substrate_rules.toml has nothing for {name}.")
    return textwrap.fill(" ".join(re.sub(r"\{(.*?)\}", value, text).split()), 120)


def players(name, facts):
    with MeltingpotEnv(name, events=True, prefetch=False) as env:
        actions, specs = env.action_names, env.observation_spec["agents"]
    counts = collections.Counter(facts["roles"])
    roles = [f"{count} `{role}`" for role, count in counts.items()]
    others = sorted({*catalogue.get_config(name).valid_roles} - {*counts})
    events = sorted(specs["events"].keys()) if "events" in specs else []
    yield f"- **Roles:** {', '.join(roles)}." + (f" Also valid: {codes(others)}." if others else "")
    yield f"- **Actions:** {', '.join(f'{i} `{action}`' for i, action in enumerate(actions))}."
    yield f"- **[Events](../watching.md#events):** {codes(events) or 'none'}.\n"
    rows = (
        [
            f"`{key}`",
            str(tuple(spec.shape[1:])),
            str(spec.dtype).removeprefix("torch."),
            "yes" if key in PERMITTED_OBSERVATIONS else "no",
        ]
        for key, spec in sorted(specs["observation"].items())
    )
    yield table(["Observation", "Shape", "Type", "Permitted in evaluation"], rows)


def training(name):
    record = records()[name]
    ours, random = (statistics.fmean(record[key]) for key in ("self_play", "random_play"))
    tuned = "was" if name in TUNED_ON else "was not"
    return textwrap.fill(
        f"`pretrained:{name}` learned from {record['frames']:,} frames. The recipe {tuned} tuned "
        f"on this substrate. Among themselves, its players earn {ours:,.1f} each in an episode, "
        f"and random ones {random:,.1f}, as means of {len(record['self_play'])} episodes.",
        120,
    )


def scenario_table(name):
    by_substrate, by_scenario = score_tables()
    rows = []
    for scenario in scenarios.scenarios(name):
        facts, row = scenarios.describe(scenario), row_of(by_scenario, scenario)
        sides = f"{facts['focal_players']} + {facts['background_players']}"
        rows.append([f"`{scenario}`", sides, number(row.get(RETURN)), *score_cells(row)])
    rows.append(["Mean", "", "", *score_cells(row_of(by_substrate, name))])
    return table(["Scenario", "Focal + bots", "Our return", "Our score", *AGENTS.values()], rows)


def world(facts):
    def states(names):
        more = len(names) - STATES_SHOWN
        return codes(names[:STATES_SHOWN]) + (f" and {more} more" if more > 0 else "")

    def character(text):
        return "space" if text == " " else f"&#{ord(text)};" if text in "`|\\" else f"`{text}`"

    yield f"```text\n{facts['ascii_map']}\n```"
    yield table(
        ["Character", "Is"], ((character(k), f"`{v}`") for k, v in facts["map_legend"].items())
    )
    yield "## Objects"
    rows = (
        [f"`{k}`", kind["most"], states(kind["states"])] for k, kind in facts["objects"].items()
    )
    yield table(["[Kind](../rules.md#read-the-world)", "At most", "States"], rows)


def substrate_page(name):
    facts = facts_of(name)
    yield f"# `{name}`"
    yield f"![Play in {name}](../images/gallery/{name}.gif)"
    yield rules(name, facts)
    yield "## Players"
    yield "\n".join(players(name, facts))
    yield "## Scenarios"
    yield training(name)
    yield scenario_table(name)
    yield (
        "These are [normalised scores](../scores.md), with 95% intervals. A dash marks what was "
        "not played, or not published.\n`torchrl-envs list SCENARIO` says what its bots do."
    )
    yield "## Map"
    yield from world(facts)
    yield f"`torchrl-envs describe {name}` also lists the arguments that you can change."


def gallery_page():
    def cell(name):
        title = name.replace("__", "__<wbr>").replace("_", r"\_")
        image = f'<img src="images/gallery/{name}.gif" alt="{name}" width="220">'
        return f"{image}<br>[{title}](substrates/{name}.md)"

    cells = iter(map(cell, catalogue.substrates()))
    yield "# Gallery"
    yield GALLERY
    yield table([""] * COLUMNS, itertools.zip_longest(*[cells] * COLUMNS, fillvalue=""))


def scores_page():
    summary, header = results().summary(), ["Ours", *AGENTS.values()]
    yield "# Scores"
    yield SCORES
    yield "## Summary"
    yield "These are means over substrates, each capped at 1. Intervals are 95%, over episodes."
    rows = ([group, int(row["substrates"]), *score_cells(row)] for group, row in summary.iterrows())
    yield table(["", "Substrates", *header], rows)
    yield "## By substrate"
    yield "![The table below](images/scores.png)"
    rows = []
    for name, record in records().items():
        row, frames = row_of(score_tables()[0], name), f"{record['frames'] / 1e6:.1f}"
        link = f"[`{name}`](substrates/{name}.md){' †' * (name in TUNED_ON)}"
        scored = f"{row.get('scenarios', 0):.0f} of {len(scenarios.scenarios(name))}"
        rows.append([link, frames, scored, *score_cells(row)])
    yield table(["Substrate", "Million frames", "Scenarios scored", *header], rows)
    yield "† The recipe was tuned on it."


def pages():
    """Returns what makes each page's paragraphs, by its path in docs/."""
    own = {
        f"substrates/{n}.md": functools.partial(substrate_page, n) for n in catalogue.substrates()
    }
    return {"gallery.md": gallery_page, "scores.md": scores_page, **own}


def text_of(page):
    return "\n\n".join([MADE, *pages()[page]()]) + "\n"


def film(name):
    torch.manual_seed(0)
    with MeltingpotEnv(name, seed=0, prefetch=False) as env, torch.no_grad():
        played = env.rollout(
            PLAYED, load_policy(pretrained.PREFIX + name), break_when_any_done=False
        )
    earned = played["next", "agents", "reward"].clamp_min(0).sum((1, 2))
    start = earned.unfold(0, FILMED, 1).sum(1).argmax()
    pictures = played["next", "RGB"][start : start + FILMED]
    write_video(DOCS / "images" / "gallery" / f"{name}.gif", pictures, fps=8)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--films", nargs="*", metavar="NAME", help="also film these, or all")
    args = parser.parse_args()
    for name in () if args.films is None else args.films or records():
        film(name)
    results().plot(DOCS / "images" / "scores.png")
    for page in pages():
        (DOCS / page).write_text(text_of(page))


if __name__ == "__main__":
    main()
