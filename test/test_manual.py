"""Every Python example in the manual runs, after the earlier ones of its page."""

import importlib.util
import re
import runpy

import pytest
import yaml
from paths import PROJECT
from torchrl.envs import EnvBase

from torchrl_envs_ext import __version__

# An example that needs what the tests lack says so in a comment before it.
EXAMPLE = re.compile(
    r"(?:<!-- needs: (?P<needs>.*?) -->\n+)?^```python\n(?P<code>.*?)^```", re.M | re.S
)
PAGES = [
    p
    for p in (PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md")))
    if EXAMPLE.search(p.read_text())
]
SUBSTRATE_PAGES = runpy.run_path(str(PROJECT / "docs" / "make_substrates.py"))
SLOW = ("brax.md", "extending.md")


def is_met(need):
    return need is None or (need.isidentifier() and importlib.util.find_spec(need) is not None)


def marks(page):
    if page.name in SLOW:
        return pytest.mark.sweep
    return pytest.mark.oldest if "needs: benchmarl" in page.read_text() else ()


@pytest.mark.parametrize("page", [pytest.param(p, id=p.name, marks=marks(p)) for p in PAGES])
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text(), {"__name__": "manual"}
    examples = [each for each in EXAMPLE.finditer(text) if is_met(each["needs"])]
    assert examples
    try:
        for example in examples:
            padding = "\n" * text.count("\n", 0, example.start("code"))
            exec(compile(padding + example["code"], page, "exec"), names)
    finally:
        for value in names.values():
            if isinstance(value, EnvBase):
                value.close(raise_if_closed=False)


def test_the_api_reference_is_that_of_the_docstrings():
    made = runpy.run_path(str(PROJECT / "docs" / "make_api.py"))
    assert made["PAGE"].read_text() == made["page"](), "run python docs/make_api.py"


@pytest.mark.parametrize("page", SUBSTRATE_PAGES["pages"]())
def test_a_generated_page_is_that_of_the_game_and_its_agent(page):
    kept = (PROJECT / "docs" / page).read_text()
    assert kept == SUBSTRATE_PAGES["text_of"](page), "run python docs/make_substrates.py"


def test_the_citation_has_this_version():
    citation = yaml.safe_load((PROJECT / "CITATION.cff").read_text())
    assert citation["version"] == __version__


def test_the_readme_has_the_agents_scores():
    summary = SUBSTRATE_PAGES["results"]().summary()
    text = " ".join((PROJECT / "README.md").read_text().split())
    ours, acb = summary.loc["all", ["normalized_score", "acb"]]
    untuned = summary.loc["not tuned on", "normalized_score"]
    assert f"{ours:.2f} against DeepMind's bots, where their own ACB has {acb:.2f}," in text
    assert f"It is {untuned:.2f} on the games that the recipe was not tuned on" in text
