"""Writes api.md from the docstrings of the package's public names."""

import functools
import inspect
import re
import textwrap
from pathlib import Path

import torchrl_envs_ext

PAGE = Path(__file__).with_name("api.md")
HEAD = """# API reference

Every name that `torchrl_envs_ext` exports, and then the base classes that several share. A class
lists what this package adds to TorchRL's or torch's own.
`python docs/make_api.py` writes this page from the docstrings.
"""
SECTION = re.compile(r"^(Args|Attributes|Returns|Raises|Yields):\n((?:    .*\n?)+)", re.M)
WIDTH = 96


def section(found):
    title, body = found[1], textwrap.dedent(found[2])
    entries = [" ".join(each.split()) for each in re.split(r"\n(?=\S)", body.strip())]
    if title in ("Returns", "Yields"):
        return f"**{title}** {' '.join(entries)}\n"
    named = (each.split(": ", 1) for each in entries)
    return f"**{title}**\n\n" + "".join(f"- `{name}`: {text}\n" for name, text in named)


def prose(thing):
    return SECTION.sub(section, inspect.cleandoc(thing.__doc__ or "")).strip()


def signature(name, function):
    """Leaves the annotations out, and the names that start with an underscore."""
    whole = inspect.signature(function)
    shown = [
        each.replace(annotation=each.empty)
        for each in whole.parameters.values()
        if each.name not in ("self", "cls") and not each.name.startswith("_")
    ]
    return name + str(whole.replace(parameters=shown, return_annotation=whole.empty))


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("torchrl_envs_ext")


def listed_bases(kind, listed):
    """Returns the nearest of a class's bases that have entries."""
    bases = [base for base in kind.__mro__[1:] if base in listed]
    return [base for base in bases if not any(base in other.__mro__[1:] for other in bases)]


def members(kind, listed):
    """Yields the documented ones, but for those that are under a base class's entry."""
    elsewhere, seen = {each for base in listed_bases(kind, listed) for each in base.__mro__}, set()
    for base in (each for each in kind.__mro__ if is_ours(each) and each not in elsewhere):
        for name, member in vars(base).items():
            function = getattr(member, "__func__", member)
            is_method = inspect.isfunction(function)
            is_attribute = isinstance(member, property | functools.cached_property)
            is_new = not name.startswith("_") and name not in seen
            if is_new and (is_method or is_attribute) and function.__doc__:
                seen.add(name)
                yield signature(name, function) if is_method else name, function


def code(text):
    return f"```text\n{textwrap.fill(text, WIDTH, subsequent_indent='    ')}\n```"


def entry(name, thing, listed):
    yield f"## {name}"
    if not callable(thing):
        yield code(repr(thing))
        return
    call = thing.__init__ if inspect.isclass(thing) else thing
    if is_ours(call) and name in torchrl_envs_ext.__all__:
        yield code(signature(name, call))
    yield prose(thing)
    if inspect.isclass(thing):
        for base in listed_bases(thing, listed):
            yield f"It also has all of [`{base.__name__}`](#{base.__name__.lower()})."
        for title, member in members(thing, listed):
            yield f"**`{title}`**<br>\n{prose(member)}"


def page():
    names = sorted(torchrl_envs_ext.__all__, key=lambda name: (name.lower(), name))
    things = {name: getattr(torchrl_envs_ext, name) for name in names if not name.startswith("_")}
    bases = [b for kind in filter(inspect.isclass, things.values()) for b in kind.__mro__[1:]]
    shared = (b for b in bases if is_ours(b) and bases.count(b) > 1 and b.__name__[0] != "_")
    things |= {base.__name__: base for base in shared}
    listed = list(filter(inspect.isclass, things.values()))
    parts = (part for name, thing in things.items() for part in entry(name, thing, listed))
    return "\n".join([HEAD, *(f"{part}\n" for part in parts if part)])


if __name__ == "__main__":
    PAGE.write_text(page())
