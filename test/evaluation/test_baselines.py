"""Reading DeepMind's results file. The tables here are made up."""

import io
import warnings

import pandas as pd
import pytest
from pyarrow import feather

from torchrl_envs_ext.evaluation import baselines
from torchrl_envs_ext.evaluation.baselines import read_agents, read_ranges

RETURN = "focal_per_capita_return"
HEADER = f"scenario,mapla,{RETURN}\n"
TEXT = HEADER + "x,acb,2.5\nx,acb,5\nx,random,-4\nx,exploiter_acb,12\nx,exploiter_acb,1\n"
TEXT += "x,exploiter_vmpo,-50\nx,exploiter_vmpo,11\nflat,acb,99\n"
RANGES, AGENTS = {"x": [-4, 12]}, {"x": {"acb": 3.75, "random": -4, "exploiter": 6.5}}


def saved(path, text):
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return path


def test_ranges_span_the_runs_with_the_best_exploiter_only(tmp_path):
    with pytest.warns(UserWarning, match="flat, absent: they get no score"):
        assert read_ranges(saved(tmp_path / "a.csv", TEXT), ["x", "flat", "absent"]) == RANGES
    with pytest.warns(UserWarning, match="absent"):
        assert (
            read_ranges(tmp_path / "a.csv", ["absent"]) == {} == read_agents(tmp_path / "a.csv", [])
        )


def test_a_run_without_a_return_is_left_out_with_a_warning(tmp_path):
    path = saved(tmp_path / "a.csv", TEXT + "x,opre,\nx,exploiter_opre,n/a\n")
    with pytest.warns(UserWarning, match="runs of x with no return"):
        assert (read_ranges(path, ["x"]), read_agents(path, ["x"])) == (RANGES, AGENTS)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.CSV", TEXT),
        ("a.tsv", TEXT.replace(",", "\t")),
        ("a.csv", TEXT.replace(",", ";").replace(".", ",")),
        ("a.csv", TEXT.replace(",", " , ")),
        ("a.csv", TEXT.upper().replace(RETURN.upper(), "Focal per capita return")),
        ("a.csv", "\ufeff" + TEXT.replace("\n", ",\r\n") + ",,\r\n"),
        ("a.csv", TEXT.replace("flat", "café").encode("cp1252")),
    ],
)
def test_a_table_is_read_as_spreadsheets_save_it(tmp_path, name, text):
    path = saved(tmp_path / name, text)
    assert (read_ranges(path, ["x"]), read_agents(path, ["x"])) == (RANGES, AGENTS)


@pytest.mark.parametrize("index", [[], ["scenario"], ["scenario", "mapla"]])
@pytest.mark.parametrize("drop", [True, False])
def test_a_feather_file_may_have_an_index(tmp_path, index, drop):
    table = pd.read_csv(io.StringIO(TEXT)).astype({"mapla": "category"})[::-1]
    feather.write_feather(table.set_index(index, drop=drop) if index else table, tmp_path / "a")
    assert (read_ranges(tmp_path / "a", ["x"]), read_agents(tmp_path / "a", ["x"])) == (
        RANGES,
        AGENTS,
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT + "x,acb,inf", "'x', the mapla 'acb' and the return 'inf'"),
        (TEXT + "x,acb,-1e308", "'-1e308'"),
        (TEXT + "x,acb,high", "'high'"),
        (TEXT + 'x,acb,"1,234"', "'1,234'.*written as 1234.5"),
        (TEXT.replace(",", ";").replace(".", ",") + "x;acb;1.234", "'2,5'"),
        (TEXT + "x,acb,1,5", "not a table"),
        (TEXT + ",acb,3", "the scenario ''"),
        (TEXT + "x,,3", "the mapla ''"),
        ("Results\n" + TEXT, "not a table"),
        (TEXT.encode("utf-16"), "in UTF-8"),
        ("", "not a table"),
    ],
)
def test_a_doubtful_table_is_refused(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read_ranges(saved(tmp_path / "a.csv", text), ["x"])


@pytest.mark.parametrize(
    ("name", "earlier_bot", "scored"),
    [
        ("meltingpot-results-2.3.0.csv", False, False),
        ("renamed.csv", False, False),
        ("results-2.4.0.csv", False, True),
        ("meltingpot-results-2.3.0.csv", True, True),
        ("results-2.4.0.csv", True, False),
    ],
)
def test_a_scenario_is_scored_only_by_a_table_of_its_own_bot(
    tmp_path, monkeypatch, name, earlier_bot, scored
):
    if earlier_bot:  # Until Melting Pot 2.4.0, it had the bot of clean_up_19.
        config = baselines.catalogue.get_config("clean_up_19")
        monkeypatch.setattr(baselines.catalogue, "get_config", lambda _: config)
    names = ["clean_up_19", "clean_up_20"]
    path = saved(tmp_path / name, HEADER + "".join(f"{n},a,{r}\n" for n in names for r in (0, 1)))
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert list(read_ranges(path, names)) == names[: 1 + scored]
    assert ["changed its bot" in str(each.message) for each in caught] == [True] * (not scored)
