"""Measures how much of the rules the comparisons with the Lua reach. `make coverage` runs this.

It builds the levels with Clang's counters, and is also the pytest plugin that loads that build.
"""

import argparse
import collections
import importlib.util
import json
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
RESULTS = PROJECT / "build/coverage"
EXTENSION = PROJECT / "build/engine/counting.so"
RULES = (PROJECT / "engine/components", PROJECT / "engine/levels")
COMPARISONS = (
    "test/meltingpot/levels",
    "test/meltingpot/native/test_drawn_games.py",
    "test/meltingpot/native/test_bot_play.py",
)
LEAST_PERCENT = 95


def pytest_configure():
    name = "torchrl_envs_ext._engine"
    spec = importlib.util.spec_from_file_location(name, EXTENSION)
    sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])


def pytest_sessionfinish():
    import both_engines

    (RESULTS / f"{os.getpid()}.events").write_text("\n".join(both_engines.COMPARED))


def tool(name):
    """The three tools must be of one version, so they come from one folder."""
    clang = shutil.which(os.environ.get("CLANG", "clang++"))
    found = clang and shutil.which(name, path=Path(clang).resolve().parent)
    return found or sys.exit(
        f"This needs {name}: apt install clang llvm libclang-rt-dev. CLANG names another clang++."
    )


def compare(pytest_arguments):
    toolchain = runpy.run_path(str(PROJECT / "engine/toolchain.py"))
    os.environ["CXX"] = tool("clang++")
    counting = ["-O0", "-fprofile-instr-generate", "-fcoverage-mapping"]
    toolchain["build_extension"](EXTENSION, counting)
    here = Path(__file__)
    variables = {
        **os.environ,
        "LLVM_PROFILE_FILE": str(RESULTS / "%p.profraw"),
        "PYTHONPATH": os.pathsep.join([str(here.parent), str(PROJECT)]),
    }
    command = [sys.executable, "-m", "pytest", "-p", here.stem, "-m", "", "-k", "not restoring"]
    paths = [] if any(each.startswith("test/") for each in pytest_arguments) else COMPARISONS
    return subprocess.run([*command, *paths, *pytest_arguments], cwd=PROJECT, env=variables)


def read_counters():
    merged = RESULTS / "all.profdata"
    subprocess.run(
        [tool("llvm-profdata"), "merge", *RESULTS.glob("*.profraw"), "-o", merged], check=True
    )
    export = [tool("llvm-cov"), "export", "-skip-functions", f"-instr-profile={merged}", EXTENSION]
    return json.loads(subprocess.check_output([*export, *RULES]))["data"][0]["files"]


def branches(files):
    """Counts each outcome of each condition, over all the levels that compile it."""
    counts = collections.Counter()
    for file in files:
        for line, start, last_line, end, if_true, if_false, *_ in file["branches"]:
            place = Path(file["filename"]), line, start, end if last_line == line else sys.maxsize
            counts[*place, "true"] += if_true
            counts[*place, "false"] += if_false
    return counts


def lua_events():
    from torchrl_envs_ext.meltingpot.stock import source

    texts = (file.read_text() for file in (source.root() / "meltingpot/lua").rglob("*.lua"))
    return {name for text in texts for name in re.findall(r"events:add\(\s*['\"](\w+)", text)}


def report():
    """Prints what was not reached, and tells whether enough was."""
    counts = branches(read_counters())
    unreached = sorted(branch for branch, count in counts.items() if not count)
    for path, line, start, end, outcome in unreached:
        condition = path.read_text().splitlines()[line - 1][start - 1 : end - 1]
        print(f"{path.relative_to(PROJECT)}:{line}: never {outcome}: {condition}")
    reached = len(counts) - len(unreached)
    percent = 100 * reached / len(counts)
    print(f"Branches: {reached} of {len(counts)}, {percent:.1f}%. The least is {LEAST_PERCENT}%.")

    events = lua_events()
    missed = events - {e for file in RESULTS.glob("*.events") for e in file.read_text().split("\n")}
    print(f"Kinds of event: {len(events) - len(missed)} of {len(events)}.", *sorted(missed))
    return percent >= LEAST_PERCENT and not missed


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other arguments are pytest's.")
    parser.add_argument("--add", action="store_true", help="add to the counts of the last run")
    args, pytest_arguments = parser.parse_known_args()
    if not args.add:
        shutil.rmtree(RESULTS, ignore_errors=True)
    RESULTS.mkdir(parents=True, exist_ok=True)
    passed = compare(pytest_arguments).returncode == 0
    if not (report() and passed):
        sys.exit("Too little was reached." if passed else "Some comparisons failed.")


if __name__ == "__main__":
    main()
