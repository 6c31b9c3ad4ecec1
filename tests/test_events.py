import numpy as np
import pandas as pd
import pytest

import fmcore as fm
from tests.paths import shared


@pytest.fixture
def log():
    random = np.random.default_rng(0)
    columns = {"who": random.choice(list("abcde"), 300), "at": random.integers(5, 200, 300) / 10}
    log = pd.DataFrame(
        columns | {"item": random.choice(list("uvwxyz"), 300), "points": random.integers(3, size=300) * 1.0}
    )
    return log.assign(
        item=log["item"].mask(log.index % 11 == 0),
        points=log["points"].mask(log.index % 7 == 0),
        real=log.index % 3 > 0,
    )


def curves(log, **options):
    return fm.events_to_curves(log, **({"id": "who", "time": "at"} | options))


@pytest.mark.parametrize(
    ("options", "by_hand"),
    [
        ({}, len),
        ({"where": "real"}, lambda past: past["real"].sum()),
        ({"measure": "distinct", "item": "item"}, lambda past: past["item"].nunique()),
        ({"measure": "score", "score": "points"}, lambda past: past["points"].sum()),
        (
            {"measure": "score", "score": "points", "item": "item"},
            lambda past: past.groupby("item")["points"].last().sum(),
        ),
    ],
)
def test_equals_looking_back_from_each_time(log, options, by_hand):
    found, ordered = curves(log, grid=0.7, **options), log.sort_values("at", kind="stable")
    assert found.groupby("who")["end"].first().equals(log.groupby("who")["at"].max().rename("end"))
    assert (found.groupby("who")["at"].max() > found.groupby("who")["end"].first() - 1e-9).all()
    for who, time, value, end in found.itertuples(index=False):
        assert time < end + 0.7 - 1e-9
        assert value == by_hand(ordered[(ordered["who"] == who) & (ordered["at"] <= time + 1e-9)])


def test_timestamps_count_from_each_subjects_first_event(log):
    stamped = log.assign(at=pd.Timestamp("2020-01-01") + pd.to_timedelta(log["at"], unit="s"))
    shifted = log.assign(at=log["at"] - log.groupby("who")["at"].transform("min"))
    pd.testing.assert_frame_equal(curves(stamped.iloc[::-1], origin="first", grid=2), curves(shifted, grid=2))
    as_text = stamped.astype({"at": str})
    pd.testing.assert_frame_equal(curves(as_text, origin="first", grid=2), curves(shifted, grid=2))


def test_carrying_keeps_everyone_to_the_end_of_the_grid(log):
    found = curves(log, grid=[50, 0], after_end="carry")
    assert found["count"].tolist() == [value for total in log.groupby("who").size() for value in (0, total)]


def test_what_is_left_out_is_counted(log):
    log.loc[:2, "who"], log.loc[3, ["who", "at"]] = None, ["untimed", np.nan]
    with pytest.warns(fm.FmcoreWarning, match="4 events .* 1 subject "):
        left_out = curves(log, grid=[1, 2], measure="score", score="points").attrs["left_out"]
    late, unscored = (log["at"][4:] > 2).sum(), log["points"][4:].isna().sum()
    assert left_out == {"events": 4, "subjects": 1, "after_grid": late, "incomplete": unscored}


@pytest.mark.parametrize("options", [{}, {"grid": 3}, {"grid": 3, "after_end": "carry"}])
def test_curves_end_on_each_subjects_total(log, options):
    assert (
        curves(log, **options).groupby("who")["count"].last().tolist() == log.groupby("who").size().tolist()
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"measure": "distinct"}, "needs item"),
        ({"item": "item"}, "takes no item"),
        ({"measure": "score", "score": "item"}, "should hold numbers"),
        ({"where": "points"}, "True and False"),
        ({"time": "when"}, "no column 'when'"),
        ({"grid": 0}, "positive step"),
        ({"grid": []}, "at least one"),
        ({"grid": 1e-9}, "the limit"),
        ({"id": "end"}, "Rename"),
    ],
)
def test_bad_input(log, options, message):
    with pytest.raises(fm.DataError, match=message):
        curves(log, **options)


def test_the_pisa_log_from_events_to_effects():
    folder, key = shared("data/pisa_climate"), ["cnt", "schoolid", "StIDStd"]
    events = pd.read_csv(folder / "events.csv.gz", dtype=dict.fromkeys(key, str))
    with pytest.warns(fm.FmcoreWarning, match="3,636 events"):
        actions = fm.events_to_curves(
            events.assign(action=events["event"] == "ACER_EVENT"),
            id=key,
            time="time",
            where="action",
            origin="first",
            grid=range(10, 181, 10),
            after_end="carry",
        )
    fit = fm.curve_outcome(
        actions.assign(persisted=actions["end"] > 120),
        subjects=folder / "students.csv.gz",
        id=key,
        time="time",
        exposure="ST04Q01",
        mediator="persisted",
        outcome="count",
        family="poisson",
        n_boot=99,
        rng=0,
    )
    means = actions.merge(
        pd.read_csv(folder / "students.csv.gz", dtype=str),
        left_on=key,
        right_on=["CNT", "SCHOOLID", "StIDStd"],
    )
    assert fit.sample["subjects"] == 1465
    expected = means.groupby("ST04Q01")["count"].mean().diff().iloc[-1]
    assert fit.effect("total")["estimate"] == pytest.approx(expected, abs=0.15)
